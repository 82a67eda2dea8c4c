#include "tests/capture/op_case.h"

#include "base/arithmetic.h"

#include <string.h>

static const char *const input_names[MAX_INPUTS] = {"a", "b", "c", "d"};
static const char *const gradient_names[MAX_INPUTS] = {"da", "db", "dc", "dd"};

/* One way to capture a case. */
typedef struct variant {
    const op_case *tested;
    rp_dtype floats; /* in place of f32 */
    int64_t size;    /* of the extent n, or RP_VARIES to make it a dim */
    int order;       /* how often to differentiate */
} variant;

static int count_inputs(const op_case *tested) {
    int count = 0;
    while (count < MAX_INPUTS && tested->inputs[count].dtype) {
        count++;
    }
    return count;
}

/* 0 if no extent is marked. */
static int64_t example_size(const op_case *tested) {
    for (int i = 0; i < count_inputs(tested); i++) {
        const rp_shape *shape = &tested->inputs[i].shape;
        for (int axis = 0; axis < shape->rank; axis++) {
            if (shape->extents[axis] < 0) {
                return -shape->extents[axis];
            }
        }
    }
    return 0;
}

static rp_dtype dtype_in(const example *of, rp_dtype floats) {
    return of->dtype == RP_F32 ? floats : of->dtype;
}

static rp_shape shape_at(const example *of, rp_dim size) {
    rp_shape shape = of->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.extents[axis] = shape.extents[axis] < 0 ? size : shape.extents[axis];
    }
    return shape;
}

rp_tensor *slope(rp_tensor *y, rp_tensor *x) {
    return rp_grad(rp_sum(y, RP_ALL_AXES, false), x);
}

/* A sum with weights that differ from element to element, so that no two gradients can swap. */
static rp_tensor *weighted_sum(rp_capture *capture, rp_tensor *x, int salt) {
    rp_tensor *positions = rp_arange(capture, RP_I64, 0, rp_numel(x), 1);
    rp_tensor *steps = rp_bitwise_and(rp_add_scalar(rp_mul_scalar(positions, 7), 3 * salt),
                                      rp_constant_like(positions, 15));
    rp_tensor *weights = rp_add_scalar(rp_mul_scalar(rp_cast(steps, RP_F32), 0.125), -0.6875);
    weights = rp_reshape(rp_cast(weights, rp_tensor_dtype(x)), rp_tensor_shape(x));
    return rp_sum(rp_mul(x, weights), RP_ALL_AXES, false);
}

/* A number that depends on every gradient of `loss`. */
static rp_tensor *sum_of_gradients(const op_arguments *in, rp_tensor *loss) {
    rp_tensor *sum = rp_zeros_like(loss);
    for (int i = 0; i < MAX_INPUTS && in->inputs[i]; i++) {
        if (rp_tensor_dtype(in->inputs[i]) == rp_tensor_dtype(loss)) {
            sum = rp_add(sum, weighted_sum(in->capture, rp_grad(loss, in->inputs[i]), i + 1));
        }
    }
    return sum;
}

/* Outputs "y", and with an order, "loss" and its gradient for each float input. */
static rp_status capture_variant(variant how, rp_graph **out_graph) {
    op_arguments in = {.capture = rp_capture_begin(), .n = how.size};
    if (how.size == RP_VARIES) {
        in.n = rp_capture_dim(in.capture, "n");
    }
    for (int i = 0; i < count_inputs(how.tested); i++) {
        const example *input = &how.tested->inputs[i];
        in.inputs[i] = rp_capture_input(in.capture, input_names[i], dtype_in(input, how.floats),
                                        shape_at(input, in.n));
    }
    rp_tensor *y = how.tested->record(in);
    rp_capture_output(in.capture, "y", y);
    if (how.order > 0 && rp_dtype_is_float(rp_tensor_dtype(y))) {
        rp_tensor *loss = weighted_sum(in.capture, y, 0);
        loss = how.order == 2 ? sum_of_gradients(&in, loss) : loss;
        rp_capture_output(in.capture, "loss", loss);
        for (int i = 0; i < count_inputs(how.tested); i++) {
            if (how.tested->inputs[i].dtype == RP_F32) {
                rp_capture_output(in.capture, gradient_names[i], rp_grad(loss, in.inputs[i]));
            }
        }
    }
    return rp_capture_end(in.capture, out_graph);
}

