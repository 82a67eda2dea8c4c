/* The bytes of docs/formats.md, and all that may come in their place. */
#include "graph/encoding.h"
#include "graph/bindings.h"
#include "tests/graph/support.h"
#include "tests/support/files.h"

#include <string.h>

TestSuite(encoding, .timeout = 60);

/* The example of docs/formats.md. */
#define EXTENTS "\1\0\1\0\0\0\0\0"
#define INPUT "\1\0\2\x18\1"
#define REDUCE "\x70\1\0\2\x80\1\2"
#define OUTPUTS "\1\1"
#define NAMES "\0\1x\1\3sum\2\1n"
#define LABELS "\0\3\0\3\3\0\0\0"
#define NODES "\2" INPUT REDUCE

static rp_status decode_and_release(const void *bytes, size_t size) {
    rp_graph *graph = NULL;
    rp_status status = rp_graph_decode(bytes, size, &graph);
    rp_graph_release(graph);
    return status;
}

static rp_status decode_body(const void *body, size_t size) {
    rp_writer file = graph_file_of(body, size);
    rp_status status = decode_and_release(file.data, file.size);
    rp_writer_release(&file);
    return status;
}

#define DECODE(body) decode_body(body, sizeof(body) - 1)

Test(encoding, the_documented_example_has_the_documented_bytes_and_id) {
    static const char body[] = EXTENTS NODES OUTPUTS NAMES LABELS;
    rp_writer expected = graph_file_of(body, sizeof body - 1);
    ir = ir_begin();
    rp_value x = ir_input(ir, "x", RP_F32, RP_SHAPE(ir_dim(ir, "n")));
    ir_output(ir, "sum", ir_op(ir, RP_OP_REDUCE, LIST(x), LIST(RP_OP_ADD, 1)));
    rp_graph *graph = ir_end(ir);
    cr_assert_eq(graph->bytes.size, expected.size);
    cr_assert_arr_eq(graph->bytes.data, expected.data, expected.size);
    /* From Python's hashlib. */
    rp_graph_id_text id = rp_graph_id_format(rp_graph_get_id(graph));
    cr_assert_str_eq(id.text, "715d106101a357218180281bdb9c5d21");
    rp_graph_release(graph);
    rp_writer_release(&expected);
}

Test(encoding, a_loaded_graph_saves_as_the_same_file) {
    rp_graph *loaded = NULL;
    rp_graph *again = NULL;
    CHECK_OK(rp_graph_load(VERSION_1_FILE, &loaded));
    CHECK_OK(rp_graph_from_ir(loaded->ir, &again));
    CHECK_OK(rp_graph_save(again, scratch_path("again.rpg")));
    cr_assert(files_equal(scratch_path("again.rpg"), VERSION_1_FILE));
    rp_graph_release(loaded);
    rp_graph_release(again);
}

Test(encoding, every_truncation_is_called_one) {
    rp_writer file = content_of(VERSION_1_FILE);
    for (size_t size = 0; size < file.size; size++) {
        CHECK_FAILS(decode_and_release(file.data, size), RP_CORRUPT, "truncated");
    }
    CHECK_FAILS(decode_and_release(NULL, 0), RP_CORRUPT, "truncated");
    CHECK_FAILS(decode_and_release(file.data, file.size + 1), RP_CORRUPT, "too long");
    rp_writer_release(&file);
}

Test(encoding, every_flipped_bit_is_an_error) {
    rp_writer file = content_of(VERSION_1_FILE);
    for (size_t bit = 0; bit < 8 * file.size; bit++) {
        size_t at = bit / 8;
        const char *cause = at < 4    ? "not a Reprise graph"
                            : at < 8  ? "format version"
                            : at < 16 ? "bytes, found"
                                      : "checksum";
        file.data[at] ^= 1 << bit % 8;
        CHECK_FAILS(decode_and_release(file.data, file.size),
                    at / 4 == 1 ? RP_UNSUPPORTED : RP_CORRUPT, cause);
        file.data[at] ^= 1 << bit % 8;
    }
    rp_writer_release(&file);
}

Test(encoding, a_newer_version_or_op_is_refused_by_name) {
    rp_writer file = content_of(VERSION_1_FILE);
    file.data[4] = 2;
    overwrite_file(scratch_path("newer.rpg"), file.data, file.size);
    CHECK_FAILS(rp_graph_load(scratch_path("newer.rpg"), &(rp_graph *){NULL}), RP_UNSUPPORTED,
                "newer.rpg", "format version 2; this release reads 1");
    CHECK_FAILS(DECODE(EXTENTS "\2" INPUT "\xff\1\1\0\0" OUTPUTS NAMES LABELS), RP_UNSUPPORTED,
                "op 1 has the code 255");
    rp_writer_release(&file);
}

