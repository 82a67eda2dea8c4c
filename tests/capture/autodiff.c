/* The backward pass as a whole: what it shares, what it leaves out, and the forms that it takes. */
#include "graph/graph.h"
#include "tests/capture/steps.h"

#include <stdio.h>
#include <string.h>

TestSuite(autodiff, .timeout = 300);

static int count_ops(const rp_graph *graph, rp_op op) {
    int count = 0;
    for (uint32_t value = 0; value < graph->ir->nodes.count; value++) {
        count += rp_ir_node(graph->ir, value)->op == op;
    }
    return count;
}

static rp_tensor *vector(rp_capture *capture, const char *name) {
    return rp_capture_input(capture, name, RP_F32, RP_SHAPE(2));
}

DEVICE_TEST(autodiff, a_gradient_adds_up_all_paths_and_is_zero_without_one) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = vector(capture, "x");
    rp_tensor *square = rp_square(x);
    rp_tensor *loss = total(rp_add(rp_mul(square, x), rp_floor(square)));
    rp_capture_output(capture, "by_square", rp_grad(loss, square));
    rp_capture_output(capture, "by_x", rp_grad(loss, x));
    rp_capture_output(capture, "by_itself", rp_grad(loss, loss));
    rp_capture_output(capture, "by_later", rp_grad(loss, rp_neg(x)));
    rp_capture_output(capture, "other_loss", rp_grad(total(square), x));
    rp_replay *replay = replay_of(device, finished(capture));
    WRITE(replay, "x", RP_F32, RP_SHAPE(2), 2, 3);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "by_square", 2, 3);
    CHECK_READS(replay, "by_x", 12, 27);
    CHECK_READS(replay, "by_itself", 1);
    CHECK_READS(replay, "by_later", 0, 0);
    CHECK_READS(replay, "other_loss", 4, 6);
    rp_replay_release(replay);
}

DEVICE_TEST(autodiff, dims_that_must_be_equal_may_have_different_names) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *w = rp_capture_state(capture, "w", RP_F32, RP_SHAPE(rp_capture_dim(capture, "m")));
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(rp_capture_dim(capture, "n")));
    rp_sgd(total(rp_mul(x, w)), &w, 1, rp_constant_like(w, 1), NULL);
    rp_replay *replay = replay_of(device, finished(capture));
    WRITE(replay, "w", RP_F32, RP_SHAPE(2), 10, 20);
    WRITE(replay, "x", RP_F32, RP_SHAPE(2), 1, 2);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "w", 9, 18);
    rp_replay_release(replay);
}

typedef struct scaling {
    double factor;
    int *calls;
} scaling;

static void scale_first_gradient(const rp_backward *call, rp_tensor **out_gradients) {
    const scaling *saved = call->saved;
    ++*saved->calls;
    out_gradients[0] = rp_mul_scalar(call->gradient, saved->factor);
}

DEVICE_TEST(autodiff, a_hand_written_gradient_replaces_that_of_the_ops_inside) {
    int calls = 0;
    rp_capture *capture = rp_capture_begin();
    rp_tensor *inputs[2] = {vector(capture, "x")};
    inputs[1] = rp_neg(inputs[0]);
    rp_tensor *y = rp_custom_gradient(rp_mul(inputs[0], inputs[1]), inputs, 2, scale_first_gradient,
                                      &(scaling){5, &calls}, sizeof(scaling));
    rp_tensor *loss = total(y);
    rp_capture_output(capture, "y", y);
    rp_capture_output(capture, "second", rp_grad(loss, inputs[1]));
    rp_capture_output(capture, "first", rp_grad(loss, inputs[0]));
    cr_assert_eq(calls, 1);
    rp_replay *replay = replay_of(device, finished(capture));
    WRITE(replay, "x", RP_F32, RP_SHAPE(2), 2, 3);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "y", -4, -9);
    CHECK_READS(replay, "first", 5, 5);
    CHECK_READS(replay, "second", 0, 0);
    rp_replay_release(replay);
}

static void give_a_sum(const rp_backward *call, rp_tensor **out_gradients) {
    out_gradients[0] = total(call->gradient);
}

static void ask_again(const rp_backward *call, rp_tensor **out_gradients) {
    rp_tensor *const *loss = *(rp_tensor *const *const *)call->saved;
    out_gradients[0] = rp_grad(*loss, call->inputs[0]);
}

static rp_status differentiate_through(rp_backward_function function, bool wanted) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = vector(capture, "x");
    rp_tensor *w = vector(capture, "w");
    rp_tensor *loss = NULL;
    rp_tensor **place = &loss;
    loss = total(rp_mul(rp_custom_gradient(x, &x, 1, function, &place, sizeof place), w));
    rp_capture_output(capture, "gradient", rp_grad(loss, wanted ? x : w));
    rp_graph *graph = NULL;
    rp_status status = rp_capture_end(capture, &graph);
    rp_graph_release(graph);
    return status;
}

Test(autodiff, a_missing_or_faulty_gradient_matters_only_on_the_path) {
    CHECK_OK(differentiate_through(NULL, false));
    CHECK_FAILS(differentiate_through(NULL, true), RP_UNSUPPORTED,
                "the gradient of custom_gradient at autodiff.c", "has no gradient");
    CHECK_FAILS(differentiate_through(give_a_sum, true), RP_INVALID_ARGUMENT,
                "must be f32[2], not f32[]");
    CHECK_FAILS(differentiate_through(ask_again, true), RP_INVALID_ARGUMENT,
                "the loss that it serves");
}

