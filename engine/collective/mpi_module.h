/* MPI without its header, which only the module mpi.so is built with. Every function gives 0 or one
 * of MPI's error codes. Only `start`, `finish` and `split` wait. */
#ifndef RP_ENGINE_COLLECTIVE_MPI_MODULE_H
#define RP_ENGINE_COLLECTIVE_MPI_MODULE_H

#include "engine/collective/fabric.h"

/* Holds any of MPI's handles. */
typedef union rp_mpi_handle {
    void *pointer;
    int number;
} rp_mpi_handle;

typedef struct rp_mpi_start {
    rp_mpi_handle world; /* a copy, on which errors are returned */
    int rank;
    int size;
    bool is_ours;     /* the application had not started it */
    bool has_threads; /* any may call it */
} rp_mpi_start;

typedef struct rp_mpi_arrival {
    rp_mpi_handle message;
    int found;
    int source;
    int tag;
    int size;
} rp_mpi_arrival;

typedef struct rp_mpi_error {
    char text[512];
} rp_mpi_error;

typedef struct rp_mpi_module {
    const char *version;
    int (*start)(rp_mpi_start *out_start);
    int (*finish)(void);
    void (*describe)(int code, rp_mpi_error *out_error);

    /* The copy's handle must stay in its place until the request is done. */
    int (*duplicate)(rp_mpi_handle ranks, rp_mpi_handle *out_copy, rp_mpi_handle *out_request);
    int (*split)(rp_mpi_handle ranks, int colour, int key, rp_mpi_handle *out_part);
    int (*release)(rp_mpi_handle *ranks);

    /* Bytes are moved in any dtype, and f32 and f64 are summed. */
    int (*transfer)(rp_mpi_handle ranks, int own_rank, const rp_transfer *transfer,
                    rp_mpi_handle *out_request);
    int (*send)(rp_mpi_handle ranks, int to, int tag, const void *data, int size,
                rp_mpi_handle *out_request);
    int (*probe)(rp_mpi_handle ranks, rp_mpi_arrival *out_arrival);
    int (*receive)(rp_mpi_arrival *arrival, void *data, rp_mpi_handle *out_request);
    int (*test)(rp_mpi_handle *request, int *out_done);
} rp_mpi_module;

#define RP_MPI_MODULE_SYMBOL "rp_mpi_entries"

#endif