Test(encoding, a_file_meets_the_verifier) {
    CHECK_FAILS(DECODE(EXTENTS "\2" INPUT "\x70\1\0\2\x80\1\4" OUTPUTS NAMES LABELS),
                RP_INVALID_ARGUMENT, "op 1: cannot apply reduce to f32[dim0]", "mask of axes");
    CHECK_FAILS(DECODE(EXTENTS NODES "\1\2" NAMES LABELS), RP_INVALID_ARGUMENT, "not defined");
    CHECK_FAILS(DECODE(EXTENTS NODES OUTPUTS "\0\1x\1\3sum\0" LABELS), RP_INVALID_ARGUMENT,
                "\"x\" is taken");
}

Test(encoding, a_reference_to_nothing_is_malformed) {
    CHECK_FAILS(DECODE("\1\0\1\0\0\2\0\0" NODES OUTPUTS NAMES LABELS), RP_CORRUPT, "malformed");
    CHECK_FAILS(DECODE(EXTENTS "\2\1\0\2\x18\2" REDUCE OUTPUTS NAMES LABELS), RP_CORRUPT,
                "malformed");
    CHECK_FAILS(DECODE(EXTENTS "\2" INPUT "\x70\1\1\2\x80\1\2" OUTPUTS NAMES LABELS), RP_CORRUPT,
                "malformed");
    CHECK_FAILS(DECODE("\xff\xff\xff\xff\7\0\0" NODES OUTPUTS NAMES LABELS), RP_CORRUPT,
                "malformed");
    static const char body[] = EXTENTS NODES OUTPUTS NAMES LABELS;
    for (size_t size = 0; size < sizeof body - 1; size++) {
        CHECK_FAILS(decode_body(body, size), RP_CORRUPT, "malformed");
    }
}

Test(encoding, one_graph_has_one_spelling) {
    const char *const cause = "not in canonical form";
    CHECK_FAILS(DECODE(EXTENTS "\x82\0" INPUT REDUCE OUTPUTS NAMES LABELS), RP_CORRUPT, cause);
    CHECK_FAILS(DECODE(EXTENTS NODES OUTPUTS NAMES LABELS "\0"), RP_CORRUPT, cause);
    /* An output that leaves the reduction dead; n + 0 for n. */
    CHECK_FAILS(DECODE(EXTENTS NODES "\1\0" NAMES LABELS), RP_CORRUPT, cause);
    CHECK_FAILS(DECODE("\1\0\2\0\0\0\0\0\2\1\0\0\2\1\0\2\x18\2" REDUCE OUTPUTS NAMES LABELS),
                RP_CORRUPT, cause);
}

/* Changes, inserts or removes a byte, or copies a few from elsewhere. */
static size_t mutate(uint8_t *body, size_t size) {
    size_t at = (size_t)random_between(0, (int64_t)size - 9);
    int64_t way = random_between(0, 7);
    if (way == 0) {
        memmove(body + at, body + at + 1, --size - at);
    } else if (way == 1) {
        memmove(body + at + 1, body + at, size++ - at);
    } else if (way == 2) {
        const uint8_t *source = body + random_between(0, (int64_t)size - 9);
        memmove(body + at, source, (size_t)random_between(1, 8));
    } else {
        body[at] = (uint8_t)(way == 3 ? random_between(0, 255) : body[at] + random_between(-4, 4));
    }
    return size;
}

/* Does what a server would do next, and gives the memory that the graph takes. */
static size_t use_and_release(rp_graph *graph) {
    char *text = NULL;
    rp_sizes sizes = {0};
    CHECK_OK(rp_graph_to_text(graph, &text));
    CHECK_OK(rp_sizes_create(graph->ir, &sizes));
    rp_status_free(rp_sizes_check(graph->ir, &sizes, true));
    size_t memory = graph->arena.total;
    rp_sizes_release(&sizes);
    rp_free(text);
    rp_graph_release(graph);
    return memory;
}

static rp_status read_file(void *file) {
    const rp_writer *bytes = file;
    return rp_graph_read((rp_bytes){bytes->data, bytes->size}, ir);
}

/* Whether or not the file is accepted. */
static size_t memory_to_read(rp_writer *file) {
    ir = ir_begin();
    rp_arena *arena = ir->extents->arena;
    rp_status_free(rp_arena_guard(arena, read_file, file));
    size_t memory = arena->total;
    ir_discard(ir);
    return memory;
}

