/* That a scope which follows the one before it gives what it would have given alone. */
#include "capture/recording.h"
#include "tests/capture/stream_support.h"

#include <stdio.h>

TestSuite(stream_precedent, .timeout = 300);

/* How one of the three stages of a step differs from the usual. */
typedef enum change {
    NONE,
    OP,
    DEVICE_OPERAND,
    TEMPORARY_OPERAND,
    ATTRIBUTE,
    SHAPE,
    NUMBER,
    FIXED_NUMBER,
    START,
    DIFFERENTIATED_START,
    LINE,
    SCOPE_NAME,
    SAVED_AXIS,
    NO_GRADIENT,
    USERS_GRADIENT,
    OTHER_GRADIENT,
    EXTRA_OP,
    EXTRA_RESULT,
    ASSIGNMENT,
    READ,
    STOP,
    BAD_INDEX,
    BAD_START,
    BAD_SHAPE,
    CHANGES
} change;

enum {
    STAGES = 3
};

typedef struct model {
    rp_device *device;
    rp_tensor *data, *table, *w, *v, *row, *indices, *bad_indices, *target;
    rp_tensor *extra;
    uint32_t followed;  /* by the latest step: the length of its precedent, unless it departed */
    uint32_t shortcuts; /* those that it took before its end */
} model;

static model open_model(void) {
    rp_device *device = NULL;
    CHECK_OK(rp_device_open(
        "reference", &(rp_device_options){sizeof(rp_device_options), .separate = true}, &device));
    return (model){
        .device = device,
        .data = VECTOR(device, 1, -2, 3, 5, -7, 11, 13, 17),
        .table = VECTOR(device, 2, 3, -1, 4, 0.5, 6),
        .w = TENSOR(device, RP_F32, RP_SHAPE(2, 2), 0.5, -1, 0.25, 2),
        .v = TENSOR(device, RP_F32, RP_SHAPE(2, 2), 3, 1, -2, 0.75),
        .row = VECTOR(device, 1.5, -0.5),
        .indices = TENSOR(device, RP_I64, RP_SHAPE(2, 2), 1, 0, 0, 0),
        .bad_indices = TENSOR(device, RP_I64, RP_SHAPE(2, 2), 1, 0, 9, 0),
        .target = TENSOR(device, RP_F32, RP_SHAPE(2, 2), 0),
    };
}

static void close_model(model *m) {
    RELEASE(m->data, m->table, m->w, m->v, m->row, m->indices, m->bad_indices, m->target);
    rp_device_release(m->device);
}

static void doubling(const rp_backward *call, rp_tensor **out_gradients) {
    out_gradients[0] = rp_add(call->gradient, call->gradient);
}

static rp_tensor *square_from(rp_tensor *vector, rp_dim start, int64_t step) {
    return rp_reshape(rp_slice(vector, 0, RP_RANGE(start, 4), step), RP_SHAPE(2, 2));
}