static rp_graph *graph_of(variant how) {
    rp_graph *graph = NULL;
    CHECK_OK(capture_variant(how, &graph));
    return graph;
}

static rp_array input_array(variant how, int index, int64_t size) {
    const example *input = &how.tested->inputs[index];
    rp_array array = {0};
    CHECK_OK(rp_array_create(dtype_in(input, how.floats), shape_at(input, size), &array));
    number_list numbers = input->numbers;
    for (int64_t i = 0; i < rp_array_count(&array); i++) {
        double varied = (double)(2 * ((37 * i + 11L * index) % 101) - 101) / 64;
        rp_array_set(&array, i, numbers.count ? numbers.items[i % numbers.count] : varied);
    }
    return array;
}

static rp_status run_at(rp_replay *replay, variant how, int64_t size) {
    for (int i = 0; i < count_inputs(how.tested); i++) {
        rp_array array = input_array(how, i, size);
        CHECK_OK(rp_replay_write(replay, input_names[i], &array));
        rp_array_release(&array);
    }
    return rp_replay_run(replay);
}

static bool is_close(double actual, double expected, double tolerance) {
    if (!isfinite(expected)) {
        return actual == expected || (isnan(actual) && isnan(expected));
    }
    return fabs(actual - expected) <= tolerance * (1 + fabs(expected));
}

static double tolerance_of(rp_dtype dtype) {
    static const double tolerances[] = {
        [RP_F16] = 4e-3, [RP_BF16] = 3e-2, [RP_F32] = 2e-5, [RP_F64] = 2e-5};
    return tolerances[dtype];
}

/* Releases both. */
static void compare(rp_array *actual, rp_array *expected, double tolerance, const char *what,
                    int64_t size) {
    cr_assert_eq(actual->dtype, expected->dtype, "%s is %s, not %s", what,
                 rp_dtype_name(actual->dtype), rp_dtype_name(expected->dtype));
    cr_assert(actual->shape.rank == expected->shape.rank &&
                  memcmp(actual->shape.extents, expected->shape.extents,
                         (size_t)actual->shape.rank * sizeof(rp_dim)) == 0,
              "%s has the wrong shape at size %lld", what, (long long)size);
    for (int64_t i = 0; i < rp_array_count(actual); i++) {
        double got = rp_array_get(actual, i);
        double wanted = rp_array_get(expected, i);
        if (!is_close(got, wanted, tolerance)) {
            cr_assert_fail("%s[%lld] is %.9g, not %.9g, in %s at size %lld", what, (long long)i,
                           got, wanted, rp_dtype_name(actual->dtype), (long long)size);
        }
    }
    rp_array_release(actual);
    rp_array_release(expected);
}

static void check_expected(rp_replay *replay, variant how) {
    const example *result = &how.tested->expected;
    rp_array expected = array_from(dtype_in(result, how.floats), result->shape, result->numbers);
    rp_array actual = {0};
    CHECK_OK(rp_replay_read(replay, "y", &actual));
    compare(&actual, &expected, tolerance_of(expected.dtype), "y", example_size(how.tested));
}

static void check_value(rp_device *device, variant how) {
    rp_replay *replay = replay_of(device, graph_of(how));
    CHECK_OK(run_at(replay, how, how.size));
    check_expected(replay, how);
    rp_replay_release(replay);
}

static double loss_with(rp_replay *replay, int index, rp_array *input, int64_t element,
                        double value) {
    double loss = 0;
    rp_array_set(input, element, value);
    CHECK_OK(rp_replay_write(replay, input_names[index], input));
    CHECK_OK(rp_replay_run(replay));
    CHECK_OK(rp_replay_item(replay, "loss", &loss));
    return loss;
}

