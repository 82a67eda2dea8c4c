/* What graphs, direct calls and clients share of the work between ranks (docs/distributed.md). The
 * numbers are stored in files and travel on the wire. */
#ifndef REPRISE_RANKS_H
#define REPRISE_RANKS_H

#include "reprise/array.h"

#define RP_MAX_RANKS 4096

/* A piece is the unit that ranks agree on. A stack is one piece for each rank, in their order. */
typedef enum rp_collective_kind {
    /*                             a rank gives       and gets */
    RP_ALL_REDUCE = 0,          /* a piece            the reduction of all */
    RP_ALL_REDUCE_IN_PARTS = 1, /* the same, as a reduce-scatter and then an all-gather */
    RP_REDUCE = 2,              /* a piece            the root: the reduction of all */
    RP_BROADCAST = 3,           /* the root: a piece  that piece */
    RP_ALL_GATHER = 4,          /* a piece            the stack of all */
    RP_REDUCE_SCATTER = 5,      /* a stack            the reduction of its own piece of each */
    RP_ALL_TO_ALL = 6,          /* a stack            the stack of its own piece of each */
    RP_GATHER = 7,              /* a piece            the root: the stack of all */
    RP_SCATTER = 8,             /* the root: a stack  its own piece of that */
    RP_SCAN = 9,                /* a piece            the reduction up to and with its own */
    RP_EXCLUSIVE_SCAN = 10,     /* a piece            the same without its own */
    RP_SEND = 11,               /* a piece, to a peer */
    RP_RECEIVE = 12,            /*                    a piece, from a peer */
    RP_BARRIER = 13,
} rp_collective_kind;

/* NaN wins a minimum or maximum. Integers wrap, but for their mean, which is exact and then rounds
 * toward zero. Of no pieces, the results are 0, 1, the greatest number, the least, and 0. */
typedef enum rp_reduction {
    RP_SUM = 0,
    RP_PRODUCT = 1,
    RP_MIN = 2,
    RP_MAX = 3,
    RP_MEAN = 4,
} rp_reduction;

/* A field that the kind has no use for is 0. */
typedef struct rp_collective {
    rp_collective_kind kind;
    rp_reduction reduction;
    int64_t rank; /* the root, or the peer */
    int64_t tag;  /* a receive takes its peer's oldest message with this tag */
} rp_collective;

typedef enum rp_rank_transport {
    RP_TRANSPORT_ANY = 0,    /* NCCL for a CUDA device; else MPI under mpirun; else shared memory */
    RP_TRANSPORT_SHARED = 1, /* for CPU ranks inside one process */
    RP_TRANSPORT_MPI = 2,    /* for CPU ranks, one in each process of an MPI job */
    RP_TRANSPORT_NCCL = 3,   /* for CUDA devices, one for each rank */
} rp_rank_transport;

/* What rank 0 gives out, and every rank joins with. It serves for one communicator. */
typedef struct rp_invitation {
    rp_rank_transport transport;
    uint8_t bytes[128];
} rp_invitation;

/* A rank's place in a communicator. */
typedef struct rp_seat {
    int32_t rank;
    int32_t size;
    int32_t timeout_ms; /* for each wait on other ranks; 0 is five minutes */
} rp_seat;

/* The colour of a rank that takes part in a split, and wants no new communicator. */
#define RP_NO_COLOUR (-1)

#endif
