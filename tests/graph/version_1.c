/* A file of version 1 keeps its id and its meaning. It has every kind of slot and of expression,
 * and an output for each op of that version, under the op's name. */
#include "graph/print.h"
#include "tests/graph/support.h"
#include "tests/support/devices.h"

#include <math.h>

TestSuite(version_1, .timeout = 60);

static rp_graph *load_file(void) {
    rp_graph *graph = NULL;
    CHECK_OK(rp_graph_load(VERSION_1_FILE, &graph));
    return graph;
}

Test(version_1, the_file_has_its_id_slots_and_labels) {
    rp_graph *graph = load_file();
    /* From Python's hashlib. */
    rp_graph_id_text id = rp_graph_id_format(rp_graph_get_id(graph));
    cr_assert_str_eq(id.text, "e94a28515b5901a646f7f881950a8cb7");
    const struct {
        rp_slot_kind kind;
        size_t index;
        const char *name;
        const char *type;
    } slots[] = {
        {RP_SLOT_INPUT, 0, "x", "f64[n, 2]"},
        {RP_SLOT_INPUT, 1, "signal", "f64[1, 1, 3]"},
        {RP_SLOT_INPUT, 2, "rows", "i64[1, 2]"},
        {RP_SLOT_STATE, 0, "i", "i32[]"},
        {RP_SLOT_STATE, 1, "filter", "f64[1, 1, 2]"},
        {RP_SLOT_OUTPUT, 1, "iota", "i64[n]"},
        {RP_SLOT_SCALAR, 0, "α", "f64[]"},
        {RP_SLOT_DIM, 0, "n", "i64[]"},
        {RP_SLOT_RANGE, 0, "start", "i64[]"},
    };
    for (size_t i = 0; i < RP_COUNT_OF(slots); i++) {
        size_t index = SIZE_MAX;
        cr_assert(rp_graph_find_slot(graph, slots[i].kind, slots[i].name, &index));
        cr_assert_eq(index, slots[i].index);
        cr_assert_str_eq(rp_graph_slot(graph, slots[i].kind, index).type, slots[i].type);
    }
    rp_slot_info counter = rp_graph_slot(graph, RP_SLOT_STATE, 0);
    rp_slot_info filter = rp_graph_slot(graph, RP_SLOT_STATE, 1);
    cr_assert(counter.updated && counter.has_initial && counter.initial == -7);
    cr_assert(!filter.updated && !filter.has_initial);
    cr_assert_eq(rp_graph_slot(graph, RP_SLOT_INPUT, 0).shape.extents[0], RP_VARIES);

    rp_phrase first = rp_node_phrase(graph->ir, 0);
    rp_phrase last = rp_node_phrase(graph->ir, graph->ir->nodes.count - 1);
    cr_assert_str_eq(first.text, "input in every_op at model.c:12");
    cr_assert_str_eq(last.text,
                     "attention_gradient in the gradient of attention at model.c:300 (block/head)");
    rp_graph_release(graph);
}

static void check_near(rp_replay *replay, const char *name, number_list expected) {
    rp_array array = {0};
    CHECK_OK(rp_replay_read(replay, name, &array));
    cr_assert_eq(rp_array_count(&array), expected.count, "%s", name);
    for (int64_t i = 0; i < expected.count; i++) {
        cr_assert_float_eq(rp_array_get(&array, i), expected.items[i], 1e-12, "%s", name);
    }
    rp_array_release(&array);
}

#define GIVES(name, ...) check_near(replay, name, NUMBERS(__VA_ARGS__))

