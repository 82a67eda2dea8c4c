/* A finished relative graph: immutable, counted, and safe to share between threads. */
#ifndef REPRISE_GRAPH_H
#define REPRISE_GRAPH_H

#include "reprise/array.h"

typedef struct rp_graph rp_graph;

/* 128 bits of SHA-256 over the graph's structure. Names and source labels do not count. */
typedef struct rp_graph_id {
    uint8_t bytes[16];
} rp_graph_id;

typedef struct rp_graph_id_text {
    char text[33];
} rp_graph_id_text;

RP_API rp_graph_id rp_graph_get_id(const rp_graph *graph);
RP_API rp_graph_id_text rp_graph_id_format(rp_graph_id id);
/* Whether `text` is 32 hexadecimal digits. */
RP_API bool rp_graph_id_parse(const char *text, rp_graph_id *out_id);

RP_API rp_graph *rp_graph_retain(rp_graph *graph);
RP_API void rp_graph_release(rp_graph *graph);

/* The .rpg format. Loading verifies everything; the bytes need not be trusted. */
RP_API RP_MUST_USE rp_status rp_graph_load(const char *path, rp_graph **out_graph);
RP_API RP_MUST_USE rp_status rp_graph_save(const rp_graph *graph, const char *path);
RP_API RP_MUST_USE rp_status rp_graph_decode(const void *bytes, size_t size, rp_graph **out_graph);
/* The graph's .rpg bytes, which last as long as it does. */
RP_API const void *rp_graph_bytes(const rp_graph *graph, size_t *out_size);

/* What varies between replays. The numbers travel on the wire. */
typedef enum rp_slot_kind {
    RP_SLOT_INPUT = 0,
    RP_SLOT_STATE = 1,
    RP_SLOT_OUTPUT = 2,
    RP_SLOT_SCALAR = 3,
    RP_SLOT_DIM = 4,
    RP_SLOT_RANGE = 5, /* the start of a range; its length is a dim or a number */
    RP_SLOT_COMMUNICATOR = 6,
} rp_slot_kind;
#define RP_SLOT_KINDS 7

/* In the shape of a slot: an extent that depends on dims. */
#define RP_VARIES ((rp_dim)-1)

/* Its text lasts as long as the graph. Outputs have one name space, all other slots another. */
typedef struct rp_slot_info {
    const char *name;
    const char *type; /* "f32[batch, 784]" */
    rp_dtype dtype;
    rp_shape shape;
    bool updated;     /* state that a replay replaces */
    bool has_initial; /* state that is filled with `initial` unless it is bound */
    double initial;
} rp_slot_info;

RP_API size_t rp_graph_slot_count(const rp_graph *graph, rp_slot_kind kind);
/* All zero for a slot that does not exist. */
RP_API rp_slot_info rp_graph_slot(const rp_graph *graph, rp_slot_kind kind, size_t index);
RP_API bool rp_graph_find_slot(const rp_graph *graph, rp_slot_kind kind, const char *name,
                               size_t *out_index);
RP_API size_t rp_graph_op_count(const rp_graph *graph);

/* The graph as a listing, or in Graphviz's language. Free the text with rp_free. */
RP_API RP_MUST_USE rp_status rp_graph_to_text(const rp_graph *graph, char **out_text);
RP_API RP_MUST_USE rp_status rp_graph_to_dot(const rp_graph *graph, char **out_text);

#endif