/* Where it can, a change keeps the source lines, so that nothing else gives it away. */
static rp_tensor *stage(model *m, rp_capture *scope, rp_tensor *y, change c) {
    rp_capture_enter(scope, c == SCOPE_NAME ? "other" : "usual");
    rp_dim start = c == START ? 3 : c == BAD_START ? 5 : 1;
    rp_tensor *x = square_from(m->data, start, c == ATTRIBUTE ? 2 : 1);
    rp_tensor *bias = square_from(m->table, c == DIFFERENTIATED_START ? 2 : 0, 1);
    y = rp_mul(y, c == DEVICE_OPERAND ? m->v
                  : c == SHAPE        ? m->row
                  : c == BAD_SHAPE    ? m->data
                                      : m->w);
    y = (c == OP ? rp_add : rp_sub)(y, c == TEMPORARY_OPERAND ? bias : x);
    rp_tensor *number = c == FIXED_NUMBER ? (rp_ones)(scope, RP_F32, RP_SHAPE())
                                          : (rp_constant)(scope, RP_F32, c == NUMBER ? 0.5 : 0.125);
    y = rp_add(rp_mul(y, number), bias);
    y = (rp_gather)(y, 1, c == BAD_INDEX ? m->bad_indices : m->indices);
    y = rp_located(y, "gather", "loop.c", c == LINE ? 2 : 1);
    y = rp_mul(rp_softmax(y, c == SAVED_AXIS ? 0 : 1), x);
    if (c == EXTRA_OP) {
        y = rp_neg(y);
    } else if (c == EXTRA_RESULT) {
        m->extra = rp_keep(y);
    } else if (c == ASSIGNMENT) {
        rp_assign(m->target, y);
    } else if (c == READ) {
        CHECK_OK(try_reading(y));
    }
    rp_tensor *copy =
        c == USERS_GRADIENT ? (rp_custom_gradient)(x, &y, 1, doubling, NULL, 0) : (rp_detach)(x);
    y = rp_add(rp_add(y, copy), (c == NO_GRADIENT ? rp_detach : rp_abs)(bias));
    rp_capture_leave(scope);
    return y;
}

static void describe_status(FILE *text, rp_status status) {
    fprintf(text, "%s\n", status ? rp_status_message(status) : "");
    rp_status_free(status);
}

/* Releases the tensor. */
static void describe_tensor(FILE *text, rp_tensor *tensor) {
    rp_array array = {0};
    rp_status status = tensor ? rp_tensor_read(tensor, &array) : RP_OK;
    for (int64_t i = 0; tensor && !status && i < rp_array_count(&array); i++) {
        fprintf(text, "%a ", rp_array_get(&array, i));
    }
    describe_status(text, status);
    rp_array_release(&array);
    rp_tensor_release(tensor);
}

static void describe_graph(FILE *text, rp_device *device) {
    rp_graph *graph = NULL;
    char *listing = NULL;
    CHECK_OK(rp_stream_last_graph(device, &graph));
    CHECK_OK(rp_graph_to_text(graph, &listing));
    fputs(listing, text);
    free(listing);
    rp_graph_release(graph);
}

/* Gives the step's values and errors, and its graph with the labels. Free that. */
__attribute__((noinline)) static char *run_step(model *m, change c, int place) {
    m->extra = NULL;
    rp_capture *scope = rp_scope_begin(m->device);
    rp_tensor *y = m->v;
    for (int i = 0; i < STAGES && !(c == STOP && i == place); i++) {
        y = stage(m, scope, y, i == place ? c : NONE);
    }
    rp_tensor *loss = total(rp_square(y));
    rp_tensor *results[] = {m->w, m->table, m->v};
    results[place] = c == OTHER_GRADIENT ? m->data : results[place];
    rp_grads(loss, results, STAGES, results);
    for (int i = 0; i < STAGES; i++) {
        results[i] = rp_keep(results[i]);
    }
    loss = rp_keep(loss);
    m->followed = scope->precedent.length;
    m->shortcuts = scope->precedent.shortcuts_taken;
    rp_status status = rp_scope_end(scope);

    char *outcome = NULL;
    size_t size = 0;
    FILE *text = open_memstream(&outcome, &size);
    if (!status) {
        describe_graph(text, m->device);
    }
    describe_status(text, status);
    describe_tensor(text, loss);
    describe_tensor(text, m->extra);
    for (int i = 0; i < STAGES; i++) {
        describe_tensor(text, results[i]);
    }
    if (c == ASSIGNMENT) {
        describe_tensor(text, m->target);
        m->target = TENSOR(m->device, RP_F32, RP_SHAPE(2, 2), 0);
    }
    describe_status(text, rp_device_sync(m->device));
    fclose(text);
    return outcome;
}

static char *run_alone(change c, int place) {
    model m = open_model();
    char *outcome = run_step(&m, c, place);
    close_model(&m);
    return outcome;
}

