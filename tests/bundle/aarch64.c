/* A bundle's aarch64 code, run under qemu-user and compared with the reference. This process picks
 * the plan as a device would and lays it out; aarch64/runner.c loads and calls the kernels. */
#include "tests/bundle/support.h"

#include "base/arithmetic.h"
#include "engine/frame.h"
#include "engine/reference/evaluate.h"
#include "tests/bundle/aarch64/script.h"
#include "tests/support/builder.h"

#include <fcntl.h>
#include <math.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(aarch64, .init = prepare_folder, .timeout = 300);

enum {
    CLASSES = 10,
    MOST_SLOTS = 16
};

/* A training step, with every kind of kernel, inline functions and the C library's. */
static rp_graph *mixed_graph(void) {
    rp_capture *capture = rp_capture_begin();
    rp_dim batch = rp_capture_dim(capture, "batch");
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(batch, 2, 6, 6));
    rp_tensor *labels = rp_capture_input(capture, "labels", RP_I64, RP_SHAPE(batch));
    rp_tensor *filter = rp_capture_state(capture, "filter", RP_F32, RP_SHAPE(3, 2, 3, 3));
    rp_tensor *head = rp_capture_state(capture, "head", RP_F32, RP_SHAPE(108, CLASSES));
    rp_tensor *rows =
        rp_reshape(rp_gelu(rp_conv2d(x, filter, NULL, 1, 1)), RP_SHAPE(batch, 1, 3, 36));
    rows = rp_layer_norm(rp_attention(rows, rows, rp_sin(rows), NULL, true), NULL, NULL, 1e-5);
    rp_tensor *logits = rp_matmul(rp_reshape(rp_tanh(rows), RP_SHAPE(batch, 108)), head);
    rp_tensor *loss = rp_cross_entropy(logits, labels);
    rp_capture_update(capture, head, rp_sub(head, rp_grad(loss, head)));
    rp_capture_output(capture, "loss", loss);
    rp_capture_output(capture, "gradient", rp_grad(loss, filter));
    rp_capture_output(capture, "ranked", rp_cumsum(rp_sort(logits, 1, false, NULL), 1));
    rp_capture_output(capture, "halves", rp_cast(x, RP_F16));
    rp_capture_output(capture, "noise", rp_rand(capture, RP_F32, RP_SHAPE(batch, 5)));
    rp_graph *graph = NULL;
    CHECK_OK(rp_capture_end(capture, &graph));
    return graph;
}

typedef struct emulation {
    rp_executable executable;
    rp_writer script;
    char *memory;
    size_t used;
    void *tensors[RP_SLOT_OUTPUT + 1][MOST_SLOTS];
} emulation;

static rp_status write_objects(rp_executable *executable, const rp_bytes *objects) {
    rp_writer *script = &((emulation *)executable)->script;
    rp_write_varint(script, executable->plan.kernels.count);
    for (uint32_t i = 0; i < executable->plan.kernels.count; i++) {
        rp_write_sized(script, objects[i].data, objects[i].size);
    }
    return RP_OK;
}

static void load_from_bundle(emulation *e, rp_graph *graph, int64_t batch) {
    const rp_device_options options = {
        .bundles = (const char *[]){"mixed.rpb"}, .bundle_count = 1, .no_jit = true};
    const rp_target *target = NULL;
    rp_supplier supplier;
    CHECK_OK(rp_target_find("aarch64", &target));
    CHECK_OK(rp_supplier_open(&options, NULL, target, 1, &supplier));
    CHECK_OK(rp_executable_build(&e->executable, &supplier, graph, &batch, write_objects,
                                 &(rp_build_counts){0}));
    rp_supplier_close(&supplier);
}

static char *take(emulation *e, int64_t bytes) {
    char *place = e->memory + e->used;
    e->used += (size_t)rp_round_up(bytes + 1, 4096);
    cr_assert_leq(e->used, MEMORY_BYTES);
    return place;
}

/* Gives the reference and the emulation the same inputs and state. */
static void bind_tensors(emulation *e, const rp_sizes *sizes, rp_replay *reference) {
    const rp_ir *ir = e->executable.graph->ir;
    uint32_t seed = 1;
    for (rp_slot_kind kind = RP_SLOT_INPUT; kind <= RP_SLOT_OUTPUT; kind++) {
        for (uint32_t i = 0; i < ir->slots[kind].count; i++) {
            const rp_type *type = rp_ir_type(ir, ir->slots[kind].items[i].value);
            rp_array array = {type->dtype, rp_sizes_shape(sizes, type), NULL};
            array.data = e->tensors[kind][i] = take(e, (int64_t)rp_array_bytes(&array));
            if (kind == RP_SLOT_OUTPUT) {
                continue;
            }
            for (int64_t k = 0; k < rp_array_count(&array); k++) {
                seed = seed * 1664525 + 1013904223;
                rp_array_set(&array, k,
                             array.dtype == RP_I64 ? (seed >> 16) % CLASSES : seed * 0x1p-32 - 0.5);
            }
            CHECK_OK(rp_replay_write(reference, ir->slots[kind].items[i].name, &array));
        }
    }
}

