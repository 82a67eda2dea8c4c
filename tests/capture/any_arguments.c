/* Every op with arguments drawn at random, most of them wrong. Whatever is recorded must be a graph
 * that the verifier accepts, and must have a gradient. */
#include "base/arithmetic.h"
#include "tests/capture/steps.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

TestSuite(any_arguments, .timeout = 300);

static rp_capture *capture;
static rp_dim dims[2];
static rp_tensor *tensors[8];
static int declared;
static bool unusual; /* an argument is a dim or an extreme number */
static unsigned short seed[3] = {1, 2, 3};
static rp_shape usual_shape; /* operands often share it, so that more calls get past the checks */

static int below(size_t count) {
    return (int)((size_t)nrand48(seed) % count);
}

#define ONE_OF(type, ...)                                                                          \
    ((type[]){__VA_ARGS__}[below(sizeof((type[]){__VA_ARGS__}) / sizeof(type))])

static int64_t integer(void) {
    if (below(12)) {
        return ONE_OF(int64_t, 0, 1, 1, 2, 2, 3);
    }
    unusual = true;
    return ONE_OF(int64_t, -1, -3, INT32_MAX, 1LL << 48, INT64_MAX, INT64_MIN);
}

static rp_dim dim(void) {
    if (below(4)) {
        return integer();
    }
    unusual = true;
    return dims[below(2)];
}

static int axis(void) {
    return below(12) ? below(5) - 2 : ONE_OF(int, 7, 8, -9, INT_MAX, INT_MIN);
}

static double number(void) {
    return below(8) ? ONE_OF(double, 0, 0.5, 1) : ONE_OF(double, -1, 1e300, NAN, INFINITY);
}

static rp_dtype dtype(void) {
    return below(4) ? RP_F32 : (rp_dtype)ONE_OF(int, RP_I64, RP_U8, RP_BOOL, RP_F16, 0, 99);
}

static rp_shape shape(void) {
    rp_shape result = {.rank = below(8) ? below(5) : ONE_OF(int, 5, 7, 8, 8, 9, -1)};
    for (int i = 0; i < result.rank && i < RP_MAX_RANK; i++) {
        result.extents[i] = below(3) ? 1 + below(2) : dim();
    }
    return result;
}

static rp_axes axes(void) {
    return below(8) ? RP_AXES(axis()) : rp_axes_of(below(12) - 2, (int[9]){1, 0, 2, 3, 4, 5, 6, 7});
}

static rp_tensor *tensor_of(rp_dtype type) {
    char name[16];
    snprintf(name, sizeof name, "t%d", declared);
    rp_shape extents = below(3) ? usual_shape : shape();
    return tensors[declared++] = below(30) ? rp_capture_state(capture, name, type, extents) : NULL;
}

#define T tensor_of(dtype())
#define MAYBE (below(2) ? T : NULL)
#define INDICES tensor_of(RP_I64)
#define PAIR ((rp_tensor *[]){T, T})
#define ROOM ((rp_tensor *[2]){0})
#define RANGE RP_RANGE(dim(), dim())
#define COMBINE ((rp_combine)below(6))
#define REDUCTION ((rp_loss_reduction)below(4))
#define CONV                                                                                       \
    (&(rp_conv_options){sizeof(rp_conv_options),                                                   \
                        {integer()},                                                               \
                        {integer()},                                                               \
                        {integer()},                                                               \
                        integer(),                                                                 \
                        {below(3) ? 0 : integer()}})
#define POOL                                                                                       \
    (&(rp_pool_options){sizeof(rp_pool_options),                                                   \
                        {integer()},                                                               \
                        {below(2) ? 0 : integer()},                                                \
                        {integer()},                                                               \
                        below(2),                                                                  \
                        below(2)})