Test(autodiff, layers_share_one_pass_of_plain_matmuls) {
    rp_capture *capture = rp_capture_begin();
    rp_dim batch = rp_capture_dim(capture, "batch");
    rp_tensor *y = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(batch, 5, 4));
    const char *const names[] = {"first", "second", "third"};
    rp_tensor *weights[3];
    for (int i = 0; i < 3; i++) {
        weights[i] = rp_capture_state(capture, names[i], RP_F32, RP_SHAPE(4, 4));
        y = rp_relu(rp_matmul(y, weights[i]));
    }
    rp_tensor *loss = total(y);
    for (int i = 0; i < 3; i++) {
        rp_capture_output(capture, names[i], rp_grad(loss, weights[i]));
    }
    rp_graph *graph = finished(capture);
    cr_assert_eq(count_ops(graph, RP_OP_MATMUL), 3 + 3 + 2);
    cr_assert_eq(count_ops(graph, RP_OP_REDUCE), 0);
    rp_graph_release(graph);
}

Test(autodiff, pooling_and_cross_entropy_need_no_scatter) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(2, 3, 8, 8));
    rp_tensor *labels = rp_capture_input(capture, "labels", RP_I64, RP_SHAPE(2));
    rp_tensor *y = rp_max_pool(x, RP_SHAPE(2, 2), NULL);
    y = rp_max_pool(y, RP_SHAPE(3, 3),
                    &(rp_pool_options){sizeof(rp_pool_options), .stride = {1, 1}});
    rp_capture_output(capture, "dx", rp_grad(rp_cross_entropy(rp_flatten(y, 1, -1), labels), x));
    rp_graph *graph = finished(capture);
    cr_assert_eq(count_ops(graph, RP_OP_SCATTER), 0);
    rp_graph_release(graph);
}

Test(autodiff, the_parts_of_a_split_are_written_side_by_side_and_not_added) {
    rp_capture *capture = rp_capture_begin();
    rp_dim width = rp_capture_dim(capture, "width");
    rp_tensor *x =
        rp_capture_input(capture, "x", RP_F32, RP_SHAPE(2, rp_dim_mul(capture, 3, width)));
    rp_tensor *parts[3];
    rp_chunk(x, 1, 3, parts);
    rp_tensor *y = rp_attention(parts[1], parts[0], parts[2], NULL, true);
    rp_capture_output(capture, "dx", rp_grad(total(y), x));
    rp_graph *graph = finished(capture);
    cr_assert_eq(count_ops(graph, RP_OP_OVERWRITE), 3);
    cr_assert_eq(count_ops(graph, RP_OP_ADD), 0);
    cr_assert_eq(count_ops(graph, RP_OP_ATTENTION_GRADIENT), 1);
    rp_graph_release(graph);
}

Test(autodiff, a_chain_of_100000_ops_has_a_gradient_for_each_of_its_weights) {
    enum {
        WEIGHTS = 25000
    };
    static rp_tensor *weights[WEIGHTS];
    char name[16];
    rp_capture *capture = rp_capture_begin();
    rp_tensor *y = rp_constant(capture, RP_F32, 0);
    for (int i = 0; i < WEIGHTS; i++) {
        snprintf(name, sizeof name, "w%d", i);
        weights[i] = rp_capture_state_filled(capture, name, RP_F32, RP_SHAPE(), 1);
        y = rp_neg(rp_abs(rp_sub(y, weights[i])));
    }
    for (int i = 0; i < WEIGHTS; i++) {
        rp_capture_update(capture, weights[i], rp_grad(y, weights[i]));
    }
    rp_graph *graph = finished(capture);
    cr_assert_lt(rp_graph_op_count(graph), 20 * WEIGHTS);
    rp_device *device = NULL;
    CHECK_OK(rp_device_open("reference", NULL, &device));
    rp_replay *replay = replay_of(device, graph);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "w0", -1);
    CHECK_READS(replay, name, -1);
    rp_replay_release(replay);
    rp_device_release(device);
}

Test(autodiff, ops_share_their_labels_and_gradients_take_them) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = vector(capture, "x");
    rp_capture_enter(capture, "block2");
    rp_capture_enter(capture, "up");
    const uint32_t line = __LINE__ + 1;
    rp_tensor *y = rp_gelu(rp_gelu(x));
    rp_capture_leave(capture);
    rp_capture_leave(capture);
    rp_capture_output(capture, "dx", rp_grad(total(y), x));
    rp_graph *graph = finished(capture);
    const rp_ir *ir = graph->ir;
    int seen[2] = {0};
    for (uint32_t i = 0; i < ir->labels.count; i++) {
        const rp_label *label = &ir->labels.items[i];
        bool is_gelu = strcmp(label->function, "gelu") == 0;
        cr_assert_str_eq(label->scope, is_gelu ? "block2/up" : "");
        cr_assert_eq(label->line == line, is_gelu);
        seen[label->backward] += is_gelu;
    }
    cr_assert(seen[false] == 1 && seen[true] == 1);
    rp_graph_release(graph);
}
