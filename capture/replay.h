/* A replay as its caller's process sees it. It checks all that can be checked without the data, so
 * that a mistake is reported by the call that makes it, and it sends only what has changed. */
#ifndef RP_CAPTURE_REPLAY_H
#define RP_CAPTURE_REPLAY_H

#include "capture/device.h"
#include "graph/bindings.h"
#include "graph/graph.h"
#include "reprise/replay.h"

typedef struct rp_replay_slot {
    rp_slot_kind kind;
    uint32_t index;
    const rp_slot *declared;

    uint64_t value; /* as in rp_binding */
    bool has_value;
    bool unsent; /* it is among the replay's changes */
    bool is_set; /* a scalar, dim or start that the caller set */

    rp_tensor *tensor;   /* of an input or a state */
    bool tensor_is_own;  /* the replay uploaded it */
    rp_tensor_type type; /* of the tensor when it was last checked; of an output's latest content */

    struct rp_communicator *communicator; /* that is bound to it */

    const struct rp_replay_slot *decided_by; /* of a dim: itself, or a slot with that extent */
} rp_replay_slot;

struct rp_replay {
    rp_device *device;
    rp_graph *graph;
    const rp_ir *ir;
    rp_replay_id id;
    rp_arena arena;
    rp_replay_slot *slots[RP_SLOT_KINDS];

    rp_sizes sizes;
    bool dims_hold;   /* the dims in `sizes` have passed rp_sizes_check */
    bool starts_hold; /* and so have the starts, with them */
    bool checked;     /* all slots have values that agree, unless a tensor has changed its type */
    uint64_t type_changes; /* the device's count of such changes at that check */

    rp_replay_slot **changes; /* since the last request */
    size_t change_count;
    rp_binding *bindings; /* room for a request */

    bool started; /* a run has been submitted, so the device knows the replay and its outputs */
    bool outputs_typed; /* the outputs' types are those under `sizes` */
};

static inline uint32_t rp_replay_slot_count(const rp_replay *replay, rp_slot_kind kind) {
    return replay->ir->slots[kind].count;
}

static inline const rp_type *rp_replay_slot_type(const rp_replay *replay,
                                                 const rp_replay_slot *slot) {
    return rp_ir_type(replay->ir, slot->declared->value);
}

static inline bool rp_replay_slot_takes_tensor(const rp_replay_slot *slot) {
    return slot->kind == RP_SLOT_INPUT || slot->kind == RP_SLOT_STATE;
}

static inline bool rp_replay_slot_takes_number(const rp_replay_slot *slot) {
    return slot->kind == RP_SLOT_SCALAR || slot->kind == RP_SLOT_DIM || slot->kind == RP_SLOT_RANGE;
}

/* replay.c */

/* Any slot but an output; NULL if there is none of that name. */
rp_replay_slot *rp_replay_find(rp_replay *replay, const char *name);

/* The error for a name that is not one of what is `wanted`, such as "input or state". */
RP_MUST_USE rp_status rp_replay_no_such_slot(const rp_replay *replay, const char *name,
                                             const char *wanted);

/* Puts the slot's kind and name before an error. */
RP_MUST_USE rp_status rp_replay_blame(const rp_replay_slot *slot, rp_status status);

/* Gives the slot a value for the next request to carry, unless it has that value. */
void rp_replay_stage(rp_replay *replay, rp_replay_slot *slot, uint64_t value);

/* Takes over a reference to a tensor, whose `type` has passed rp_replay_check_type. */
void rp_replay_attach(rp_replay *replay, rp_replay_slot *slot, rp_tensor *tensor,
                      const rp_tensor_type *type);

/* Whether an input or a state could take such a tensor, at some dims. */
RP_MUST_USE rp_status rp_replay_check_type(const rp_replay *replay, const rp_replay_slot *slot,
                                           rp_dtype dtype, const rp_shape *shape);

/* Whether an input or a state could take this data. If only in another dtype, `out_converted` gets
 * that form of it, for the caller to release; else it is left as it is. */
RP_MUST_USE rp_status rp_replay_adapt(const rp_replay *replay, const rp_replay_slot *slot,
                                      const rp_array *array, rp_array *out_converted);

/* The value with which a scalar, a dim or a start stands for the element `bits` of `dtype`. */
RP_MUST_USE rp_status rp_replay_convert(const rp_replay *replay, const rp_replay_slot *slot,
                                        rp_dtype dtype, uint64_t bits, uint64_t *out_value);
/* Takes a value that rp_replay_convert gave. */
void rp_replay_set_slot(rp_replay *replay, rp_replay_slot *slot, uint64_t value);

/* The dtype of a scalar; i64 for a dim or a start. */
rp_dtype rp_replay_number_dtype(const rp_replay *replay, const rp_replay_slot *slot);

/* replay_check.c */

/* Makes sure that an input or a state has a tensor, filling state that has an initial value. */
RP_MUST_USE rp_status rp_replay_require_tensor(rp_replay *replay, rp_replay_slot *slot);

/* Makes the replay ready to run: every slot has a value, and the values agree. */
RP_MUST_USE rp_status rp_replay_check(rp_replay *replay);

/* read.c */

/* Starts to read every output of the latest run. There is at least one. */
RP_MUST_USE rp_status rp_replay_read_outputs(rp_replay *replay, rp_reading **out_reading);

/* replay_run.c */

/* The tensor of an input, a state, or an output of the latest run. */
RP_MUST_USE rp_status rp_replay_read_slot(rp_replay *replay, rp_replay_slot *slot,
                                          rp_array *out_array);

#endif
