#include "base/dtype.h"
#include "tests/support/check.h"

#include <float.h>
#include <math.h>

TestSuite(convert, .timeout = 300);

Test(convert, f64_rounds_to_f32_and_keeps_what_is_not_finite) {
    double wide[] = {0.1, -0.0, 1 + 0x1p-24, 1e-60, FLT_MAX + 0x1p102, -INFINITY, NAN};
    const float expected[] = {0.1F, -0.0F, 1, 0, FLT_MAX, -INFINITY};
    rp_array narrow = {0};
    CHECK_OK(rp_array_convert(&(rp_array){RP_F64, RP_SHAPE(7), wide}, RP_F32, &narrow));
    cr_assert_eq(narrow.dtype, RP_F32);
    cr_assert_arr_eq(narrow.data, expected, sizeof expected);
    cr_assert(isnan(rp_array_get(&narrow, 6)));
    rp_array_release(&narrow);
}

Test(convert, an_element_that_does_not_fit_is_named_by_index_and_value) {
    double reals[] = {1, 2, 3, -1e39, 5, 1e40};
    uint64_t largest = UINT64_MAX;
    int8_t negative = -3;
    rp_array result = {0};
    CHECK_FAILS(rp_array_convert(&(rp_array){RP_F64, RP_SHAPE(2, 3), reals}, RP_F32, &result),
                RP_INVALID_ARGUMENT, "element [1, 0] is -1e+39, which f32 cannot hold");
    CHECK_FAILS(rp_array_convert(&(rp_array){RP_U64, RP_SHAPE(1), &largest}, RP_I64, &result),
                RP_INVALID_ARGUMENT, "[0] is 18446744073709551615, which i64");
    CHECK_FAILS(rp_array_convert(&(rp_array){RP_I8, RP_SHAPE(), &negative}, RP_U64, &result),
                RP_INVALID_ARGUMENT, "is -3, which u64");
    cr_assert_null(result.data);
}

static const struct {
    rp_dtype dtype;
    __int128 least, most;
} integers[] = {
    {RP_U8, 0, UINT8_MAX},          {RP_U16, 0, UINT16_MAX},        {RP_U32, 0, UINT32_MAX},
    {RP_U64, 0, UINT64_MAX},        {RP_I8, INT8_MIN, INT8_MAX},    {RP_I16, INT16_MIN, INT16_MAX},
    {RP_I32, INT32_MIN, INT32_MAX}, {RP_I64, INT64_MIN, INT64_MAX},
};

static bool holds(int row, __int128 value) {
    return value >= integers[row].least && value <= integers[row].most;
}

Test(convert, integers_convert_up_to_the_very_limits_of_every_pair_of_dtypes) {
    for (int pair = 0; pair < 64; pair++) {
        int from = pair / 8;
        int to = pair % 8;
        const __int128 values[] = {integers[to].least - 1, integers[to].least,
                                   integers[to].most,      integers[to].most + 1,
                                   integers[from].least,   integers[from].most};
        for (int i = 0; i < 6; i++) {
            __int128 value = values[i];
            const rp_array source = {integers[from].dtype, RP_SHAPE(), &value};
            rp_array result = {0};
            if (holds(from, value) && holds(to, value)) {
                CHECK_OK(rp_array_convert(&source, integers[to].dtype, &result));
                cr_assert_arr_eq(result.data, &value, rp_dtype_size(integers[to].dtype));
            } else if (holds(from, value)) {
                CHECK_FAILS(rp_array_convert(&source, integers[to].dtype, &result),
                            RP_INVALID_ARGUMENT, "cannot hold");
            }
            rp_array_release(&result);
        }
    }
}

Test(convert, every_other_pair_is_refused_by_name) {
    const rp_dtype pairs[][2] = {{RP_F32, RP_F64}, {RP_F16, RP_F32}, {RP_F64, RP_BF16},
                                 {RP_I32, RP_F32}, {RP_F64, RP_I64}, {RP_BOOL, RP_U8},
                                 {RP_U8, RP_BOOL}, {RP_I64, 99}};
    uint64_t zero = 0;
    rp_array result = {0};
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++) {
        CHECK_FAILS(
            rp_array_convert(&(rp_array){pairs[i][0], RP_SHAPE(), &zero}, pairs[i][1], &result),
            RP_INVALID_ARGUMENT, rp_dtype_name(pairs[i][0]), "is not converted to",
            rp_dtype_name(pairs[i][1]));
    }
}

Test(convert, only_an_empty_array_may_lack_data) {
    rp_array result = {0};
    CHECK_FAILS(rp_array_convert(&(rp_array){RP_I32, RP_SHAPE(1), NULL}, RP_U8, &result),
                RP_INVALID_ARGUMENT, "NULL");
    CHECK_OK(rp_array_convert(&(rp_array){RP_I32, RP_SHAPE(3, 0), NULL}, RP_U8, &result));
    cr_assert_eq(result.shape.extents[0], 3);
    rp_array_release(&result);
}
