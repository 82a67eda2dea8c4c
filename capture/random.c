/* Distributions, made from random bits. */
#include "reprise/random.h"

#include "capture/compose.h"

#include <math.h>

rp_tensor *rp_random_bits(rp_capture *capture, rp_shape shape) {
    RP_CHECK(shape, capture, shape, 0);
    rp_attributes attributes = rp_with_shape(RP_ATTRIBUTES(rp_next_draw(capture)), shape);
    return rp_record_source(capture, RP_OP_RANDOM, attributes.items, attributes.count);
}

static rp_tensor *random_u64(rp_capture *capture, rp_shape shape) {
    rp_tensor *high = rp_cast(rp_random_bits(capture, shape), RP_U64);
    rp_tensor *low = rp_cast(rp_random_bits(capture, shape), RP_U64);
    return rp_bitwise_or(rp_bitwise_left_shift(high, rp_literal_like(high, 32)), low);
}

static rp_tensor *check_float(const char *function, rp_capture *capture, rp_dtype dtype) {
    RP_RETURN_FAILED(rp_check_capture(function, capture));
    return rp_dtype_is_float(dtype)
               ? NULL
               : rp_mistake(capture, function, "gives floats, not %s", rp_dtype_name(dtype));
}

/* Takes only as many bits as the dtype holds, so that nothing rounds up to 1. */
rp_tensor *rp_rand(rp_capture *capture, rp_dtype dtype, rp_shape shape) {
    static const int precisions[] = {[RP_F16] = 11, [RP_BF16] = 8, [RP_F32] = 24, [RP_F64] = 53};
    RP_RETURN_FAILED(check_float(__func__, capture, dtype));
    int precision = precisions[dtype];
    int width = precision > 32 ? 64 : 32;
    rp_tensor *bits = width == 64 ? random_u64(capture, shape) : rp_random_bits(capture, shape);
    bits = rp_bitwise_right_shift(bits, rp_literal_like(bits, width - precision));
    return rp_cast(rp_times(rp_cast(bits, rp_wide_dtype(dtype)), ldexp(1, -precision)), dtype);
}

/* The Box-Muller transform. */
rp_tensor *rp_randn(rp_capture *capture, rp_dtype dtype, rp_shape shape) {
    RP_RETURN_FAILED(check_float(__func__, capture, dtype));
    rp_tensor *above_zero = rp_one_minus(rp_rand(capture, rp_wide_dtype(dtype), shape));
    rp_tensor *radius = rp_sqrt(rp_times(rp_log(above_zero), -2));
    rp_tensor *angle = rp_times(rp_rand(capture, rp_wide_dtype(dtype), shape), 2 * M_PI);
    return rp_cast(rp_mul(radius, rp_cos(angle)), dtype);
}

static bool holds_integer(rp_dtype dtype, int64_t value) {
    return dtype == RP_I64 || rp_dtype_holds(dtype, (double)value);
}

/* 64 bits, so that the remainder's bias is below count / 2^64. */
rp_tensor *rp_randint(rp_capture *capture, rp_dtype dtype, rp_shape shape, int64_t low,
                      int64_t high) {
    RP_CHECK(capture, capture);
    RP_EXPECT(capture, low < high, "no integer lies in [%lld, %lld)", (long long)low,
              (long long)high);
    RP_EXPECT(capture,
              rp_dtype_in(dtype, RP_CLASS_BITS) && holds_integer(dtype, low) &&
                  holds_integer(dtype, high - 1),
              "%s is not an integer dtype that holds [%lld, %lld)", rp_dtype_name(dtype),
              (long long)low, (long long)high);
    rp_tensor *bits = random_u64(capture, shape);
    int64_t count = (int64_t)((uint64_t)high - (uint64_t)low);
    rp_tensor *offset = rp_fmod(bits, rp_constant_integer(capture, RP_U64, count));
    return rp_cast(rp_add(offset, rp_constant_integer(capture, RP_U64, low)), dtype);
}

rp_tensor *rp_bernoulli(rp_tensor *probabilities) {
    RP_FLOATS(probabilities);
    rp_tensor *wide = rp_widen(probabilities);
    rp_tensor *uniform = rp_rand(rp_capture_of(wide), wide->dtype, wide->shape);
    return rp_cast(rp_lt(uniform, wide), probabilities->dtype);
}

rp_tensor *rp_dropout(rp_tensor *x, double p) {
    RP_FLOATS(x);
    RP_EXPECT(rp_capture_of(x), p >= 0 && p <= 1, "the probability is %g, and must lie in [0, 1]",
              p);
    if (p == 0) {
        return rp_present(x);
    }
    rp_tensor *wide = rp_widen(x);
    rp_tensor *bits = rp_random_bits(rp_capture_of(x), x->shape);
    rp_tensor *dropped = rp_le(bits, rp_constant_like(bits, ceil(p * 0x1p32) - 1));
    rp_tensor *factor = rp_zero_where(dropped, rp_constant_like(wide, p < 1 ? 1 / (1 - p) : 0));
    return rp_cast(rp_mul(wide, factor), x->dtype);
}
