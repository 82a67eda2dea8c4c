/* A scope is a capture with numbers for all its extents, in which a device's tensors turn up as
 * inputs when an op first meets them. A cut submits the part of it that is new. The rest stays
 * until the scope ends, so that a gradient can be asked for after a cut. */
#ifndef RP_CAPTURE_SCOPE_H
#define RP_CAPTURE_SCOPE_H

#include "capture/handle.h"
#include "capture/recording.h"

/* What a tensor on the device is in one scope, which holds a reference to it. */
typedef struct rp_tie {
    rp_handle *handle;
    rp_value value;
    rp_loan *loan; /* the latest that it gave */
    bool assigned; /* `value` has yet to be submitted */
    bool changed;  /* it has had another value in this scope */
} rp_tie;

typedef struct rp_scope {
    rp_capture capture;
    struct rp_scope *next; /* of the thread's open scopes, or of the device's idle ones */
    const void *site;      /* the code that began it */
    uint32_t nest;         /* the serial of the outermost of them */

    RP_VECTOR(rp_tie) ties;
    rp_interner tie_numbers;  /* by handle */
    rp_interner outer_values; /* by temporary of an outer scope */
    rp_indices assigned;      /* ties */
    RP_VECTOR(rp_loan *) loans;

    rp_value first_queued;
    uint64_t first_draw;
    uint32_t cuts;

    /* For cutting a full queue. */
    uint32_t half_full; /* the number of nodes at which it will be */
    uint32_t paced;     /* the number of nodes that the next two take into account */
    uint64_t rhythm;    /* a hash of the last ops */
    uint64_t least_rhythm;
    bool cut_is_due;
} rp_scope;

static inline rp_scope *rp_scope_of(rp_capture *capture) {
    return (rp_scope *)capture;
}

/* Whether a gradient could pass through the value to an input. */
static inline bool rp_has_history(const rp_capture *capture, rp_value value) {
    return capture->values.items[value].differentiable &&
           rp_ir_node(capture->ir, value)->op != RP_OP_INPUT;
}

/* scope.c */

/* Whether the capture is an open scope of the calling thread. */
bool rp_scope_is_open(const rp_capture *capture);
void rp_scope_free(rp_scope *scope);

/* tie.c. The first two run under the guard. */

/* Without content. It ends with the scope. */
rp_loan *rp_scope_new_loan(rp_scope *scope);
/* The value that `x`, which is on the scope's device but not of the scope, has in it now. */
RP_MUST_USE rp_status rp_scope_import(rp_scope *scope, rp_tensor *x, rp_value *out_value);
/* NULL if the scope has not met it. */
rp_tie *rp_scope_find_tie(const rp_scope *scope, const rp_tensor *handle);

/* cut.c. An error of these is the scope's mistake too. */

/* Submits the queue. `wanted`, unless it is RP_NONE, has a loan afterwards. */
RP_MUST_USE rp_status rp_scope_cut(rp_scope *scope, rp_value wanted);
/* Submits only what outlives the scope. */
RP_MUST_USE rp_status rp_scope_cut_last(rp_scope *scope);
/* Cuts before an op that is about to be queued, if the queue is full. */
void rp_scope_pace(rp_scope *scope, rp_op op);

#endif
