#include "graph/graph.h"

#include "base/file.h"
#include "graph/encoding.h"
#include "graph/print.h"

/* The one-call form loads OpenSSL's configuration and providers, which costs milliseconds. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct encoding {
    const rp_ir *ir;
    rp_arena scratch;
    rp_writer file;
    size_t structure_size;
} encoding;

static rp_status write_guarded(void *context) {
    encoding *job = context;
    job->structure_size = rp_graph_write(job->ir, &job->scratch, &job->file);
    return rp_writer_status(&job->file);
}

/* The caller releases the file, whatever the outcome. */
static rp_status encode(encoding *job) {
    rp_status status = rp_arena_guard(&job->scratch, write_guarded, job);
    rp_arena_release(&job->scratch);
    return status;
}

static rp_graph_id hash_structure(const uint8_t *structure, size_t size) {
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256_CTX state;
    SHA256_Init(&state);
    SHA256_Update(&state, structure, size);
    SHA256_Final(digest, &state);
    rp_graph_id id;
    memcpy(id.bytes, digest, sizeof id.bytes);
    return id;
}

/* Only the canonical bytes are accepted, so one GraphId means one numbering of the ops. */
static rp_status identify(rp_graph *graph) {
    encoding job = {.ir = graph->ir};
    rp_status status = encode(&job);
    if (!status && (job.file.size != graph->bytes.size ||
                    memcmp(job.file.data, graph->bytes.data, job.file.size) != 0)) {
        status = rp_fail(RP_CORRUPT, "the graph is not in canonical form");
    }
    if (!status) {
        graph->id = hash_structure(job.file.data + RP_GRAPH_HEADER_BYTES, job.structure_size);
    }
    rp_writer_release(&job.file);
    return status;
}

static rp_type slot_type(const rp_ir *ir, const rp_slot *slot) {
    return slot->value == RP_NONE ? (rp_type){.dtype = RP_I64} : *rp_ir_type(ir, slot->value);
}

static rp_status read_guarded(void *context) {
    rp_graph *graph = context;
    rp_ir *ir = rp_ir_create(&graph->arena);
    RP_TRY(rp_graph_read(graph->bytes, ir));
    graph->ir = ir;
    graph->bytes.data = rp_arena_copy(&graph->arena, graph->bytes.data, graph->bytes.size, 1);
    for (int kind = 0; kind < RP_SLOT_KINDS; kind++) {
        graph->slot_types[kind] = RP_NEW(&graph->arena, const char *, ir->slots[kind].count);
        for (uint32_t i = 0; i < ir->slots[kind].count; i++) {
            rp_type type = slot_type(ir, &ir->slots[kind].items[i]);
            graph->slot_types[kind][i] =
                rp_arena_format(&graph->arena, "%s", rp_type_phrase(ir, &type).text);
        }
    }
    return identify(graph);
}

rp_status rp_graph_decode(const void *bytes, size_t size, rp_graph **out_graph) {
    RP_REQUIRE(out_graph);
    if (size > 0) {
        RP_REQUIRE(bytes);
    }
    rp_graph *graph = calloc(1, sizeof *graph);
    if (!graph) {
        return rp_out_of_memory();
    }
    atomic_init(&graph->references, 1);
    graph->bytes = (rp_bytes){bytes, size};
    rp_status status = rp_arena_guard(&graph->arena, read_guarded, graph);
    if (status) {
        rp_graph_release(graph);
        return status;
    }
    *out_graph = graph;
    return RP_OK;
}

/* By way of its bytes, so that a captured graph is the very graph that a server or a file gives. */
rp_status rp_graph_from_ir(const rp_ir *ir, rp_graph **out_graph) {
    encoding job = {.ir = ir};
    rp_status status = encode(&job);
    if (!status) {
        status = rp_graph_decode(job.file.data, job.file.size, out_graph);
    }
    rp_writer_release(&job.file);
    return status;
}

rp_status rp_graph_load(const char *path, rp_graph **out_graph) {
    RP_REQUIRE(path);
    rp_writer file = {0};
    rp_status status = rp_file_read(path, &file);
    if (!status) {
        status = rp_status_prefix(rp_graph_decode(file.data, file.size, out_graph), "%s", path);
    }
    rp_writer_release(&file);
    return status;
}

rp_status rp_graph_save(const rp_graph *graph, const char *path) {
    RP_REQUIRE(graph);
    RP_REQUIRE(path);
    return rp_file_write(path, &graph->bytes, 1);
}

const void *rp_graph_bytes(const rp_graph *graph, size_t *out_size) {
    if (out_size) {
        *out_size = graph ? graph->bytes.size : 0;
    }
    return graph ? graph->bytes.data : NULL;
}

rp_graph *rp_graph_retain(rp_graph *graph) {
    if (graph) {
        atomic_fetch_add(&graph->references, 1);
    }
    return graph;
}

void rp_graph_release(rp_graph *graph) {
    if (graph && atomic_fetch_sub(&graph->references, 1) == 1) {
        rp_arena_release(&graph->arena);
        free(graph);
    }
}

rp_graph_id rp_graph_get_id(const rp_graph *graph) {
    return graph ? graph->id : (rp_graph_id){{0}};
}

rp_graph_id_text rp_graph_id_format(rp_graph_id id) {
    rp_graph_id_text result;
    for (size_t i = 0; i < sizeof id.bytes; i++) {
        snprintf(result.text + 2 * i, 3, "%02x", id.bytes[i]);
    }
    return result;
}

bool rp_graph_id_parse(const char *text, rp_graph_id *out_id) {
    const size_t digits = 2 * sizeof out_id->bytes;
    if (!text || !out_id || strspn(text, "0123456789abcdefABCDEF") != digits || text[digits]) {
        return false;
    }
    for (size_t i = 0; i < sizeof out_id->bytes; i++) {
        out_id->bytes[i] = (uint8_t)strtol((char[]){text[2 * i], text[2 * i + 1], 0}, NULL, 16);
    }
    return true;
}

size_t rp_graph_slot_count(const rp_graph *graph, rp_slot_kind kind) {
    return graph && (unsigned)kind < RP_SLOT_KINDS ? graph->ir->slots[kind].count : 0;
}

rp_slot_info rp_graph_slot(const rp_graph *graph, rp_slot_kind kind, size_t index) {
    if (index >= rp_graph_slot_count(graph, kind)) {
        return (rp_slot_info){0};
    }
    const rp_slot *slot = &graph->ir->slots[kind].items[index];
    rp_type type = slot_type(graph->ir, slot);
    rp_slot_info info = {
        .name = slot->name,
        .type = graph->slot_types[kind][index],
        .dtype = type.dtype,
        .shape.rank = type.rank,
        .updated = slot->update != RP_NONE,
        .has_initial = slot->has_initial,
        .initial = slot->initial,
    };
    for (int axis = 0; axis < type.rank; axis++) {
        rp_extent extent = type.shape[axis];
        info.shape.extents[axis] = rp_extent_is_constant(extent) ? extent : RP_VARIES;
    }
    return info;
}

bool rp_graph_find_slot(const rp_graph *graph, rp_slot_kind kind, const char *name,
                        size_t *out_index) {
    uint32_t index =
        name && rp_graph_slot_count(graph, kind) ? rp_ir_find_slot(graph->ir, kind, name) : RP_NONE;
    if (index != RP_NONE && out_index) {
        *out_index = index;
    }
    return index != RP_NONE;
}

size_t rp_graph_op_count(const rp_graph *graph) {
    return graph ? graph->ir->nodes.count : 0;
}
