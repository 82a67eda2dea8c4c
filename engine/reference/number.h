/* Single elements, widened so that one function serves every dtype. */
#ifndef RP_ENGINE_REFERENCE_NUMBER_H
#define RP_ENGINE_REFERENCE_NUMBER_H

#include "graph/op.h"

/* The dtype says which member holds. Neither is rounded or wrapped before it is stored. */
typedef union rp_number {
    double real;
    uint64_t integer; /* extended by its sign, if it has one; 0 or 1 for bool */
} rp_number;

rp_number rp_number_of_bits(rp_dtype dtype, uint64_t bits);
uint64_t rp_number_to_bits(rp_dtype dtype, rp_number number);

static inline rp_number rp_number_load(const rp_array *array, int64_t index) {
    if (array->dtype == RP_F32) {
        return (rp_number){.real = ((const float *)array->data)[index]};
    }
    return rp_number_of_bits(array->dtype, rp_bits_load(array->dtype, array->data, index));
}

static inline void rp_number_store(rp_array *array, int64_t index, rp_number number) {
    if (array->dtype == RP_F32) {
        ((float *)array->data)[index] = (float)number.real;
    } else {
        rp_bits_store(array->dtype, array->data, index, rp_number_to_bits(array->dtype, number));
    }
}

/* An elementwise op other than cast and where, on operands of `dtype`. An op of one operand
 * ignores `b`. A comparison gives a bool. */
rp_number rp_number_apply(rp_op op, rp_dtype dtype, rp_number a, rp_number b);

rp_number rp_number_cast(rp_dtype from, rp_dtype to, rp_number number);

#endif
