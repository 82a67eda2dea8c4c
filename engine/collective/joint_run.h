/* One rank's side of a run of a graph with communicators: a turn on each of them. */
#ifndef RP_ENGINE_COLLECTIVE_JOINT_RUN_H
#define RP_ENGINE_COLLECTIVE_JOINT_RUN_H

#include "engine/collective/rank.h"
#include "engine/medium.h"
#include "graph/bindings.h"

typedef struct rp_joint_run rp_joint_run;

/* For all the runs of one replay. Runs under the guard of `arena`, where it lives. */
rp_joint_run *rp_joint_run_create(const rp_ir *ir, rp_medium *medium, const atomic_bool *abandoned,
                                  rp_arena *arena);

/* Starts a run, on the rank of one slot after another. A run that has joined any is concluded. */
RP_MUST_USE rp_status rp_joint_run_join(rp_joint_run *joint, uint32_t slot, rp_rank *rank);
/* Whether the graph's extents for the sizes and ranks are those of what has been joined. */
RP_MUST_USE rp_status rp_joint_run_check(const rp_joint_run *joint, const rp_sizes *sizes);
/* What to add to the seed, so that ranks draw different numbers. */
uint64_t rp_joint_run_salt(const rp_joint_run *joint);

/* A collective, or a bucket that one stands for. */
typedef struct rp_joint_step {
    rp_value node;
    uint32_t fingerprint;
    const char *sent;
    size_t sent_bytes;
    char *received;
    size_t received_bytes;
    const char *spoiled; /* a bool where the buffers are: whether what it gives is spoiled */
} rp_joint_step;

/* `number` is below the graph's count of collectives, and is not that of one under way. */
void rp_joint_run_start(rp_joint_run *joint, uint32_t number, const rp_sizes *sizes,
                        rp_joint_step step);
/* Whether its result is good. If not, the conclusion tells why. */
bool rp_joint_run_wait(rp_joint_run *joint, uint32_t number);
/* The first collective of the run whose result was not, or RP_NONE. */
rp_value rp_joint_run_first_missed(const rp_joint_run *joint);

/* Waits for what is under way, and agrees with the other ranks on whether the run has failed.
 * Consumes `failure`, this rank's own if it has one. If the run is concluded already, gives that
 * back. */
RP_MUST_USE rp_status rp_joint_run_conclude(rp_joint_run *joint, rp_status failure);

/* Whether the transport may yet use the buffers of a collective that failed in this run. */
bool rp_joint_run_lends_buffers(const rp_joint_run *joint);

#endif
