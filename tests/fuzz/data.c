/* The elements of inputs, state and scalars. */
#include "tests/fuzz/generator.h"

static uint64_t draw_wild(dice *d, rp_dtype dtype) {
    static const double specials[] = {0,     -0.0,   1,       -1,       0.5,     -2.5,   INFINITY,
                                      NAN,   65504,  0x1p31,  -0x1p31,  0x1p63,  0x1p64, -INFINITY,
                                      88.75, -100.5, 0x1p-24, 0x1p-140, 0x1p127, 8,      64};
    if (dtype == RP_BOOL) {
        return chance(d, 50) ? 0 : roll_bits(d) & 0xff;
    }
    if (chance(d, 40)) {
        return rp_bits_from_double(dtype, ONE_OF(d, specials));
    }
    if (chance(d, 50) && rp_dtype_is_float(dtype)) {
        double fraction = roll_real(d, -1, 1);
        return rp_bits_from_double(dtype, ldexp(fraction, (int)roll(d, -8, 12)));
    }
    return rp_bits_wrap(dtype, roll_bits(d));
}

static double draw_float(dice *d, flavour f) {
    switch (f) {
    case WHOLE:
        return (double)roll(d, -6, 6) / 2;
    case POSITIVE:
        return roll_real(d, 0.25, 4);
    case MASK:
        return chance(d, 30) ? -INFINITY : 0;
    default:
        return roll_real(d, -2, 2);
    }
}

static int64_t draw_integer(dice *d, flavour f, int64_t limit) {
    switch (f) {
    case WHOLE:
        return roll(d, -3, 3);
    case POSITIVE:
        return roll(d, 1, 9);
    case INDEX:
        return roll(d, 0, limit - 1);
    case DIVISOR:
        return chance(d, 30) ? roll(d, -3, -1) : roll(d, 1, 20);
    default:
        return roll(d, -100, 100);
    }
}

uint64_t draw_element(dice *d, rp_dtype dtype, flavour f, int64_t limit) {
    if (f == WILD) {
        return draw_wild(d, dtype);
    }
    if (dtype == RP_BOOL) {
        return chance(d, 50);
    }
    return rp_dtype_is_float(dtype) ? rp_bits_from_double(dtype, draw_float(d, f))
                                    : rp_bits_wrap(dtype, (uint64_t)draw_integer(d, f, limit));
}

static void spoil(dice *d, rp_array *array, flavour f, int64_t limit) {
    const int64_t bad_indices[] = {limit,     limit,    limit + 7, -1, INT64_C(1) << 32,
                                   INT64_MIN, INT64_MAX};
    int64_t count = rp_array_count(array);
    for (int64_t left = roll(d, 1, 3); left > 0 && count > 0; left--) {
        int64_t index = chance(d, 30) ? count - 1 : roll(d, 0, count - 1);
        int64_t bad = f == INDEX ? ONE_OF(d, bad_indices) : 0;
        rp_bits_store(array->dtype, array->data, index, (uint64_t)bad);
    }
}

void draw_slot(dice *d, const rp_node *node, const rp_sizes *sizes, recipe r, bool spoilt,
               trial *t) {
    rp_dtype dtype = node->type.dtype;
    int64_t limit = rp_extent_value(sizes->values, r.limit);
    if (node->op == RP_OP_SCALAR) {
        t->scalars[node->slot] = rp_bits_wrap(dtype, draw_element(d, dtype, r.flavour, limit));
        return;
    }
    rp_array array = new_array(dtype, rp_sizes_shape(sizes, &node->type));
    for (int64_t i = 0, count = rp_array_count(&array); i < count; i++) {
        rp_bits_store(dtype, array.data, i, draw_element(d, dtype, r.flavour, limit));
    }
    if (spoilt && (r.flavour == INDEX || r.flavour == DIVISOR)) {
        spoil(d, &array, r.flavour, limit);
    }
    (node->op == RP_OP_INPUT ? t->inputs : t->state)[node->slot] = array;
}