static void check_differences(rp_replay *replay, variant how, int index) {
    const double step = 1e-6;
    rp_array input = input_array(how, index, how.size);
    rp_array differences = input_array(how, index, how.size);
    for (int64_t i = 0; i < rp_array_count(&input); i++) {
        double at = rp_array_get(&input, i);
        double above = loss_with(replay, index, &input, i, at + step);
        double below = loss_with(replay, index, &input, i, at - step);
        rp_array_set(&differences, i, (above - below) / (2 * step));
        rp_array_set(&input, i, at);
    }
    rp_array_release(&input);
    rp_array gradient = {0};
    CHECK_OK(run_at(replay, how, how.size));
    CHECK_OK(rp_replay_read(replay, gradient_names[index], &gradient));
    compare(&gradient, &differences, 1e-6, how.order == 1 ? "a gradient" : "a second derivative",
            how.size);
}

static void check_derivative(rp_device *device, variant how) {
    if (how.order == 2 && how.tested->first_order) {
        rp_graph *graph = NULL;
        CHECK_FAILS(capture_variant(how, &graph), RP_UNSUPPORTED, "has no gradient of its own");
        return;
    }
    rp_replay *replay = replay_of(device, graph_of(how));
    CHECK_OK(run_at(replay, how, how.size));
    for (int i = 0; i < count_inputs(how.tested); i++) {
        if (how.tested->inputs[i].dtype == RP_F32) {
            check_differences(replay, how, i);
        }
    }
    rp_replay_release(replay);
}

/* Every output of the latest runs is alike, or has failed alike. */
static void compare_outputs(const rp_graph *graph, rp_replay *replay, rp_replay *oracle,
                            int64_t size) {
    for (size_t i = 0; i < rp_graph_slot_count(graph, RP_SLOT_OUTPUT); i++) {
        const char *name = rp_graph_slot(graph, RP_SLOT_OUTPUT, i).name;
        rp_array actual = {0};
        rp_array expected = {0};
        rp_status status = rp_replay_read(oracle, name, &expected);
        if (status) {
            CHECK_FAILS(rp_replay_read(replay, name, &actual), rp_status_code(status), "");
            rp_status_free(status);
            return;
        }
        CHECK_OK(rp_replay_read(replay, name, &actual));
        compare(&actual, &expected, 5 * tolerance_of(expected.dtype), name, size);
    }
}

static void check_dim(rp_device *device, variant how) {
    int64_t usual = how.size;
    variant generic = {how.tested, how.floats, RP_VARIES, how.order};
    rp_graph *graph = graph_of(generic);
    rp_replay *replay = replay_of(device, rp_graph_retain(graph));
    for (how.size = usual; how.size <= 3 * usual; how.size += usual) {
        rp_replay *fixed = replay_of(device, graph_of(how));
        CHECK_OK(run_at(fixed, how, how.size));
        CHECK_OK(run_at(replay, generic, how.size));
        compare_outputs(graph, replay, fixed, how.size);
        rp_replay_release(fixed);
    }
    rp_replay_release(replay);
    rp_graph_release(graph);
}

static rp_device *open_device(const char *name) {
    rp_device *device = NULL;
    const rp_device_options options = {.size = sizeof options, .threads = 1, .separate = true};
    CHECK_OK(rp_device_open(name, &options, &device));
    return device;
}

static void compare_kept(rp_tensor *kept, rp_replay *oracle, const char *name, int64_t size) {
    rp_array actual = {0};
    rp_array expected = {0};
    rp_status status = rp_replay_read(oracle, name, &expected);
    if (status) {
        CHECK_FAILS(rp_tensor_read(kept, &actual), rp_status_code(status), "");
        rp_status_free(status);
    } else {
        CHECK_OK(rp_tensor_read(kept, &actual));
        compare(&actual, &expected, 0, name, size);
    }
    rp_tensor_release(kept);
}