static void check_step(model *m, change c, int place, char *const *alone) {
    char *outcome = run_step(m, c, place);
    cr_assert_str_eq(outcome, alone[c], "change %d at %d gives\n%s\nand alone\n%s", c, place,
                     outcome, alone[c]);
    free(outcome);
}

static void check_every_succession(int place) {
    char *alone[CHANGES];
    for (change c = NONE; c < CHANGES; c++) {
        alone[c] = run_alone(c, place);
        cr_assert(c == NONE || strcmp(alone[c], alone[NONE]) != 0, "change %d changes nothing", c);
    }
    model m = open_model();
    for (change first = NONE; first < CHANGES; first++) {
        for (change second = NONE; second < CHANGES; second++) {
            /* The first may depart, and the second lead. */
            for (int i = 0; i < 3; i++) {
                check_step(&m, first, place, alone);
            }
            cr_assert(first >= BAD_START || m.followed > 0, "change %d is not followed", first);
            check_step(&m, second, place, alone);
        }
    }
    close_model(&m);
    for (change c = NONE; c < CHANGES; c++) {
        free(alone[c]);
    }
}

Test(stream_precedent, a_step_may_differ_at_its_start) {
    check_every_succession(0);
}

Test(stream_precedent, a_step_may_differ_in_its_middle) {
    check_every_succession(1);
}

Test(stream_precedent, a_step_may_differ_at_its_end) {
    check_every_succession(2);
}

Test(stream_precedent, new_numbers_and_starts_keep_the_shortcuts) {
    model m = open_model();
    free(run_step(&m, NONE, 1));
    static const change steps[] = {NUMBER, START, NONE};
    for (size_t i = 0; i < RP_COUNT_OF(steps); i++) {
        free(run_step(&m, steps[i], 1));
        cr_assert_gt(m.followed, 0);
        cr_assert_eq(m.shortcuts, 1);
    }
    close_model(&m);
}

DEVICE_TEST(stream_precedent, a_start_that_leaves_its_tensor_is_a_mistake_with_its_line) {
    rp_tensor *x = VECTOR(device, 1, 2, 3, 4, 5);
    for (int start = 0; start < 5; start++) {
        rp_capture *scope = rp_scope_begin(device);
        char place[64];
        snprintf(place, sizeof place, "narrow at stream_precedent.c:%d", __LINE__ + 1);
        rp_tensor *sum = rp_keep(total(rp_narrow(x, 0, start, 2)));
        if (start < 4) {
            CHECK_OK(rp_scope_end(scope));
            CHECK_HOLDS(sum, 2 * start + 3);
        } else {
            CHECK_FAILS(rp_scope_end(scope), RP_INVALID_ARGUMENT, place, "6 is more than 5");
        }
        RELEASE(sum);
    }
    RELEASE(x);
}

static double outside_factor;

static void scale_from_outside(const rp_backward *call, rp_tensor **out_gradients) {
    out_gradients[0] = rp_mul_scalar(call->gradient, outside_factor);
}

DEVICE_TEST(stream_precedent, a_users_gradient_is_called_in_every_step) {
    rp_tensor *x = VECTOR(device, 1);
    for (int step = 0; step < 4; step++) {
        outside_factor = step;
        CHECK_COMPUTES(device,
                       rp_grad(rp_custom_gradient(x, &x, 1, scale_from_outside, NULL, 0), x), step);
    }
    RELEASE(x);
}

DEVICE_TEST(stream_precedent, a_second_gradient_may_differ_after_a_shortcut_to_the_first) {
    rp_tensor *xs[] = {VECTOR(device, 2), VECTOR(device, 3), VECTOR(device, 5)};
    for (int step = 0; step < 6; step++) {
        rp_capture *scope = rp_scope_begin(device);
        rp_tensor *loss = rp_square(rp_mul(rp_mul(xs[0], xs[1]), xs[2]));
        rp_tensor *first = rp_grad(loss, xs[0]);
        rp_tensor *second = rp_keep(rp_grad(step == 5 ? first : loss, xs[step == 2 ? 2 : 1]));
        first = rp_keep(first);
        CHECK_OK(rp_scope_end(scope));
        CHECK_HOLDS(first, 900);
        CHECK_HOLDS(second, step == 2 ? 360 : 600);
        RELEASE(first, second);
    }
    RELEASE(xs[0], xs[1], xs[2]);
}

