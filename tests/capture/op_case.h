/* One op on one example, checked in every way that applies.
 *
 *     OP_CASE(shape_ops, flip, rp_flip(a, RP_AXES(0)), F32(RP_SHAPE(2), 2, 1),
 *             {F32(RP_SHAPE(N(2)), 1, 2)});
 *
 * gives the expression, its expected result, and its inputs a, b, c and d. The expression may also
 * use `capture`, and `n`, which is the extent marked N(). Expected numbers come from PyTorch.
 *
 * On the reference, the result is checked in the example's dtypes and with f32 replaced by each
 * other float; the first and second derivatives against finite differences; and a graph in which n
 * is a dim against graphs in which it is a number; and a stream, cut in several ways, against
 * those. On the compiled device, the result and the gradients are compared with the reference at
 * enough sizes to reach a generic plan. */
#ifndef RP_TESTS_CAPTURE_OP_CASE_H
#define RP_TESTS_CAPTURE_OP_CASE_H

#include "reprise/reprise.h"
#include "tests/support/devices.h"

#include <math.h>

enum {
    MAX_INPUTS = 4,
};

typedef struct example {
    rp_dtype dtype;
    rp_shape shape;
    number_list numbers; /* repeated to fill a larger shape */
} example;

#define N(extent) (-(extent))
#define OF(dtype, shape, ...) ((example){dtype, shape, NUMBERS(__VA_ARGS__)})
#define F32(shape, ...) OF(RP_F32, shape, __VA_ARGS__)
#define I64(shape, ...) OF(RP_I64, shape, __VA_ARGS__)
/* f32, with element i of input k at (2 ((37 i + 11 k) mod 101) - 101) / 64. */
#define VARIED(...) OF(RP_F32, RP_SHAPE(__VA_ARGS__), )

typedef struct op_arguments {
    rp_capture *capture;
    rp_dim n;
    rp_tensor *inputs[MAX_INPUTS];
} op_arguments;

typedef struct op_case {
    rp_tensor *(*record)(op_arguments in);
    example expected;
    example inputs[MAX_INPUTS];
    bool rough; /* the example lies on a kink, a jump or a pole, or depends on f32's rounding */
    bool first_order; /* asking for a second derivative is an error */
} op_case;

void check_on_reference(const op_case *tested);
void check_on_compiled(const op_case *tested);

/* The gradient of the sum of `y`. */
rp_tensor *slope(rp_tensor *y, rp_tensor *x);

#define OP_CASE(suite, name, expression, expected, ...)                                            \
    static rp_tensor *record_##name(op_arguments in) {                                             \
        __attribute__((unused)) rp_capture *capture = in.capture;                                  \
        __attribute__((unused)) rp_dim n = in.n;                                                   \
        __attribute__((unused)) rp_tensor *a = in.inputs[0], *b = in.inputs[1], *c = in.inputs[2], \
                                          *d = in.inputs[3];                                       \
        return expression;                                                                         \
    }                                                                                              \
    Test(suite, name##_on_reference) {                                                             \
        check_on_reference(&(op_case){record_##name, expected, .inputs = __VA_ARGS__});            \
    }                                                                                              \
    Test(suite, name##_on_compiled) {                                                              \
        check_on_compiled(&(op_case){record_##name, expected, .inputs = __VA_ARGS__});             \
    }                                                                                              \
    _Static_assert(1, "")

#endif
