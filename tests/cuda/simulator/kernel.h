/* From a module's source to the threads of a launch. */
#ifndef RP_TESTS_CUDA_SIMULATOR_KERNEL_H
#define RP_TESTS_CUDA_SIMULATOR_KERNEL_H

#include "tests/cuda/simulator/driver.h"

#define SIM_MAX_THREADS 1024

typedef void sim_entry(const void *words, int64_t first, int64_t end);

/* A module has one kernel, and its handle is the function's too. */
struct CUmod_st {
    sim_object object;
    char *header, *source; /* until it is compiled */
    char name[64];
    sim_hash label; /* names it in messages, as in the folder of sources */
    unsigned max_threads;
    CUmodule next_uncompiled;
    /* Once it is compiled: */
    sim_hash key;
    void *library;
    sim_entry *entry;
    sim_range image;  /* the library's code and data */
    sim_range shared; /* its zeroed data, which is all the shared memory of its kernels */
};

typedef struct sim_launch {
    CUmodule module;
    unsigned blocks, threads;
    const void *words;
    int64_t first, end;
} sim_launch;

/* module.c */
void sim_substitute(const char *from, const char *to);

/* compile.c: gives the modules, which have one header, their libraries. */
void sim_compile(CUmodule *modules, size_t count);

/* threads.c */
void sim_run_grid(const sim_launch *grid);
/* Called by a kernel's thread after a fault: abandons the launch. */
_Noreturn void sim_abandon_grid(void);

/* access.c */
void sim_begin_accesses(CUmodule launched, sim_range all_stacks, sim_range all_indices);
/* Poisons the shared memory that the last block used. */
void sim_end_block(void);

#endif