/* Floats are α and 2; integers are i and 2. */
static void check_elementwise_ops(rp_replay *replay) {
    const double a = 0.75;
    const struct {
        const char *name;
        double value;
    } results[] = {
        {"copy", a},
        {"cast", 249},
        {"neg", -a},
        {"abs", 7},
        {"not", 6},
        {"floor", 0},
        {"ceil", 1},
        {"trunc", 0},
        {"round", 1},
        {"sqrt", sqrt(a)},
        {"exp", exp(a)},
        {"log", log(a)},
        {"tanh", tanh(a)},
        {"erf", erf(a)},
        {"sigmoid", 1 / (1 + exp(-a))},
        {"expm1", expm1(a)},
        {"log1p", log1p(a)},
        {"sin", sin(a)},
        {"cos", cos(a)},
        {"tan", tan(a)},
        {"asin", asin(a)},
        {"acos", acos(a)},
        {"atan", atan(a)},
        {"sinh", sinh(a)},
        {"cosh", cosh(a)},
        {"asinh", asinh(a)},
        {"acosh", acosh(2)},
        {"atanh", atanh(a)},
        {"add", -5},
        {"sub", -9},
        {"mul", -14},
        {"div", a / 2},
        {"trunc_div", -3},
        {"floor_div", -4},
        {"trunc_mod", -1},
        {"floor_mod", 1},
        {"pow", 49},
        {"atan2", atan2(a, 2)},
        {"max", 2},
        {"min", -7},
        {"and", 0},
        {"or", -5},
        {"xor", -5},
        {"shift_left", -28},
        {"shift_right", -2},
        {"equal", 0},
        {"not_equal", 1},
        {"less", 1},
        {"less_equal", 1},
        {"where", a},
    };
    for (size_t i = 0; i < RP_COUNT_OF(results); i++) {
        GIVES(results[i].name, results[i].value);
    }
}

DEVICE_TEST(version_1, every_op_of_the_file_gives_its_known_result) {
    rp_replay *replay = replay_of(device, load_file());
    WRITE(replay, "x", RP_F64, RP_SHAPE(3, 2), 1, 2, 3, 4, 5, 6);
    WRITE(replay, "signal", RP_F64, RP_SHAPE(1, 1, 3), 1, 2, 3);
    WRITE(replay, "rows", RP_I64, RP_SHAPE(1, 2), 2, 0);
    WRITE(replay, "filter", RP_F64, RP_SHAPE(1, 1, 2), 10, 1);
    CHECK_OK(rp_replay_set(replay, "α", 0.75));
    CHECK_OK(rp_replay_set(replay, "start", 1));
    CHECK_OK(rp_replay_run(replay));
    check_elementwise_ops(replay);
    GIVES("i", -5);                       /* i + 2 */
    GIVES("extent", 10);                  /* start + n/2 + min(n, 2)*max(n, 4) */
    GIVES("iota", 0, 1, 2);               /* n */
    GIVES("random", 0x6627e8d5);          /* Philox's published answer for zeros */
    GIVES("reshape", 1, 2, 3, 4, 5, 6);   /* x as [2*n] */
    GIVES("permute", 1, 3, 5, 2, 4, 6);   /* x transposed */
    GIVES("matmul", 35, 44, 44, 56);      /* that by x */
    GIVES("broadcast", 2, 0, 2, 0, 2, 0); /* rows as [n, 2] */
    GIVES("slice", 3, 4);                 /* x[start] */
    GIVES("overwrite", 3, 4, 3, 4, 5, 6); /* that over x[0] */
    GIVES("window", 1, 2, 2, 3);          /* pairs of the signal */
    GIVES("reduce", 9, 12);               /* sums down x */
    GIVES("scan", 1, 2, 3, 8, 15, 48);    /* products down x */
    GIVES("gather", 5, 2);                /* x at rows */
    GIVES("scatter", 1, 4, 3, 4, 10, 6);  /* that added where it came from */
    GIVES("argsort", 2, 2, 1, 1, 0, 0);   /* down x, descending */
    GIVES("convolution", 12, 23);         /* the signal by the filter */
    GIVES("convolution_dx", 100, 20, 1);  /* with the filter as dy */
    GIVES("convolution_dw", 12, 23);
    GIVES("attention", 10, 1);            /* the signal as q and k, the filter as v */
    GIVES("result", 9);                   /* 14 at a scale of 0.5, and a bias of 2 */
    GIVES("attention_gradient", 0, 0, 0); /* one key has all the weight, whatever q is */
    rp_replay_release(replay);
}
