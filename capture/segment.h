/* The part of a scope that one cut submits. */
#ifndef RP_CAPTURE_SEGMENT_H
#define RP_CAPTURE_SEGMENT_H

#include "capture/recording.h"

/* What a value of the scope is in the graph. */
typedef enum rp_part {
    RP_PART_NODE,
    RP_PART_RANGED_NODE, /* a slice or an overwrite whose start is a range */
    RP_PART_SCALAR,
    RP_PART_INPUT,
    RP_PART_STATE,
} rp_part;

typedef struct rp_member {
    rp_value value;
    rp_part part;
    rp_value update; /* of a state */
} rp_member;

typedef struct rp_segment_key {
    uint64_t words[2];
} rp_segment_key;

/* What a segment computes, whatever becomes of the results. */
typedef struct rp_outline {
    RP_VECTOR(rp_member) members;
    rp_indices slots; /* the positions of the members that are no plain nodes */
    rp_segment_key key;
} rp_outline;

typedef struct rp_segment {
    rp_capture *capture; /* each member's `position` there is its place here */
    rp_outline outline;
    rp_indices outputs;
    uint64_t first_draw;
    bool
        donates; /* all its states are operands at their last use, whose memory results take over */
    RP_VECTOR(uint64_t) bound[RP_SLOT_KINDS]; /* as in rp_binding; not the dims */
} rp_segment;

/* The key of the outline, before any input has become state. */
rp_segment_key rp_segment_identify_outline(const rp_segment *segment);
/* Equal for segments that differ only in what is bound. */
rp_segment_key rp_segment_identify(const rp_segment *segment);

/* The graph that the segment is an instance of, and the values of its dims. Free those. */
RP_MUST_USE rp_status rp_segment_abstract(const rp_segment *segment, rp_graph **out_graph,
                                          uint64_t **out_dims);

#endif
