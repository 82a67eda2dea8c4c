/* The simulator's own tests call it as a program calls CUDA. */
#ifndef RP_TESTS_CUDA_SIMULATOR_TESTS_FIXTURE_H
#define RP_TESTS_CUDA_SIMULATOR_TESTS_FIXTURE_H

#include "tests/cuda/simulator/control.h"

#include <criterion/criterion.h>
#include <cuda.h>
#include <signal.h>

extern const sim_control reprise_simulator;

#define GIVES(call, expected)                                                                      \
    do {                                                                                           \
        int result_ = (call);                                                                      \
        cr_assert_eq(result_, (int)(expected), "%s gave %d", #call, result_);                      \
    } while (0)
#define OK(call) GIVES(call, 0)

/* Runs the statement in a child, which must end by that signal having printed `reason`. */
#define DIES(statement, signal, reason)                                                            \
    do {                                                                                           \
        if (in_child()) {                                                                          \
            statement;                                                                             \
            leave_child();                                                                         \
        }                                                                                          \
        expect_death(signal, reason);                                                              \
    } while (0)
#define VIOLATES(statement, reason) DIES(statement, SIGABRT, reason)
bool in_child(void);
_Noreturn void leave_child(void);
void expect_death(int signal, const char *reason);

/* Makes device 0 current, with two streams, two events, and CELLS zeros in each kind of memory. */
void set_up(void);
#define CELLS 1024
extern CUstream stream, side;
extern CUevent event, other_event;
extern CUdeviceptr device;
extern int *pinned;

void push_device(int ordinal);
/* Waits for `stream`. */
int device_cell(int index);

/* A cubin to free. In `body`, `d` and `p` point to the ints of `device` and `pinned`, and `t` is
 * the thread's index. Blocks have at most 128 threads. */
char *cubin_of(const char *body, int architecture);
CUmodule module_of(const char *body);
CUresult launch(CUmodule module, unsigned blocks, unsigned threads, int64_t first, CUstream in);
/* Launches in `stream` and gives the result of waiting for it. */
CUresult run(const char *body, unsigned blocks, unsigned threads, int64_t first);

#endif
