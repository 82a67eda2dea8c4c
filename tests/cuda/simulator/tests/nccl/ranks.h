/* Three ranks, each on the device of its number. One thread plays them all in turn, which calls
 * that never block allow. */
#ifndef RP_TESTS_CUDA_SIMULATOR_TESTS_NCCL_RANKS_H
#define RP_TESTS_CUDA_SIMULATOR_TESTS_NCCL_RANKS_H

#include "tests/cuda/simulator/tests/fixture.h"

#include <nccl.h>

#define RANKS 3

typedef struct rank {
    CUcontext context;
    ncclComm_t communicator;
    CUstream stream;
    CUevent event;
    int *in, *out; /* CELLS each, on the device: 100 times the rank plus the index, and zeros */
} rank;

extern rank ranks[RANKS];

/* Makes all but the communicators. */
void set_up_devices(void);
void set_up_ranks(void);

/* Makes the rank's context current. */
rank *as(int number);
ncclResult_t join(ncclComm_t *out_communicator, int size, ncclUniqueId id, int number);
/* The state, after enough questions for whatever can end to end. */
ncclResult_t state_of(ncclComm_t communicator);
/* Expects every rank's call to have succeeded. */
void settle(void);
/* Records the rank's event, and asks for it. */
CUresult query(int number);
/* Waits for the rank's stream. */
int cell(int number, const int *address);

/* Runs the statement as each rank `r`, whose number is `i`, and settles. */
#define EACH(...)                                                                                  \
    do {                                                                                           \
        for (int i = 0; i < RANKS; i++) {                                                          \
            rank *r = as(i);                                                                       \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        settle();                                                                                  \
    } while (0)
/* The last arguments of an operation. */
#define ON(r) (r)->communicator, (r)->stream

/* An all-reduce of one cell. */
ncclResult_t sum(rank *r);

#endif
