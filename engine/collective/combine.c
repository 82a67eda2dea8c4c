#include "engine/collective/combine.h"

#include "base/arithmetic.h"
#include "base/dtype.h"

#include <math.h>
#include <string.h>

/* Loops over a whole block have a known length, which lets the compiler use vectors. */
enum {
    BLOCK = 256
};

typedef struct block {
    double items[BLOCK];
} block;

static void widen(rp_dtype dtype, const char *elements, int64_t count, block *out) {
    if (dtype == RP_F32 && count == BLOCK) {
        for (int i = 0; i < BLOCK; i++) {
            out->items[i] = ((const float *)elements)[i];
        }
        return;
    }
    for (int i = 0; i < BLOCK; i++) {
        out->items[i] = i < count ? rp_bits_to_double(dtype, rp_bits_load(dtype, elements, i)) : 0;
    }
}

static void narrow(rp_dtype dtype, const block *wide, int64_t count, char *out_elements) {
    if (dtype == RP_F32 && count == BLOCK) {
        for (int i = 0; i < BLOCK; i++) {
            ((float *)out_elements)[i] = (float)wide->items[i];
        }
        return;
    }
    for (int i = 0; i < count; i++) {
        rp_bits_store(dtype, out_elements, i, rp_bits_from_double(dtype, wide->items[i]));
    }
}

static void fold_floats(rp_reduction reduction, double *restrict totals,
                        const double *restrict next) {
    if (reduction == RP_SUM || reduction == RP_MEAN) {
        for (int i = 0; i < BLOCK; i++) {
            totals[i] += next[i];
        }
        return;
    }
    for (int i = 0; i < BLOCK; i++) {
        bool wins = reduction == RP_MIN ? next[i] < totals[i] : next[i] > totals[i];
        totals[i] = reduction == RP_PRODUCT  ? totals[i] * next[i]
                    : wins || isnan(next[i]) ? next[i]
                                             : totals[i];
    }
}

static void combine_floats(rp_reduction reduction, rp_dtype dtype, const char *stack, int pieces,
                           int64_t count, char *out_piece) {
    size_t size = rp_dtype_size(dtype);
    for (int64_t first = 0; first < count; first += BLOCK) {
        int64_t length = rp_min_i64(BLOCK, count - first);
        block totals;
        block next;
        widen(dtype, stack + (size_t)first * size, length, &totals);
        for (int piece = 1; piece < pieces; piece++) {
            widen(dtype, stack + (size_t)(piece * count + first) * size, length, &next);
            fold_floats(reduction, totals.items, next.items);
        }
        for (int i = 0; reduction == RP_MEAN && i < BLOCK; i++) {
            totals.items[i] /= pieces;
        }
        narrow(dtype, &totals, length, out_piece + (size_t)first * size);
    }
}

void rp_divide_floats(rp_dtype dtype, char *elements, int64_t count, int divisor) {
    int64_t done = 0;
    for (; dtype == RP_F32 && done + BLOCK <= count; done += BLOCK) {
        for (int i = 0; i < BLOCK; i++) {
            ((float *)elements)[done + i] /= (float)divisor;
        }
    }
    for (; done < count; done++) {
        double element = rp_bits_to_double(dtype, rp_bits_load(dtype, elements, done));
        rp_bits_store(dtype, elements, done, rp_bits_from_double(dtype, element / divisor));
    }
}

static __int128 integer_at(rp_dtype dtype, const char *stack, int64_t index) {
    uint64_t bits = rp_bits_load(dtype, stack, index);
    return dtype == RP_U64 ? (__int128)bits : (__int128)rp_bits_to_integer(dtype, bits);
}

static __int128 fold_integers(rp_reduction reduction, __int128 total, __int128 next) {
    switch (reduction) {
    case RP_PRODUCT:
        return (uint64_t)total * (uint64_t)next;
    case RP_MIN:
        return next < total ? next : total;
    case RP_MAX:
        return next > total ? next : total;
    default:
        return total + next;
    }
}

static uint64_t identity_of(rp_reduction reduction, rp_dtype dtype) {
    return reduction == RP_MIN   ? rp_bits_highest(dtype)
           : reduction == RP_MAX ? rp_bits_lowest(dtype)
                                 : rp_bits_from_double(dtype, reduction == RP_PRODUCT);
}

void rp_combine_pieces(rp_reduction reduction, rp_dtype dtype, const char *stack, int pieces,
                       int64_t count, char *out_piece) {
    if (pieces > 0 && rp_dtype_is_float(dtype)) {
        combine_floats(reduction, dtype, stack, pieces, count, out_piece);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        __int128 total = pieces > 0 ? integer_at(dtype, stack, i) : identity_of(reduction, dtype);
        for (int piece = 1; piece < pieces; piece++) {
            total = fold_integers(reduction, total, integer_at(dtype, stack, piece * count + i));
        }
        total = reduction == RP_MEAN && pieces > 0 ? total / pieces : total;
        rp_bits_store(dtype, out_piece, i, rp_bits_wrap(dtype, (uint64_t)total));
    }
}