Test(encoding, a_mutant_with_a_good_checksum_is_a_graph_or_an_error_in_little_memory) {
    enum {
        MUTANTS = 10000,
        MOST_MEMORY = 1 << 20
    };
    rp_writer original = content_of(VERSION_1_FILE);
    uint8_t body[4096];
    cr_assert_lt(original.size, sizeof body);
    int accepted = 0;
    for (int round = 0; round < MUTANTS; round++) {
        size_t size = original.size - RP_GRAPH_HEADER_BYTES - sizeof(uint64_t);
        memcpy(body, original.data + RP_GRAPH_HEADER_BYTES, size);
        for (int left = round % 3; left >= 0; left--) {
            size = mutate(body, size);
        }
        rp_writer file = graph_file_of(body, size);
        rp_graph *graph = NULL;
        rp_status status = rp_graph_decode(file.data, file.size, &graph);
        rp_code code = rp_status_code(status);
        cr_assert(!status || code == RP_CORRUPT || code == RP_INVALID_ARGUMENT ||
                      code == RP_UNSUPPORTED,
                  "mutant %d: %s", round, rp_status_message(status));
        size_t memory = status ? memory_to_read(&file) : use_and_release(graph);
        cr_assert_leq(memory, MOST_MEMORY, "mutant %d", round);
        accepted += !status;
        rp_status_free(status);
        rp_writer_release(&file);
    }
    cr_assert(accepted > MUTANTS / 20 && accepted < MUTANTS / 2, "%d were accepted", accepted);
    rp_writer_release(&original);
}

/* Each round takes 20 bytes, and the verifier multiplies its four sums out to 16 terms. */
Test(encoding, a_few_bytes_cannot_ask_for_any_amount_of_algebra) {
    begin_graph();
    rp_extent whole = ir_dim(ir, "whole");
    rp_value value = F32(whole);
    for (int i = 0; i < 10000; i++) {
        rp_extent shape[] = {n, m, k, DIV(n, 2)};
        for (int axis = 0; axis < 4; axis++) {
            shape[axis] = ADD(shape[axis], random_between(1, 1000));
        }
        value = ir_op(ir, RP_OP_RESHAPE, LIST(value), (integer_list){4, shape});
        value = ir_op(ir, RP_OP_RESHAPE, LIST(value), LIST(whole));
    }
    ir_output(ir, "y", value);
    CHECK_FAILS(rp_graph_from_ir(ir, &(rp_graph *){NULL}), RP_LIMIT_EXCEEDED, "too complex");
    ir_discard(ir);
}

static rp_status write_file(void *scratch) {
    rp_writer file = {0};
    rp_graph_write(ir, scratch, &file);
    rp_writer_release(&file);
    return RP_OK;
}

Test(encoding, labels_that_share_a_long_string_cost_little) {
    enum {
        LABEL_COUNT = 1000
    };
    static char scope[20000];
    memset(scope, 'a', sizeof scope - 1);
    begin_graph();
    for (uint32_t line = 0; line < LABEL_COUNT; line++) {
        ir_label(ir, F32(), (rp_label){"", "", scope, line, false});
    }
    rp_arena scratch = {0};
    CHECK_OK(rp_arena_guard(&scratch, write_file, &scratch));
    cr_assert_leq(scratch.total, LABEL_COUNT * 1000);
    rp_arena_release(&scratch);
    end_graph();
}

Test(encoding, a_label_is_made_printable_and_cut_to_1024_bytes) {
    char scope[1100] = {0};
    memset(scope, 'a', 1023);
    memcpy(scope + 1023, "éé", sizeof "éé");
    begin_graph();
    ir_label(ir, F32(), (rp_label){"a\nb\x1b", "caf\xe9 café.c", scope, 1, false});
    rp_graph *graph = ir_end(ir);
    const rp_label *label = &graph->ir->labels.items[0];
    cr_assert_str_eq(label->function, "a?b?");
    cr_assert_str_eq(label->file, "caf? café.c");
    cr_assert_str_eq(label->scope + 1022, "a?");
    rp_graph_release(graph);
}

Test(encoding, a_chain_of_100000_ops_takes_a_few_bytes_each) {
    enum {
        OPS = 100000
    };
    begin_graph();
    rp_value x = F32(n, 4);
    rp_value value = x;
    for (int i = 1; i < OPS; i++) {
        value = i % 2 ? ir_op(ir, RP_OP_TANH, LIST(value), LIST())
                      : ir_op(ir, RP_OP_ADD, LIST(value, x), LIST());
    }
    ir_output(ir, "y", value);
    rp_graph *graph = ir_end(ir);
    cr_assert_eq(rp_graph_op_count(graph), OPS);
    cr_assert_leq(graph->bytes.size, 7 * OPS);
    char *text = NULL;
    CHECK_OK(rp_graph_to_text(graph, &text));
    cr_assert(strstr(text, "%99998 = add %99997, %0 : f32[n, 4]\n"
                           "%99999 = tanh %99998 : f32[n, 4]\n"
                           "output y = %99999\n"));
    rp_free(text);
    cr_assert_leq(use_and_release(graph), 500 * OPS);
}
