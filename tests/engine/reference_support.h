/* Running small graphs on the reference back end. Arrays made here last as long as the test. */
#ifndef RP_TESTS_ENGINE_REFERENCE_SUPPORT_H
#define RP_TESTS_ENGINE_REFERENCE_SUPPORT_H

#include "engine/backend.h"
#include "tests/support/builder.h"
#include "tests/support/check.h"

#include <math.h>

#define REALS(...) sizeof((double[]){__VA_ARGS__}) / sizeof(double), ((double[]){__VA_ARGS__})

#define ARRAY(dtype, shape, ...) reference_array(dtype, shape, REALS(__VA_ARGS__))
#define ROW(dtype, ...) reference_row(dtype, REALS(__VA_ARGS__))
/* A row of elements given by their bits. */
#define BITS(dtype, ...) reference_bits(dtype, LIST(__VA_ARGS__))

/* The values repeat until the array is full. */
rp_array reference_array(rp_dtype dtype, rp_shape shape, size_t count, const double *values);
rp_array reference_row(rp_dtype dtype, size_t count, const double *values);
rp_array reference_bits(rp_dtype dtype, integer_list bits);

#define REFERENCE_SLOTS 8

/* The caller fills the bindings; a run fills the outputs and the faults. */
typedef struct reference_run {
    rp_array inputs[REFERENCE_SLOTS];
    rp_array state[REFERENCE_SLOTS];
    uint64_t scalars[REFERENCE_SLOTS];
    int64_t dims[REFERENCE_SLOTS];
    int64_t starts[REFERENCE_SLOTS];
    rp_random_state random;

    rp_array outputs[REFERENCE_SLOTS];
    rp_fault faults[REFERENCE_SLOTS];
    int fault_count;
} reference_run;

/* Ends `ir` and runs it once. */
RP_MUST_USE rp_status reference_run_ir(rp_ir *ir, reference_run *run);

/* Runs one op on the arrays that follow; its results are the outputs. */
#define RUN_OP(op, attributes, ...)                                                                \
    reference_run_op(op, attributes, (reference_run){.inputs = {__VA_ARGS__}})
reference_run reference_run_op(rp_op op, integer_list attributes, reference_run run);

/* The first result of an op that must not fault. */
#define APPLY(op, attributes, ...) reference_sound_result(RUN_OP(op, attributes, __VA_ARGS__))
rp_array reference_sound_result(reference_run run);

/* Dtype, shape and values agree. With no tolerance, so do the signs of zeros. */
#define CHECK_ARRAY(actual, expected) reference_check(actual, expected, 0, __FILE__, __LINE__)
#define CHECK_NEAR(actual, expected, tolerance)                                                    \
    reference_check(actual, expected, tolerance, __FILE__, __LINE__)
void reference_check(rp_array actual, rp_array expected, double tolerance, const char *file,
                     int line);

#endif