/* With `cuts`, the gradients are asked for after a flush. */
static void compare_stream(rp_device *device, variant how, rp_replay *oracle, bool cuts) {
    op_arguments in = {.capture = rp_scope_begin(device), .n = how.size};
    for (int i = 0; i < count_inputs(how.tested); i++) {
        rp_array array = input_array(how, i, how.size);
        CHECK_OK(rp_tensor_upload(device, &array, &in.inputs[i]));
        rp_array_release(&array);
    }
    rp_tensor *y = how.tested->record(in);
    rp_tensor *gradients[MAX_INPUTS] = {0};
    if (how.order > 0 && rp_dtype_is_float(rp_tensor_dtype(y))) {
        rp_tensor *loss = weighted_sum(in.capture, y, 0);
        CHECK_OK(cuts ? rp_device_flush(device) : RP_OK);
        for (int i = 0; i < count_inputs(how.tested); i++) {
            gradients[i] =
                how.tested->inputs[i].dtype == RP_F32 ? rp_keep(rp_grad(loss, in.inputs[i])) : NULL;
        }
    }
    /* Nothing that has been recorded may follow a later change of an operand. */
    for (int i = 0; i < count_inputs(how.tested); i++) {
        rp_assign(in.inputs[i], rp_zeros_like(in.inputs[i]));
    }
    y = rp_keep(y);
    CHECK_OK(rp_scope_end(in.capture));
    compare_kept(y, oracle, "y", how.size);
    for (int i = 0; i < MAX_INPUTS; i++) {
        if (gradients[i]) {
            compare_kept(gradients[i], oracle, gradient_names[i], how.size);
        }
        rp_tensor_release(in.inputs[i]);
    }
}

static void check_stream(const op_case *tested) {
    int64_t usual = example_size(tested);
    const int64_t sizes[] = {usual, 0, 1, 3 * usual};
    for (int mode = 0; mode < 3; mode++) {
        rp_device_options options = {sizeof options, .queue_length = mode == 2 ? 16 : 0,
                                     .separate = true};
        rp_device *device = NULL;
        CHECK_OK(rp_device_open("reference", &options, &device));
        for (size_t i = 0; i < (usual ? RP_COUNT_OF(sizes) : 1); i++) {
            variant how = {tested, RP_F32, sizes[i], !tested->rough};
            rp_graph *graph = NULL;
            rp_status_free(capture_variant(how, &graph));
            if (graph) {
                rp_replay *oracle = replay_of(device, graph);
                CHECK_OK(rp_device_seed(device, 1));
                CHECK_OK(run_at(oracle, how, how.size));
                CHECK_OK(rp_device_seed(device, 1));
                compare_stream(device, how, oracle, mode == 1);
                rp_replay_release(oracle);
            }
            cr_assert(graph || sizes[i] < usual);
        }
        rp_device_release(device);
    }
}

void check_on_reference(const op_case *tested) {
    rp_device *device = open_device("reference");
    int64_t size = example_size(tested);
    check_value(device, (variant){tested, RP_F32, size, 0});
    if (!tested->rough) {
        check_value(device, (variant){tested, RP_F16, size, 1});
        check_value(device, (variant){tested, RP_BF16, size, 1});
        check_value(device, (variant){tested, RP_F64, size, 1});
    }
    for (int order = 1; order <= 2 && !tested->rough && tested->expected.dtype == RP_F32; order++) {
        check_derivative(device, (variant){tested, RP_F64, size, order});
    }
    if (size > 0) {
        check_dim(device, (variant){tested, RP_F32, size, !tested->rough});
    }
    rp_device_release(device);
    check_stream(tested);
}

void check_on_compiled(const op_case *tested) {
    int64_t usual = example_size(tested);
    variant how = {tested, RP_F32, usual ? RP_VARIES : 0, !tested->rough};
    rp_device *compiled = open_device(compiled_device());
    rp_device *reference = open_device("reference");
    rp_graph *graph = graph_of(how);
    rp_replay *replay = replay_of(compiled, rp_graph_retain(graph));
    rp_replay *oracle = replay_of(reference, rp_graph_retain(graph));

    /* A size below the example's may break a constraint, which does not depend on the device. */
    const int64_t sizes[] = {usual, 0, 1, 2 * usual, 3 * usual, 4 * usual, 11 * usual, 5 * usual};
    for (size_t i = 0; i < (usual ? RP_COUNT_OF(sizes) : 1); i++) {
        rp_status refusal = run_at(oracle, how, sizes[i]);
        if (refusal && sizes[i] < usual) {
            rp_status_free(refusal);
            continue;
        }
        CHECK_OK(refusal);
        CHECK_OK(run_at(replay, how, sizes[i]));
        compare_outputs(graph, replay, oracle, sizes[i]);
        if (i == 0) {
            check_expected(replay, how);
        }
    }
    rp_replay_release(oracle);
    rp_replay_release(replay);
    rp_graph_release(graph);
    rp_device_release(reference);
    rp_device_release(compiled);
}
