/* A scope in a loop records what the one before it did, so it follows that one's recording.
 *
 * A scope that starts from nothing leads: its nodes and tensors stay where they are when it ends.
 * The next one counts them again from 0. An op that equals the next node, and whose operands have
 * all been found that way, has that node's type, and so needs no verifying and no memory. At the
 * first op that differs the scope departs, and records over the rest.
 *
 * Work that depends on the recording alone, such as differentiating it, leaves a shortcut to its
 * result. Nodes are compared exactly. All else that such work depends on, as labels are, is noted
 * in a running hash, the trace, and a shortcut holds where the follower's trace is the leader's.
 *
 * The recording is kept only while followers repeat it to the end. After any other scope the next
 * one leads, so what a shortcut passes over is always as the leader left it. */
#ifndef RP_CAPTURE_PRECEDENT_H
#define RP_CAPTURE_PRECEDENT_H

#include "capture/recording.h"

typedef enum rp_event {
    RP_EVENT_NODE = 1,
    RP_EVENT_LOCATED,
    RP_EVENT_VARIES,
    RP_EVENT_SEVERED,
    RP_EVENT_CUSTOM_GRADIENT,
    RP_EVENT_GRADIENT,
    RP_EVENT_CUT,
    RP_EVENT_DETAIL, /* of the event before it */
} rp_event;

static inline void rp_trace(rp_capture *capture, rp_event event, uint32_t number) {
    uint64_t word = (uint64_t)event << 32 | number;
    uint64_t mixed = (capture->trace ^ word) * UINT64_C(0x9E3779B97F4A7C15);
    capture->trace = mixed ^ mixed >> 29;
}

void rp_trace_bytes(rp_capture *capture, const void *bytes, size_t size);

/* The leader's next node, or NULL. */
static inline rp_node *rp_precedent_next(const rp_capture *capture) {
    rp_value value = capture->values.count;
    return value < capture->precedent.length ? &capture->ir->nodes.items[value] : NULL;
}

/* Whether `node`, which is the leader's next and differs from `wanted`, can be made that by
 * binding its slot anew; and if so, does it. Runs under the guard. */
bool rp_precedent_rebind(rp_capture *capture, rp_node *node, const rp_node *wanted);

static inline void rp_precedent_depart(rp_capture *capture) {
    capture->precedent.length = 0;
}

/* A place in a recording. */
typedef struct rp_milestone {
    rp_value value;
    uint64_t trace;
} rp_milestone;

static inline rp_milestone rp_milestone_of(const rp_capture *capture) {
    return (rp_milestone){capture->values.count, capture->trace};
}

/* Lets followers get from `start` to here, where they are given a copy of `result`. Runs under the
 * guard. What lies between must draw no random numbers and meet no tensor of the device. */
void rp_shortcut_leave(rp_capture *capture, rp_milestone start, const void *result, size_t size);
/* Goes to the end of a shortcut that starts here, and gives its result. NULL if there is none. */
const void *rp_shortcut_take(rp_capture *capture);

/* Ends a scope's recording: its tensors become failed ones, and its memory is ready for
 * rp_capture_restart. It stays as a precedent only if it has fewer than `limit` nodes. */
void rp_precedent_conclude(rp_capture *capture, uint32_t limit);

#endif