static void times_saved(const rp_backward *call, rp_tensor **out_gradients) {
    out_gradients[0] = (rp_mul_scalar)(call->gradient, *(const double *)call->saved);
}

static void plus_saved(const rp_backward *call, rp_tensor **out_gradients) {
    out_gradients[0] = (rp_add_scalar)(call->gradient, *(const double *)call->saved);
}

/* Steps with equal nodes and no source lines. With x = 3, the usual one keeps d(5x)/dx. */
typedef struct twin {
    double expected;
    rp_backward_function function; /* NULL for a plain copy */
    double saved;
    bool is_users, to_square, of_square, keeps_square;
    const char *scope;
} twin;

__attribute__((noinline)) static void check_twin(rp_device *device, rp_tensor *x, const twin *t,
                                                 bool must_follow) {
    rp_capture *scope = rp_scope_begin(device);
    rp_capture_enter(scope, t->scope ? t->scope : "usual");
    rp_tensor *square = (rp_square)(x);
    rp_tensor *input = t->to_square ? square : x;
    rp_tensor *y = !t->function ? (rp_detach)(x)
                                : (t->is_users ? rp_custom_gradient : rp_pure_gradient)(
                                      x, &input, 1, t->function, &t->saved, sizeof t->saved);
    cr_assert(!must_follow || scope->precedent.length > 0);
    rp_tensor *gradient = (rp_grad)(t->of_square ? square : y, x);
    rp_tensor *kept = (rp_keep)(t->keeps_square ? square : gradient);
    CHECK_OK(rp_scope_end(scope));
    CHECK_HOLDS(kept, t->expected);
    RELEASE(kept);

    char *listing = NULL;
    size_t size = 0;
    FILE *text = open_memstream(&listing, &size);
    describe_graph(text, device);
    fclose(text);
    cr_assert(strstr(listing, t->scope ? t->scope : "usual"), "%s", listing);
    free(listing);
}

Test(stream_precedent, equal_nodes_may_mean_other_steps) {
    static const twin twins[] = {
        {5, times_saved, .saved = 5},
        {7, times_saved, .saved = 7},
        {6, plus_saved, .saved = 5},
        {0, .function = NULL},
        {5, times_saved, 5, .is_users = true},
        {30, times_saved, 5, .to_square = true},
        {6, times_saved, 5, .of_square = true},
        {9, times_saved, 5, .keeps_square = true},
        {5, times_saved, 5, .scope = "other"},
    };
    model m = open_model();
    rp_tensor *x = VECTOR(m.device, 3);
    for (const twin *first = twins; first < twins + RP_COUNT_OF(twins); first++) {
        for (const twin *second = twins; second < twins + RP_COUNT_OF(twins); second++) {
            for (int i = 0; i < 4; i++) {
                check_twin(m.device, x, i < 3 ? first : second, i >= 2);
            }
        }
    }
    RELEASE(x);
    close_model(&m);
}

DEVICE_TEST(stream_precedent, a_gradient_for_an_input_from_another_scope_holds_for_later_ones) {
    rp_tensor *xs[] = {VECTOR(device, 2), VECTOR(device, 3)};
    rp_capture *outer = rp_scope_begin(device);
    rp_tensor *computed = rp_square(xs[0]);
    for (int step = 0; step < 4; step++) {
        rp_capture *scope = rp_scope_begin(device);
        rp_tensor *loss = rp_mul(rp_add(computed, xs[0]), xs[1]);
        rp_grad(loss, computed);
        rp_tensor *gradient = rp_keep(rp_grad(loss, xs[step == 3]));
        CHECK_OK(rp_scope_end(scope));
        CHECK_HOLDS(gradient, step == 3 ? 6 : 3);
        RELEASE(gradient);
    }
    CHECK_OK(rp_scope_end(outer));
    RELEASE(xs[0], xs[1]);
}

