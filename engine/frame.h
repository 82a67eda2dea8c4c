/* A plan with numbers for its extents, and addresses for its buffers. */
#ifndef RP_ENGINE_FRAME_H
#define RP_ENGINE_FRAME_H

#include "engine/executable.h"

typedef struct rp_frame {
    const rp_ir *ir;
    const rp_plan *plan;
    int64_t *starts;      /* the ranges' */
    int64_t *values;      /* of the plan's expressions, at those starts */
    int64_t *offsets;     /* by buffer, among the intermediate values */
    int64_t buffer_bytes; /* of all of those */
    char **addresses;     /* by buffer */
    rp_array *arrays;     /* enough for the operands of any of the plan's calls */
} rp_frame;

/* Where kernels find what is no tensor. */
typedef struct rp_frame_places {
    char *scalars;
    char *random;
    char *report;
    char *intermediates;
} rp_frame_places;

/* Runs under the guard of `arena`, where the frame lives. Afterwards the size of every buffer, and
 * the tasks and scratch of every launch, have a value. */
RP_MUST_USE rp_status rp_frame_create(const rp_executable *executable, const rp_sizes *sizes,
                                      rp_arena *arena, rp_frame *out_frame);

/* The error for a workspace whose size overflows. */
RP_MUST_USE rp_status rp_frame_too_large(void);

static inline int64_t rp_frame_value(const rp_frame *frame, rp_extent extent) {
    return rp_extent_value(frame->values, extent);
}

static inline char *rp_frame_address(const rp_frame *frame, rp_argument argument) {
    uintptr_t address = (uintptr_t)frame->addresses[argument.buffer];
    return (char *)(address + (uint64_t)rp_frame_value(frame, argument.byte_offset));
}

/* Takes the run's starts and addresses. */
void rp_frame_bind(rp_frame *frame, const rp_run *run, rp_frame_places places);

static inline size_t rp_launch_word_count(const rp_launch *launch) {
    return (size_t)launch->arguments.count + launch->parameters.count;
}

/* What the launch's kernel receives. A word that stays the same is not written, and so stays in
 * the caches of other cores. */
void rp_frame_fill_words(const rp_frame *frame, const rp_launch *launch, uint64_t *words);

/* Describes a call's inputs and then its results, where the kernels have them. */
rp_array *rp_frame_operands(const rp_frame *frame, const rp_run *run, const rp_call_step *call);

/* Starts a bucket of collectives, or waits for it. False if it has given no good result. */
bool rp_frame_exchange(const rp_frame *frame, const rp_run *run, const rp_call_step *call);

/* The fault that a check is, should its witness not be below the fault's extent. */
rp_fault rp_frame_fault(const rp_frame *frame, rp_check check, uint64_t witness);

static inline bool rp_check_has_failed(rp_fault fault) {
    return (uint64_t)fault.index >= (uint64_t)fault.extent;
}

/* A run that must not change its state still computes the outputs that come after the commit point,
 * on copies of that state. `finish` runs those stages with the frame's addresses. */
RP_MUST_USE rp_status rp_frame_finish_on_copies(rp_frame *frame, rp_medium *medium,
                                                rp_status (*finish)(void *context), void *context);

/* Runs the stages after the commit point with `finish`, and if that fails puts the state back. */
RP_MUST_USE rp_status rp_frame_finish_or_undo(rp_frame *frame, rp_medium *medium,
                                              rp_status (*finish)(void *context), void *context);

/* Whether those stages use any state. */
bool rp_frame_commits_state(const rp_frame *frame);

#endif
