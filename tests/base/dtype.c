#include "base/dtype.h"
#include "base/arithmetic.h"
#include "tests/support/check.h"

#include <math.h>

TestSuite(dtype, .timeout = 300);

typedef struct half_format {
    rp_dtype dtype;
    int fraction_bits;
    int bias;
    unsigned infinity;
} half_format;

static const half_format halves[] = {{RP_F16, 10, 15, 0x7c00}, {RP_BF16, 7, 127, 0x7f80}};

/* IEEE 754's formula. The bits of infinity give the power of two after the last finite value. */
static double magnitude_of(half_format format, unsigned bits) {
    int exponent = (int)(bits >> format.fraction_bits);
    double fraction = ldexp(bits & ((1U << format.fraction_bits) - 1), -format.fraction_bits);
    return exponent ? ldexp(1 + fraction, exponent - format.bias)
                    : ldexp(fraction, 1 - format.bias);
}

static bool converts_exactly(half_format format, unsigned bits) {
    unsigned magnitude = bits & 0x7fff;
    double value = rp_bits_to_double(format.dtype, bits);
    uint64_t back = rp_bits_from_double(format.dtype, value);
    if (magnitude > format.infinity) {
        return isnan(value) && (back & 0x7fff) > format.infinity;
    }
    double expected = magnitude == format.infinity ? INFINITY : magnitude_of(format, magnitude);
    return fabs(value) == expected && !signbit(value) == (bits < 0x8000) && back == bits;
}

Test(dtype, every_half_converts_exactly_both_ways) {
    for (size_t i = 0; i < RP_COUNT_OF(halves); i++) {
        for (unsigned bits = 0; bits <= 0xffff; bits++) {
            cr_assert(converts_exactly(halves[i], bits), "%s %#x", rp_dtype_name(halves[i].dtype),
                      bits);
        }
    }
}

static bool rounds_to(rp_dtype dtype, float value, unsigned bits) {
    return rp_bits_from_double(dtype, value) == bits &&
           rp_bits_from_double(dtype, -value) == (bits | 0x8000);
}

Test(dtype, between_any_two_halves_rounding_is_to_nearest_even) {
    for (size_t i = 0; i < RP_COUNT_OF(halves); i++) {
        half_format format = halves[i];
        for (unsigned low = 0; low < format.infinity; low++) {
            float middle = (float)((magnitude_of(format, low) + magnitude_of(format, low + 1)) / 2);
            cr_assert(rounds_to(format.dtype, nextafterf(middle, 0), low) &&
                          rounds_to(format.dtype, middle, low + (low & 1)) &&
                          rounds_to(format.dtype, nextafterf(middle, INFINITY), low + 1),
                      "%s %#x", rp_dtype_name(format.dtype), low);
        }
    }
}

Test(dtype, floats_truncate_and_saturate_into_integers) {
    static const struct {
        rp_dtype dtype;
        double value;
        uint64_t bits;
    } cases[] = {
        {RP_U8, 255.9, 255},
        {RP_U8, 256, 255},
        {RP_U8, -1, 0},
        {RP_I8, -1.9, 0xff},
        {RP_I8, -129, 0x80},
        {RP_I16, INFINITY, 0x7fff},
        {RP_I32, NAN, 0},
        {RP_U32, 0x1p32, UINT32_MAX},
        {RP_I64, 0x1p63, INT64_MAX},
        {RP_I64, -INFINITY, UINT64_C(1) << 63},
        {RP_U64, 0x1p63, UINT64_C(1) << 63},
        {RP_U64, 0x1p64, UINT64_MAX},
        {RP_BOOL, NAN, 1},
        {RP_BOOL, -0.0, 0},
    };
    for (size_t i = 0; i < RP_COUNT_OF(cases); i++) {
        cr_assert_eq(rp_bits_from_double(cases[i].dtype, cases[i].value), cases[i].bits, "%zu", i);
    }
}

Test(dtype, integers_wrap_and_extend_by_their_sign) {
    cr_assert_eq(rp_bits_wrap(RP_I16, (uint64_t)-2), 0xfffe);
    cr_assert_eq(rp_bits_to_integer(RP_I16, 0xfffe), -2);
    cr_assert_eq(rp_bits_to_integer(RP_U16, 0xfffe), 65534);
    cr_assert_eq(rp_bits_to_double(RP_U64, UINT64_MAX), 0x1p64);
    cr_assert_eq(rp_bits_load(RP_BOOL, "\0\7", 1), 1);
}

Test(dtype, an_array_starts_at_zero_and_sets_one_element) {
    for (rp_dtype dtype = RP_U8; dtype < RP_DTYPE_END; dtype++) {
        rp_array array;
        CHECK_OK(rp_array_create(dtype, RP_SHAPE(2, 3), &array));
        rp_array_set(&array, 4, 100);
        for (int i = 0; i < 6; i++) {
            cr_assert_eq(rp_array_get(&array, i), i == 4 ? 100 : 0);
        }
        rp_array_release(&array);
        cr_assert_null(array.data);
    }
}

Test(dtype, array_sizes_are_checked) {
    size_t bytes = 0;
    CHECK_OK(rp_array_measure(RP_F64, RP_SHAPE(), &bytes));
    cr_assert_eq(bytes, 8);
    CHECK_OK(rp_array_measure(RP_F16, RP_SHAPE(1 << 20, 1 << 20), &bytes));
    cr_assert_eq(bytes, (size_t)1 << 41);
    CHECK_OK(rp_array_measure(RP_F32, RP_SHAPE(3, 0), &bytes));
    cr_assert_eq(bytes, 0);
    CHECK_FAILS(rp_array_measure(RP_DTYPE_END, RP_SHAPE(), &bytes), RP_INVALID_ARGUMENT, "dtype");
    CHECK_FAILS(rp_array_measure(RP_U8, RP_SHAPE(2, -1), &bytes), RP_INVALID_ARGUMENT, "u8[2, -1]");
    CHECK_FAILS(rp_array_measure(RP_U8, RP_SHAPE(1, 1, 1, 1, 1, 1, 1, 1, 1), &bytes),
                RP_INVALID_ARGUMENT, "rank 9");
    CHECK_FAILS(rp_array_measure(RP_U8, RP_SHAPE(0, INT64_MAX, 2), &bytes), RP_LIMIT_EXCEEDED,
                "2^48");
}