/* clang-format off */
#define CALLS(X)                                                                                   \
    X(constant_integer, capture, dtype(), integer()) X(full, capture, dtype(), shape(), number())  \
    X(dim_value, capture, dtype(), dim()) X(arange, capture, dtype(), dim(), dim(), integer())     \
    X(cast, T, dtype()) X(sign, T) X(round, T) X(rsqrt, T) X(isinf, T) X(isfinite, T) X(pow, T, T) \
    X(clamp, T, MAYBE, MAYBE) X(clamp_scalar, T, number(), number()) X(pow_scalar, T, number())    \
    X(floor_divide, T, T) X(remainder, T, T) X(trunc_divide, T, T) X(logical_or, T, T)             \
    X(where, tensor_of(RP_BOOL), T, T) X(masked_fill, T, tensor_of(RP_BOOL), number())             \
    X(reshape, T, shape()) X(flatten, T, axis(), axis()) X(squeeze, T, axis())                     \
    X(unsqueeze, T, axis()) X(permute, T, axes()) X(transpose, T, axis(), axis())                  \
    X(expand, T, shape()) X(flip, T, axes()) X(repeat, T, shape())                                 \
    X(unfold, T, axis(), dim(), integer()) X(slice, T, axis(), RANGE, integer())                   \
    X(slice_assign, T, axis(), RANGE, integer(), T) X(select, T, axis(), dim())                    \
    X(pad, T, axis(), dim(), dim(), number()) X(concat, PAIR, below(3), axis())                    \
    X(stack, PAIR, below(3), axis()) X(chunk, T, axis(), below(3), ROOM) X(tril, T, dim())         \
    X(split, T, axis(), ((rp_dim[]){dim(), dim()}), below(3), ROOM)                                \
    X(gather, T, axis(), INDICES) X(scatter_reduce, T, axis(), INDICES, T, COMBINE)                \
    X(index_select, T, axis(), INDICES) X(index_reduce, T, axis(), INDICES, T, COMBINE)            \
    X(gather_nd, T, INDICES) X(scatter_nd, T, INDICES, T, COMBINE) X(embedding, INDICES, T)        \
    X(one_hot, INDICES, dim(), dtype()) X(sort, T, axis(), true, ROOM)                             \
    X(topk, T, dim(), axis(), true, NULL) X(prod, T, axes(), false) X(mean, T, axes(), false)      \
    X(std, T, axes(), number(), false) X(logsumexp, T, axes(), true) X(amax, T, axes(), false)     \
    X(argmin, T, axes(), false) X(any, T, axes(), false) X(cumprod, T, axis())                     \
    X(cummax, T, axis()) X(matmul, T, T) X(linear, T, T, MAYBE) X(relu, T) X(gelu, T)              \
    X(rand, capture, dtype(), shape()) X(randn, capture, dtype(), shape()) X(bernoulli, T)         \
    X(randint, capture, RP_I64, shape(), integer(), integer()) X(dropout, T, number())             \
    X(softmax, T, axis()) X(log_softmax, T, axis()) X(layer_norm, T, MAYBE, MAYBE, number())       \
    X(group_norm, T, integer(), MAYBE, MAYBE, number()) X(attention, T, T, T, MAYBE, true)         \
    X(batch_norm, T, MAYBE, MAYBE, MAYBE, MAYBE, below(2), number(), number())                     \
    X(conv, T, T, MAYBE, CONV) X(conv2d, T, T, MAYBE, integer(), integer())                        \
    X(conv_transpose, T, T, MAYBE, CONV) X(max_pool, T, shape(), POOL)                             \
    X(avg_pool, T, shape(), POOL) X(adaptive_max_pool, T, shape())                                 \
    X(adaptive_avg_pool, T, shape()) X(resize_nearest, T, shape())                                 \
    X(resize_linear, T, shape(), below(2)) X(mse_loss, T, T)                                       \
    X(cross_entropy_with, T, INDICES, integer(), number(), REDUCTION)                              \
    X(binary_cross_entropy, T, T, REDUCTION) X(cross_entropy_backward, T, T, INDICES)              \
    X(max_pool_backward, T, INDICES, shape()) X(layer_norm_backward, T, T, T, axes())              \
    X(sgd_apply, PAIR, PAIR, below(3), T, NULL) X(adamw, T, PAIR, below(3), T, NULL)               \
    X(clip_grad_norm, PAIR, below(3), number()) X(backpropagate, T, T, PAIR, below(3), ROOM)
/* clang-format on */

#define DEFINE_CALL(name, ...)                                                                     \
    static rp_tensor *call_##name(void) {                                                          \
        return rp_##name(__VA_ARGS__);                                                             \
    }
CALLS(DEFINE_CALL)

/* Whether the op took its arguments. */
static bool try_once(rp_tensor *(*call)(void)) {
    capture = rp_capture_begin();
    dims[0] = rp_capture_dim(capture, "m");
    dims[1] = rp_capture_dim(capture, "n");
    unusual = false;
    usual_shape = shape();
    declared = 0;
    rp_tensor *y = call();
    rp_dtype type = rp_tensor_dtype(y);
    rp_capture_output(capture, "y", y);
    if (rp_dtype_is_float(type)) {
        rp_tensor *loss = total(y);
        for (int i = 0; i < declared; i++) {
            if (rp_dtype_is_float(rp_tensor_dtype(tensors[i]))) {
                rp_grad(loss, tensors[i]);
            }
        }
    }
    rp_graph *graph = NULL;
    rp_status status = rp_capture_end(capture, &graph);
    rp_code code = rp_status_code(status);
    /* A gradient may be the first to exceed a limit, or to see that no binding satisfies the op. */
    bool may_be_refused = !type || unusual;
    bool expected = code == RP_CODE_OK ? type != 0
                                       : code == RP_LIMIT_EXCEEDED ||
                                             (code == RP_INVALID_ARGUMENT && may_be_refused);
    if (!expected) {
        cr_assert_fail("%s", rp_status_message(status));
    }
    rp_status_free(status);
    rp_graph_release(graph);
    return type != 0;
}

#define LIST_CALL(name, ...) {#name, call_##name},

Test(any_arguments, an_op_gives_a_graph_or_one_error) {
    static const struct {
        const char *name;
        rp_tensor *(*call)(void);
    } ops[] = {CALLS(LIST_CALL)};
    for (size_t i = 0; i < RP_COUNT_OF(ops); i++) {
        int accepted = 0;
        for (int round = 0; round < 1500; round++) {
            accepted += try_once(ops[i].call);
        }
        cr_assert(accepted > 0, "%s never got past its checks", ops[i].name);
    }
}
