/* What is fused and what is stored. That the results are right is for the other suites to show. */
#include "tests/compiler/support.h"

#include "compiler/generate.h"

#include <elf.h>
#include <string.h>

TestSuite(plans, .timeout = 900);

static rp_tensor *input(rp_capture *capture, const char *name, rp_shape shape) {
    return rp_capture_input(capture, name, RP_F32, shape);
}

static void check_one_kernel(rp_capture *capture, rp_tensor *result, rp_kernel_kind kind) {
    const rp_compiled *compiled = compile_for(graph_giving(capture, result), NULL);
    cr_assert_eq(compiled->plan.launches.count, 1);
    cr_assert_eq(compiled->kernels.items[0].kind, kind);
    cr_assert_eq(workspace_of(&compiled->plan), 0);
}

Test(plans, views_and_elementwise_ops_are_one_map) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = input(capture, "x", RP_SHAPE(30, 30));
    check_one_kernel(capture, rp_add(rp_gelu(rp_transpose(x, 0, 1)), rp_flip(x, RP_AXES(1))),
                     RP_KERNEL_MAP);
}

Test(plans, softmax_is_one_kernel) {
    rp_capture *capture = rp_capture_begin();
    check_one_kernel(capture, rp_softmax(input(capture, "x", RP_SHAPE(64, 100)), -1),
                     RP_KERNEL_REDUCE);
}

Test(plans, layer_norm_is_one_kernel) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = input(capture, "x", RP_SHAPE(64, 100));
    rp_tensor *gain = input(capture, "gain", RP_SHAPE(100));
    check_one_kernel(capture, rp_layer_norm(x, gain, gain, 1e-5), RP_KERNEL_REDUCE);
}

Test(plans, a_bias_and_an_activation_join_their_matmul) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = input(capture, "x", RP_SHAPE(33, 70));
    rp_tensor *w = input(capture, "w", RP_SHAPE(45, 70));
    check_one_kernel(capture, rp_relu(rp_linear(x, w, input(capture, "b", RP_SHAPE(45)))),
                     RP_KERNEL_CONTRACTION);
}

Test(plans, a_convolution_and_its_gradients_are_contractions_that_store_no_windows) {
    enum {
        IMAGE_BYTES = 4 * 8 * 16 * 16 * 4
    };
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = input(capture, "x", RP_SHAPE(4, 8, 16, 16));
    rp_tensor *w = input(capture, "w", RP_SHAPE(8, 8, 3, 3));
    rp_tensor *loss = rp_mse_loss(rp_conv2d(x, w, NULL, 1, 1), x);
    rp_capture_output(capture, "dx", rp_grad(loss, x));
    const rp_compiled *compiled = compile_for(graph_giving(capture, rp_grad(loss, w)), NULL);
    cr_assert_eq(count_launches(compiled, RP_KERNEL_CONTRACTION), 3);
    cr_assert_lt(workspace_of(&compiled->plan), 9 * IMAGE_BYTES);
}

Test(plans, equal_layers_share_a_kernel) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = input(capture, "x", RP_SHAPE(16, 32));
    rp_tensor *weights = input(capture, "w", RP_SHAPE(6, 32, 32));
    for (int layer = 0; layer < 6; layer++) {
        x = rp_tanh(rp_matmul(x, rp_select(weights, 0, layer)));
    }
    const rp_plan *plan = &compile_for(graph_giving(capture, x), NULL)->plan;
    cr_assert_eq(plan->launches.count, 6);
    cr_assert_eq(plan->kernels.count, 1);
}

static rp_graph *training_step(void) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *w = rp_capture_state(capture, "w", RP_F32, RP_SHAPE(200, 100));
    rp_tensor *labels = rp_capture_input(capture, "labels", RP_I64, RP_SHAPE(4));
    rp_tensor *loss =
        rp_cross_entropy(rp_gelu(rp_matmul(input(capture, "x", RP_SHAPE(4, 200)), w)), labels);
    rp_adam(loss, &w, 1, rp_capture_scalar(capture, "lr", RP_F32), NULL);
    return graph_giving(capture, loss);
}

Test(plans, a_weight_is_updated_in_place_after_the_checks_and_its_gradient_is_never_stored) {
    const rp_plan *plan = &compile_for(training_step(), NULL)->plan;
    cr_assert_lt(workspace_of(plan), 200 * 100 * 4);
    cr_assert_gt(plan->checks.count, 0);
    for (uint32_t i = 0; i < plan->checks.count; i++) {
        cr_assert_lt(plan->buffers.items[plan->checks.items[i].buffer].first_stage, plan->commit);
    }
    cr_assert_lt(plan->commit, plan->stage_count);
}

Test(plans, every_cpu_target_gets_code_on_any_machine) {
    for (size_t index = 0; !rp_target_is_gpu(rp_target_at(index)); index++) {
        const rp_target *target = rp_target_at(index);
        const rp_compiled *compiled = compile_for(training_step(), target->name);
        for (uint32_t i = 0; i < compiled->kernels.count; i++) {
            rp_writer code = {0};
            CHECK_OK(rp_generate(&(rp_generation){&compiled->kernels.items[i], &code}, 1, target,
                                 RP_CODE_OBJECT, 1));
            cr_assert_gt(code.size, sizeof(Elf64_Ehdr));
            cr_assert_eq(((const Elf64_Ehdr *)code.data)->e_machine,
                         strcmp(target->name, "aarch64") ? EM_X86_64 : EM_AARCH64);
            rp_writer_release(&code);
        }
    }
}

Test(plans, each_target_multiplies_in_its_widest_registers) {
    static const char *const cases[][3] = {{"x86-64-v4", "vfmadd231ps", "%zmm"},
                                           {"x86-64-v3", "vfmadd231ps", "%ymm"},
                                           {"x86-64-v2", "mulps", "%xmm"},
                                           {"aarch64", "fmla", ".4s"}};
    rp_graph *graph = training_step();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char *text = NULL;
        CHECK_OK(rp_graph_explain(graph, cases[i][0], NULL, RP_EXPLAIN_ASSEMBLY, &text));
        cr_assert(strstr(text, cases[i][1]) && strstr(text, cases[i][2]), "%s", cases[i][0]);
        rp_free(text);
    }
    rp_graph_release(graph);
}
