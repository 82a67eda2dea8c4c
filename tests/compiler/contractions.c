/* Each way to tile, pack and split a matmul or a convolution, at sizes that random graphs do not
 * reach. */
#include "tests/compiler/support.h"

#include "base/arithmetic.h"

#include <string.h>

TestSuite(contractions, .timeout = 900);

typedef struct product {
    rp_dim rows;
    rp_dim depth;
    rp_dim columns;
    const char *layout; /* 't' for an operand that lies transposed */
} product;

static rp_shape stored_shape(const product *p, int operand) {
    rp_dim extents[] = {p->rows, p->depth, p->columns};
    int turned = p->layout[operand] == 't';
    return RP_SHAPE(extents[operand + turned], extents[operand + 1 - turned]);
}

static rp_graph *multiplying(rp_capture *capture, const product *p, rp_dtype dtype) {
    rp_tensor *operands[2];
    for (int i = 0; i < 2; i++) {
        rp_tensor *x = rp_capture_input(capture, i ? "b" : "a", dtype, stored_shape(p, i));
        operands[i] = rp_cast(p->layout[i] == 't' ? rp_transpose(x, 0, 1) : x, RP_F32);
    }
    return graph_giving(capture, rp_matmul(operands[0], operands[1]));
}

static void check_products(const product *products, size_t count, rp_dtype dtype) {
    for (const product *p = products; p < products + count; p++) {
        check_exact(multiplying(rp_capture_begin(), p, dtype));
    }
}

Test(contractions, a_transposed_left_operand_is_packed_in_whole_and_ragged_tiles) {
    static const product products[] = {{192, 48, 256, "tn"},
                                       {151, 67, 139, "tn"},
                                       {130, 41, 70, "tt"},
                                       {133, 1100, 19, "tn"},
                                       {100, 514, 130, "tn"}};
    check_products(products, RP_COUNT_OF(products), RP_F32);
}

Test(contractions, shallow_skinny_and_deep_products_are_exact) {
    static const product products[] = {{200, 16, 300, "nn"}, {70, 27, 33, "nt"},
                                       {16, 100, 520, "nn"}, {5, 3001, 70, "nt"},
                                       {9, 9001, 11, "nn"},  {1, 1030, 1040, "nn"}};
    check_products(products, RP_COUNT_OF(products), RP_F32);
}

Test(contractions, few_rows_pass_along_a_large_matrix) {
    static const product products[] = {{3, 270, 4096, "nn"}, {7, 35, 16384, "tn"}};
    check_products(products, RP_COUNT_OF(products), RP_F32);
}

/* Where the machine has dot products, these go through them. */
Test(contractions, bf16_is_exact_at_even_and_odd_depths) {
    static const product products[] = {{48, 64, 128, "nn"},
                                       {37, 33, 45, "nt"},
                                       {50, 131, 70, "tn"},
                                       {35, 48, 33, "tt"},
                                       {33, 2047, 64, "nt"}};
    check_products(products, RP_COUNT_OF(products), RP_BF16);
}

static void check_with_units(rp_replay *replay, const product *p, rp_dtype dtype, double left,
                             double right) {
    write_multiples(replay, "a", dtype, stored_shape(p, 0), left);
    write_multiples(replay, "b", dtype, stored_shape(p, 1), right);
    check_step(replay, 0);
}

Test(contractions, bf16_keeps_subnormal_operands_and_sums) {
    static const double units[][2] = {
        {0x1p-133, 0x1p100}, {0x1p100, 0x1p-133}, {0x1p-70, 0x1p-70}, {0x1p-55, 0x1p-55}};
    static const product products[] = {{40, 45, 70, "nn"}, {40, 45, 70, "tt"}};
    rp_device *device = device_for_target(0);
    for (const product *p = products; p < products + RP_COUNT_OF(products); p++) {
        rp_replay *replay = replay_of(device, multiplying(rp_capture_begin(), p, RP_BF16));
        for (size_t i = 0; i < RP_COUNT_OF(units); i++) {
            check_with_units(replay, p, RP_BF16, units[i][0], units[i][1]);
        }
        rp_replay_release(replay);
    }
    rp_device_release(device);
}

