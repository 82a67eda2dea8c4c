#include "base/dtype.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct dtype_row {
    const char *name;
    uint8_t size;
    uint8_t dtype_class;
} dtype_row;

static const dtype_row rows[RP_DTYPE_END] = {
    [0] = {"unknown", 0, 0},
    [RP_BOOL] = {"bool", 1, RP_CLASS_BOOL},
    [RP_U8] = {"u8", 1, RP_CLASS_UNSIGNED},
    [RP_U16] = {"u16", 2, RP_CLASS_UNSIGNED},
    [RP_U32] = {"u32", 4, RP_CLASS_UNSIGNED},
    [RP_U64] = {"u64", 8, RP_CLASS_UNSIGNED},
    [RP_I8] = {"i8", 1, RP_CLASS_SIGNED},
    [RP_I16] = {"i16", 2, RP_CLASS_SIGNED},
    [RP_I32] = {"i32", 4, RP_CLASS_SIGNED},
    [RP_I64] = {"i64", 8, RP_CLASS_SIGNED},
    [RP_F16] = {"f16", 2, RP_CLASS_FLOAT},
    [RP_BF16] = {"bf16", 2, RP_CLASS_FLOAT},
    [RP_F32] = {"f32", 4, RP_CLASS_FLOAT},
    [RP_F64] = {"f64", 8, RP_CLASS_FLOAT},
};

static const dtype_row *row_of(int64_t dtype) {
    return &rows[dtype > 0 && dtype < RP_DTYPE_END ? dtype : 0];
}

const char *rp_dtype_name(rp_dtype dtype) {
    return row_of(dtype)->name;
}

size_t rp_dtype_size(rp_dtype dtype) {
    return row_of(dtype)->size;
}

bool rp_dtype_in(int64_t dtype, unsigned classes) {
    return (row_of(dtype)->dtype_class & classes) != 0;
}

bool rp_dtype_is_float(rp_dtype dtype) {
    return rp_dtype_in(dtype, RP_CLASS_FLOAT);
}

typedef union f32_view {
    float value;
    uint32_t bits;
} f32_view;

typedef union f64_view {
    double value;
    uint64_t bits;
} f64_view;

static uint16_t f16_from_float(float value) {
    uint16_t sign = signbit(value) ? 0x8000 : 0;
    float magnitude = fabsf(value);
    if (isnan(value)) {
        return sign | 0x7e00;
    }
    if (magnitude >= 65520.0F) {
        return sign | 0x7c00;
    }
    /* A significand that rounds up to 2048 carries into the exponent, as it should. */
    int exponent = magnitude < 0x1p-14F ? -14 : ilogbf(magnitude);
    int significand = (int)rintf(ldexpf(magnitude, 10 - exponent));
    return (uint16_t)(sign | (((exponent + 14) << 10) + significand));
}

static float f16_to_float(uint16_t bits) {
    int exponent = (bits >> 10) & 31;
    int fraction = bits & 1023;
    float magnitude = exponent == 31  ? (fraction ? NAN : INFINITY)
                      : exponent == 0 ? ldexpf((float)fraction, -24)
                                      : ldexpf((float)(fraction + 1024), exponent - 25);
    return bits & 0x8000 ? -magnitude : magnitude;
}

static uint16_t bf16_from_float(float value) {
    uint32_t bits = (f32_view){value}.bits;
    return (uint16_t)((isnan(value) ? bits | 0x400000 : bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

uint64_t rp_bits_wrap(rp_dtype dtype, uint64_t value) {
    size_t size = rp_dtype_size(dtype);
    if (dtype == RP_BOOL) {
        return value != 0;
    }
    return size == 8 ? value : value & ((UINT64_C(1) << (8 * size)) - 1);
}

uint64_t rp_bits_highest(rp_dtype dtype) {
    if (rp_dtype_is_float(dtype)) {
        return rp_bits_from_double(dtype, INFINITY);
    }
    return rp_bits_wrap(dtype, UINT64_MAX) >> rp_dtype_in(dtype, RP_CLASS_SIGNED);
}

uint64_t rp_bits_lowest(rp_dtype dtype) {
    if (rp_dtype_is_float(dtype)) {
        return rp_bits_from_double(dtype, -INFINITY);
    }
    return rp_dtype_in(dtype, RP_CLASS_SIGNED) ? rp_bits_highest(dtype) + 1 : 0;
}

int64_t rp_bits_to_integer(rp_dtype dtype, uint64_t bits) {
    uint64_t sign = rp_bits_lowest(dtype);
    return (int64_t)((rp_bits_wrap(dtype, bits) ^ sign) - sign);
}

static uint64_t saturate(rp_dtype dtype, double value) {
    if (isnan(value)) {
        return 0;
    }
    if (value <= rp_bits_to_double(dtype, rp_bits_lowest(dtype))) {
        return rp_bits_lowest(dtype);
    }
    if (value >= rp_bits_to_double(dtype, rp_bits_highest(dtype))) {
        return rp_bits_highest(dtype);
    }
    return rp_bits_wrap(dtype, value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value);
}

uint64_t rp_bits_from_double(rp_dtype dtype, double value) {
    switch (dtype) {
    case RP_BOOL:
        return value != 0;
    case RP_F16:
        return f16_from_float((float)value);
    case RP_BF16:
        return bf16_from_float((float)value);
    case RP_F32:
        return (f32_view){(float)value}.bits;
    case RP_F64:
        return (f64_view){value}.bits;
    default:
        return saturate(dtype, value);
    }
}

double rp_bits_to_double(rp_dtype dtype, uint64_t bits) {
    switch (dtype) {
    case RP_F16:
        return f16_to_float((uint16_t)bits);
    case RP_BF16:
        return (f32_view){.bits = (uint32_t)bits << 16}.value;
    case RP_F32:
        return (f32_view){.bits = (uint32_t)bits}.value;
    case RP_F64:
        return (f64_view){.bits = bits}.value;
    case RP_U64:
        return (double)bits;
    default:
        return (double)rp_bits_to_integer(dtype, bits);
    }
}

uint64_t rp_bits_load(rp_dtype dtype, const void *elements, int64_t index) {
    size_t size = rp_dtype_size(dtype);
    uint64_t bits = 0;
    memcpy(&bits, (const char *)elements + (size_t)index * size, size);
    return dtype == RP_BOOL ? bits != 0 : bits;
}

void rp_bits_store(rp_dtype dtype, void *elements, int64_t index, uint64_t bits) {
    size_t size = rp_dtype_size(dtype);
    memcpy((char *)elements + (size_t)index * size, &bits, size);
}

rp_type_text rp_shape_format(rp_dtype dtype, const rp_shape *shape) {
    rp_type_text result;
    char *end = result.text + sizeof result.text;
    char *next = result.text + snprintf(result.text, sizeof result, "%s[", rp_dtype_name(dtype));
    for (int axis = 0; axis < shape->rank && axis < RP_MAX_RANK; axis++) {
        next += snprintf(next, (size_t)(end - next), "%s%" PRId64, axis ? ", " : "",
                         shape->extents[axis]);
    }
    snprintf(next, (size_t)(end - next), "]");
    return result;
}
