/* Seeds and mutations for the two targets of graphs. Their inputs are plain .rpg files, so it is
 * the mutator that gets past the checksum, and past the demand for canonical form. */
#include "graph/encoding.h"
#include "tests/fuzz/case.h"
#include "tests/libfuzzer/graph_edits.h"
#include "tests/libfuzzer/harness.h"

#include <xxhash.h>

enum {
    SEED_GRAPHS = 40,
    LARGEST_SEED = 1024,
};

void make_seeds(void) {
    add_sample_seeds("*.rpg");
    for (uint64_t seed = 1; seed <= SEED_GRAPHS; seed++) {
        fuzz_case *c = case_generate_small(seed);
        if (c->graph->bytes.size <= LARGEST_SEED) {
            add_seed(c->graph->bytes.data, c->graph->bytes.size);
        }
        case_release(c);
    }
}

static void seal(uint8_t *data, uint64_t size) {
    if (size >= RP_GRAPH_HEADER_BYTES + sizeof(uint64_t)) {
        memcpy(data + RP_GRAPH_HEADER_BYTES - sizeof size, &size, sizeof size);
        uint64_t checksum = XXH3_64bits(data, size - sizeof checksum);
        memcpy(data + size - sizeof checksum, &checksum, sizeof checksum);
    }
}

typedef struct rewrite {
    dice *dice;
    rp_bytes file;
    int64_t edits;
    rp_arena arena;
    rp_writer result;
} rewrite;

static rp_status rewrite_guarded(void *context) {
    rewrite *job = context;
    rp_ir *ir = rp_ir_create(&job->arena);
    RP_TRY(rp_graph_read(job->file, ir));
    for (int64_t i = 0; i < job->edits; i++) {
        ir = edit_graph(job->dice, ir);
    }
    if (job->edits > 0) {
        name_all_slots(ir);
    }
    rp_graph_write(ir, &job->arena, &job->result);
    return rp_writer_status(&job->result);
}

/* Replaces a graph with the canonical form of an edited one. False if it is no graph, or the result
 * does not fit. */
static bool rewrite_graph(dice *d, int64_t edits, uint8_t *data, size_t *size, size_t capacity) {
    rewrite job = {.dice = d, .file = {data, *size}, .edits = edits};
    rp_status status = rp_arena_guard(&job.arena, rewrite_guarded, &job);
    bool done = !status && job.result.size <= capacity;
    if (done) {
        memcpy(data, job.result.data, job.result.size);
        *size = job.result.size;
    }
    rp_status_free(status);
    rp_writer_release(&job.result);
    rp_arena_release(&job.arena);
    return done;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    dice d = {seed};
    if (chance(&d, 50) && rewrite_graph(&d, roll(&d, 1, 4), data, &size, capacity)) {
        return size;
    }
    size = LLVMFuzzerMutate(data, size, capacity);
    if (chance(&d, 97)) {
        seal(data, size);
    }
    if (chance(&d, 30)) {
        rewrite_graph(&d, 0, data, &size, capacity);
    }
    return size;
}
