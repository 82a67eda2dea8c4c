/* Facts about element types, and single elements held as bits: an element's bytes, zero-extended
 * to 64. */
#ifndef RP_BASE_DTYPE_H
#define RP_BASE_DTYPE_H

#include "reprise/array.h"

/* One bit each, so that a sum of them is a set. */
typedef enum rp_dtype_class {
    RP_CLASS_BOOL = 1,
    RP_CLASS_UNSIGNED = 2,
    RP_CLASS_SIGNED = 4,
    RP_CLASS_FLOAT = 8,
    RP_CLASS_INTEGER = RP_CLASS_UNSIGNED | RP_CLASS_SIGNED,
    RP_CLASS_BITS = RP_CLASS_BOOL | RP_CLASS_INTEGER,
    RP_CLASS_NUMBER = RP_CLASS_INTEGER | RP_CLASS_FLOAT,
    RP_CLASS_ANY = RP_CLASS_BOOL | RP_CLASS_NUMBER,
} rp_dtype_class;

#define RP_DTYPE_END (RP_F64 + 1)
#define RP_MAX_ELEMENTS (INT64_C(1) << 48)

/* False for a number that is no dtype. */
bool rp_dtype_in(int64_t dtype, unsigned classes);

/* f16 or bf16: computed in f32 and rounded. */
static inline bool rp_dtype_is_half(rp_dtype dtype) {
    return dtype == RP_F16 || dtype == RP_BF16;
}

/* The least and the greatest element; for floats, the infinities. */
uint64_t rp_bits_lowest(rp_dtype dtype);
uint64_t rp_bits_highest(rp_dtype dtype);

/* Floats round to nearest even; f16 and bf16 by way of f32. Integers saturate, and NaN gives 0. */
uint64_t rp_bits_from_double(rp_dtype dtype, double value);
double rp_bits_to_double(rp_dtype dtype, uint64_t bits);

/* For integers and bool: the value, extended by its sign if it has one; and the wrapped bits. */
int64_t rp_bits_to_integer(rp_dtype dtype, uint64_t bits);
uint64_t rp_bits_wrap(rp_dtype dtype, uint64_t value);

uint64_t rp_bits_load(rp_dtype dtype, const void *elements, int64_t index);
void rp_bits_store(rp_dtype dtype, void *elements, int64_t index, uint64_t bits);

/* "f32[128, 784]" */
typedef struct rp_type_text {
    char text[224];
} rp_type_text;
rp_type_text rp_shape_format(rp_dtype dtype, const rp_shape *shape);

/* Of an array that rp_array_measure accepts. */
static inline size_t rp_array_bytes(const rp_array *array) {
    return (size_t)rp_array_count(array) * rp_dtype_size(array->dtype);
}

#endif