static void write_launches(emulation *e, const rp_sizes *sizes) {
    const rp_plan *plan = &e->executable.plan;
    rp_frame frame;
    GUARDED(&e->executable.arena,
            CHECK_OK(rp_frame_create(&e->executable, sizes, &e->executable.arena, &frame)));
    const rp_run run = {.sizes = sizes,
                        .inputs = e->tensors[RP_SLOT_INPUT],
                        .state = e->tensors[RP_SLOT_STATE],
                        .outputs = e->tensors[RP_SLOT_OUTPUT]};
    rp_frame_places places = {.random = take(e, 16)};
    places.intermediates = take(e, frame.buffer_bytes);
    rp_frame_bind(&frame, &run, places);
    rp_write_varint(&e->script, e->used);
    rp_write_varint(&e->script, plan->launches.count);
    for (uint32_t i = 0; i < plan->launches.count; i++) {
        const rp_launch *launch = &plan->launches.items[i];
        cr_assert_leq(rp_frame_value(&frame, launch->scratch_bytes),
                      MEMORY_BYTES - (int64_t)e->used);
        rp_write_varint(&e->script, launch->kernel);
        rp_write_varint(&e->script, (uint64_t)rp_frame_value(&frame, launch->tasks));
        rp_write_varint(&e->script, launch->arguments.count);
        for (uint32_t k = 0; k < launch->arguments.count; k++) {
            rp_write_varint(
                &e->script,
                (uint64_t)(rp_frame_address(&frame, launch->arguments.items[k]) - e->memory));
        }
        rp_write_varint(&e->script, launch->parameters.count);
        for (uint32_t k = 0; k < launch->parameters.count; k++) {
            rp_write_varint(&e->script,
                            (uint64_t)rp_frame_value(&frame, launch->parameters.items[k]));
        }
    }
    overwrite_file(SCRIPT_FILE, e->script.data, e->script.size);
}

/* The processor has nothing beyond the first version of the architecture. */
static void run_script(void) {
    char *const words[] = {RP_TEST_QEMU, "-cpu", "cortex-a53", RP_TEST_AARCH64_RUNNER, NULL};
    pid_t runner = 0;
    int status = -1;
    cr_assert_eq(posix_spawn(&runner, words[0], NULL, NULL, words, environ), 0);
    cr_assert(waitpid(runner, &status, 0) == runner && status == 0, "it ended with %#x", status);
}

static void compare_tensors(const emulation *e, rp_replay *reference) {
    const rp_ir *ir = e->executable.graph->ir;
    for (rp_slot_kind kind = RP_SLOT_STATE; kind <= RP_SLOT_OUTPUT; kind++) {
        for (uint32_t i = 0; i < ir->slots[kind].count; i++) {
            const char *name = ir->slots[kind].items[i].name;
            rp_array expected = {0};
            CHECK_OK(rp_replay_read(reference, name, &expected));
            const rp_array got = {expected.dtype, expected.shape, e->tensors[kind][i]};
            for (int64_t k = 0; k < rp_array_count(&expected); k++) {
                double wanted = rp_array_get(&expected, k);
                cr_assert(fabs(rp_array_get(&got, k) - wanted) <= 1e-4 * (1 + fabs(wanted)),
                          "%s[%d] is %g, not %g", name, (int)k, rp_array_get(&got, k), wanted);
            }
            rp_array_release(&expected);
        }
    }
}

static void check_step(rp_graph *graph, int64_t batch) {
    emulation e = {0};
    int file = open(MEMORY_FILE, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    cr_assert(file >= 0 && ftruncate(file, MEMORY_BYTES) == 0);
    e.memory = mmap(NULL, MEMORY_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    cr_assert(e.memory != MAP_FAILED && close(file) == 0);
    rp_sizes sizes;
    CHECK_OK(rp_sizes_create(graph->ir, &sizes));
    sizes.dims[0] = batch;
    CHECK_OK(rp_sizes_check(graph->ir, &sizes, true));
    rp_device *device = NULL;
    CHECK_OK(rp_device_open("reference", NULL, &device));
    rp_replay *reference = replay_of(device, rp_graph_retain(graph));

    load_from_bundle(&e, graph, batch);
    bind_tensors(&e, &sizes, reference);
    write_launches(&e, &sizes);
    run_script();
    CHECK_OK(rp_replay_run(reference));
    compare_tensors(&e, reference);

    rp_replay_release(reference);
    rp_device_release(device);
    rp_sizes_release(&sizes);
    rp_writer_release(&e.script);
    rp_executable_release(&e.executable);
    munmap(e.memory, MEMORY_BYTES);
}

Test(aarch64, a_specialised_and_a_generic_training_step_agree_with_the_reference) {
    if (!*RP_TEST_QEMU) {
        cr_skip_test("there is no qemu-aarch64, or no aarch64-linux-gnu-gcc");
    }
    rp_graph *graph = mixed_graph();
    const rp_plan_request requests[] = {{graph, "aarch64", (int64_t[]){7}},
                                        {graph, "aarch64", NULL}};
    CHECK_OK(rp_bundle_compile(requests, 2, NULL, "mixed.rpb"));
    check_step(graph, 7);
    check_step(graph, 13);
    rp_graph_release(graph);
}