DEVICE_TEST(stream_precedent, an_input_that_now_comes_from_another_scope_stops_the_gradient) {
    rp_tensor *x = VECTOR(device, 2);
    rp_tensor *plain = VECTOR(device, 3);
    rp_capture *outer = rp_scope_begin(device);
    rp_tensor *computed = rp_square(x);
    for (int step = 0; step < 4; step++) {
        rp_capture *scope = rp_scope_begin(device);
        rp_tensor *gradient = rp_keep(rp_grad(rp_mul(x, step < 3 ? plain : computed), x));
        if (step < 3) {
            CHECK_OK(rp_scope_end(scope));
            CHECK_HOLDS(gradient, 3);
        } else {
            CHECK_FAILS(rp_scope_end(scope), RP_INVALID_ARGUMENT, "no gradient crosses scopes");
        }
        RELEASE(gradient);
    }
    CHECK_OK(rp_scope_end(outer));
    RELEASE(x, plain);
}

DEVICE_TEST(stream_precedent, a_temporary_of_the_step_before_is_a_mistake) {
    rp_tensor *x = VECTOR(device, 1);
    rp_tensor *y = x;
    for (int step = 0; step < 2; step++) {
        rp_capture *scope = rp_scope_begin(device);
        y = rp_add(x, y);
        if (step == 0) {
            CHECK_OK(rp_scope_end(scope));
        } else {
            CHECK_FAILS(rp_scope_end(scope), RP_INVALID_ARGUMENT, "no capture");
        }
    }
    RELEASE(x);
}

DEVICE_TEST(stream_precedent, a_follower_draws_what_a_leader_would) {
    rp_array drawn[3] = {0};
    for (int step = 0; step < 3; step++) {
        CHECK_OK(rp_device_seed(device, 7));
        rp_capture *scope = rp_scope_begin(device);
        rp_tensor *first = rp_random_bits(scope, RP_SHAPE(1));
        rp_tensor *both = rp_keep(rp_bitwise_xor(first, rp_random_bits(scope, RP_SHAPE(1))));
        cr_assert_eq(scope->precedent.length > 0, step > 0);
        CHECK_OK(rp_scope_end(scope));
        CHECK_OK(rp_tensor_read(both, &drawn[step]));
        cr_assert_neq(rp_array_get(&drawn[step], 0), 0);
        cr_assert_eq(rp_array_get(&drawn[step], 0), rp_array_get(&drawn[0], 0));
        RELEASE(both);
    }
    for (int step = 0; step < 3; step++) {
        rp_array_release(&drawn[step]);
    }
}

Test(stream_precedent, scopes_that_take_turns_each_follow_their_own_in_flat_memory) {
    model m = open_model();
    size_t memory = 0;
    for (int step = 0; step < 300; step++) {
        rp_capture *scope = rp_scope_begin(m.device);
        rp_assign(m.row, rp_add_scalar(m.row, step));
        cr_assert_eq(scope->precedent.length > 0, step > 0);
        CHECK_OK(rp_scope_end(scope));
        scope = rp_scope_begin(m.device);
        rp_assign(m.target, rp_add(m.target, rp_grad(total(m.w), m.w)));
        cr_assert_eq(scope->precedent.length > 0, step > 0);
        memory = step <= 3 ? scope->arena.total : memory;
        cr_assert_eq(scope->arena.total, memory);
        CHECK_OK(rp_scope_end(scope));
    }
    CHECK_HOLDS(m.row, 44851.5, 44849.5);
    CHECK_HOLDS(m.target, 300, 300, 300, 300);
    close_model(&m);
}