Test(contractions, only_bf16_gets_dot_products) {
    static const rp_dtype dtypes[] = {RP_BF16, RP_F16, RP_F32};
    for (size_t i = 0; i < RP_COUNT_OF(dtypes); i++) {
        rp_graph *graph = multiplying(rp_capture_begin(), &(product){48, 64, 64, "nt"}, dtypes[i]);
        char *text = NULL;
        CHECK_OK(rp_graph_explain(graph, "x86-64-v4", NULL, RP_EXPLAIN_ASSEMBLY, &text));
        cr_assert_eq(strstr(text, "vdpbf16ps") != NULL, dtypes[i] == RP_BF16);
        cr_assert(strstr(text, "vfmadd231ps"));
        rp_free(text);
        rp_graph_release(graph);
    }
}

/* All but the first four sizes get the generic plan. */
Test(contractions, a_generic_plan_packs_any_size) {
    static const rp_dim sizes[][3] = {{1, 1, 1},    {2, 2, 2},      {3, 3, 3}, {4, 4, 4},
                                      {55, 37, 81}, {13, 1025, 17}, {7, 0, 9}, {1, 1, 200}};
    for (int form = 0; form < 4; form++) {
        rp_capture *capture = rp_capture_begin();
        product p = {rp_capture_dim(capture, "rows"), rp_capture_dim(capture, "depth"),
                     rp_capture_dim(capture, "columns"), form % 2 ? "tn" : "nt"};
        rp_dtype dtype = form / 2 ? RP_BF16 : RP_F32;
        rp_device *device = device_for_target(0);
        rp_replay *replay = replay_of(device, multiplying(capture, &p, dtype));
        for (size_t i = 0; i < RP_COUNT_OF(sizes); i++) {
            p = (product){sizes[i][0], sizes[i][1], sizes[i][2], p.layout};
            check_with_units(replay, &p, dtype, 1, 1);
        }
        rp_replay_release(replay);
        rp_device_release(device);
    }
}

typedef struct convolution {
    int64_t batch;
    int64_t channels;
    int64_t side;
    int64_t filters;
    int64_t window;
    int64_t stride;
    int64_t groups;
    rp_dtype dtype;
} convolution;

static rp_graph *convolving(const convolution *c) {
    rp_capture *capture = rp_capture_begin();
    rp_shape filters = RP_SHAPE(c->filters, c->channels / c->groups, c->window, c->window);
    rp_tensor *xs[] = {
        rp_capture_input(capture, "x", c->dtype, RP_SHAPE(c->batch, c->channels, c->side, c->side)),
        rp_capture_input(capture, "w", c->dtype, filters)};
    rp_conv_options options = {.size = sizeof options,
                               .stride = {c->stride, c->stride},
                               .padding = {c->window / 2, c->window / 2},
                               .groups = c->groups};
    rp_tensor *y = rp_conv(xs[0], xs[1], NULL, &options);
    rp_tensor *gradients[2];
    rp_backpropagate(y, rp_capture_input(capture, "dy", c->dtype, rp_tensor_shape(y)), xs, 2,
                     gradients);
    rp_capture_output(capture, "dx", gradients[0]);
    rp_capture_output(capture, "dw", gradients[1]);
    return graph_giving(capture, y);
}

static void check_convolutions(const convolution *convolutions, size_t count) {
    for (const convolution *c = convolutions; c < convolutions + count; c++) {
        check_exact(convolving(c));
    }
}

Test(contractions, convolutions_of_many_positions_are_exact_with_their_gradients) {
    static const convolution convolutions[] = {
        {7, 5, 19, 9, 3, 1, 1, RP_F32},   {2, 6, 15, 10, 5, 2, 2, RP_F32},
        {5, 12, 26, 12, 3, 1, 3, RP_F32}, {40, 1, 30, 7, 5, 1, 1, RP_F32},
        {2, 7, 9, 33, 3, 1, 1, RP_BF16},  {3, 6, 17, 10, 4, 4, 2, RP_F32}};
    check_convolutions(convolutions, RP_COUNT_OF(convolutions));
}

Test(contractions, depthwise_convolutions_are_exact_with_their_gradients) {
    static const convolution convolutions[] = {{3, 43, 17, 43, 3, 1, 43, RP_F32},
                                               {2, 16, 10, 16, 5, 2, 16, RP_BF16},
                                               {2, 5, 4, 5, 1, 1, 5, RP_F32}};
    check_convolutions(convolutions, RP_COUNT_OF(convolutions));
}

Test(contractions, convolutions_of_many_filters_are_exact_with_their_gradients) {
    static const convolution convolutions[] = {{2, 20, 3, 50, 3, 1, 1, RP_F32},
                                               {3, 12, 4, 70, 3, 2, 2, RP_F32},
                                               {2, 40, 7, 24, 1, 2, 1, RP_F32}};
    check_convolutions(convolutions, RP_COUNT_OF(convolutions));
}
