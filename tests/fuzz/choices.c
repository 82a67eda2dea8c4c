/* Picking dtypes, shapes and operands. */
#include "tests/fuzz/generator.h"

rp_dtype pick_dtype(generator *g, unsigned classes) {
    rp_dtype dtype = chance(g->dice, 75) ? g->favourite : 0;
    while (!rp_dtype_in(dtype, classes)) {
        dtype = (rp_dtype)roll(g->dice, RP_BOOL, RP_F64);
    }
    return dtype;
}

static rp_extent pick_dim(generator *g) {
    return g->dims[roll(g->dice, 0, g->ir->slots[RP_SLOT_DIM].count - 1)];
}

static rp_extent pick_expression(generator *g) {
    rp_extent dim = pick_dim(g);
    if (chance(g->dice, 75)) {
        return dim;
    }
    rp_expression_kind kind =
        (rp_expression_kind)roll(g->dice, RP_EXPRESSION_ADD, RP_EXPRESSION_MAX);
    bool second_dim = kind != RP_EXPRESSION_DIV && chance(g->dice, 40);
    return rp_extent_make(g->ir->extents, kind, dim,
                          second_dim ? pick_dim(g) : roll(g->dice, 1, 4));
}

static rp_extent pick_any_extent(generator *g, int64_t most) {
    most = rp_max_i64(most, 1);
    if (g->ir->slots[RP_SLOT_DIM].count > 0 && chance(g->dice, 50)) {
        rp_extent extent = pick_expression(g);
        if (value_of(g, extent) <= most) {
            return extent;
        }
    }
    if (chance(g->dice, 12)) {
        return chance(g->dice, 12) ? 0 : 1;
    }
    if (chance(g->dice, 40)) {
        /* At, or next to, a whole number of vectors. */
        int64_t power = INT64_C(1) << roll(g->dice, 2, most > g->scale->extent ? 17 : 10);
        while (power >= most && power > 2) {
            power /= 2;
        }
        return rp_min_i64(most, power + roll(g->dice, -1, 1));
    }
    return roll(g->dice, rp_min_i64(2, most), chance(g->dice, 60) ? most : most / 8);
}

rp_extent pick_extent(generator *g, int64_t most) {
    return pick_any_extent(g, rp_min_i64(most, g->scale->extent));
}

static rp_type pick_any_type(generator *g, rp_dtype dtype, int rank) {
    rp_type type = {.dtype = dtype, .rank = rank};
    int64_t room = g->scale->elements;
    for (int axis = 0; axis < rank; axis++) {
        /* Leaves the other axes some room, then takes a random place among those before it. */
        int64_t most = room >> (rank - 1 - axis);
        rp_extent extent = chance(g->dice, 6) ? pick_any_extent(g, most) : pick_extent(g, most);
        room /= rp_max_i64(value_of(g, extent), 1);
        int64_t place = roll(g->dice, 0, axis);
        type.shape[axis] = type.shape[place];
        type.shape[place] = extent;
    }
    return type;
}

rp_type pick_type(generator *g, rp_dtype dtype, int rank) {
    rp_type type = pick_any_type(g, dtype, rank);
    for (int tries = 0; tries < 30 && count_of(g, type) < g->scale->least_elements; tries++) {
        type = pick_any_type(g, dtype, rank);
    }
    return type;
}

int pick_axis(generator *g, rp_type type) {
    need(g, type.rank > 0);
    return (int)roll(g->dice, 0, type.rank - 1);
}

static flavour pick_flavour(generator *g) {
    return chance(g->dice, 85) ? g->taste : (flavour)roll(g->dice, WHOLE, WILD);
}

rp_value fresh(generator *g, rp_type type, flavour f) {
    return declare(g, chance(g->dice, 25) ? RP_OP_STATE : RP_OP_INPUT, type, (recipe){f, 0});
}

rp_value pick_scalar(generator *g, rp_dtype dtype) {
    flavour f = chance(g->dice, 30) ? WHOLE : pick_flavour(g);
    if (chance(g->dice, 40)) {
        return declare(g, RP_OP_SCALAR, (rp_type){.dtype = dtype}, (recipe){f, 0});
    }
    int64_t bits = (int64_t)rp_bits_wrap(dtype, draw_element(g->dice, dtype, f, 0));
    return emit(g, RP_OP_CONSTANT, NULL, ATTRIBUTES(dtype, bits));
}

static int pick_rank(generator *g, int least) {
    static const int ranks[] = {0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5};
    int rank = chance(g->dice, 2) ? (int)roll(g->dice, 6, RP_MAX_RANK) : ONE_OF(g->dice, ranks);
    return rank < least ? least : rank;
}

rp_value pick_value(generator *g, unsigned classes, int least_rank) {
    for (int tries = 0; tries < 3 && g->results.count > 0 && chance(g->dice, 93); tries++) {
        const rp_indices *from = chance(g->dice, 80) ? &g->results : &g->pool;
        int64_t last = from->count - 1;
        rp_value x = from->items[chance(g->dice, 60) ? last : roll(g->dice, 0, last)];
        rp_type type = type_of(g, x);
        if (type.rank >= least_rank && rp_dtype_in(type.dtype, classes)) {
            return x;
        }
        if (type.rank >= least_rank && chance(g->dice, 40)) {
            return cast(g, x, pick_dtype(g, classes));
        }
    }
    rp_dtype dtype = pick_dtype(g, classes);
    rp_type type = pick_type(g, dtype, pick_rank(g, least_rank));
    return fresh(g, type, pick_flavour(g));
}

/* A pooled value that broadcasts to `type`, perhaps after a cast; RP_NONE if there is none. */
static rp_value find_value(generator *g, rp_type type, bool exactly) {
    rp_value found = RP_NONE;
    int matches = 0;
    for (uint32_t i = 0; i < g->pool.count; i++) {
        rp_type other = type_of(g, g->pool.items[i]);
        bool fits = other.rank == type.rank && (other.dtype == type.dtype || !exactly);
        for (int axis = 0; fits && axis < type.rank; axis++) {
            fits = other.shape[axis] == type.shape[axis] || (other.shape[axis] == 1 && !exactly);
        }
        if (fits && roll(g->dice, 0, matches++) == 0) {
            found = g->pool.items[i];
        }
    }
    return found;
}

static rp_value fresh_through_view(generator *g, rp_type type) {
    flavour f = pick_flavour(g);
    int axis = pick_axis(g, type);
    int other = pick_axis(g, type);
    if (axis != other) {
        rp_type swapped = resized(resized(type, axis, type.shape[other]), other, type.shape[axis]);
        return swap_axes(g, fresh(g, swapped, f), axis, other);
    }
    if (chance(g->dice, 30)) {
        return flip(g, fresh(g, type, f), axis);
    }
    int64_t step = roll(g->dice, 1, 2);
    int64_t start = roll(g->dice, 0, 3);
    rp_extent span = rp_extent_mul(g->ir->extents, type.shape[axis], step);
    rp_value whole = fresh(g, resized(type, axis, rp_extent_add(g->ir->extents, span, start)), f);
    return emit(g, RP_OP_SLICE, OPERANDS(whole), ATTRIBUTES(axis, step, start, type.shape[axis]));
}

static rp_value fresh_broadcast(generator *g, rp_type type) {
    rp_type narrow = type;
    for (int axis = 0; axis < type.rank; axis++) {
        narrow.shape[axis] = chance(g->dice, 50) ? 1 : type.shape[axis];
    }
    return broadcast(g, fresh(g, narrow, pick_flavour(g)), type);
}

rp_value pick_operand(generator *g, rp_type type) {
    bool exactly = chance(g->dice, 65);
    rp_value x = chance(g->dice, 50) ? find_value(g, type, exactly) : RP_NONE;
    if (x != RP_NONE) {
        return exactly ? x : broadcast(g, cast(g, x, type.dtype), type);
    }
    if (chance(g->dice, 12)) {
        return broadcast(g, pick_scalar(g, type.dtype), type);
    }
    if (type.rank > 0 && chance(g->dice, 45)) {
        return chance(g->dice, 45) ? fresh_broadcast(g, type) : fresh_through_view(g, type);
    }
    return fresh(g, type, pick_flavour(g));
}

rp_value pick_indices(generator *g, rp_type shape, rp_extent limit) {
    rp_type type = retyped(shape, RP_I64);
    if (chance(g->dice, 25)) {
        rp_value any = pick_operand(g, type);
        if (g->welcomes_faults && chance(g->dice, 50)) {
            return any;
        }
        return spread(g, RP_OP_FLOOR_MOD, any, emit(g, RP_OP_EXTENT, NULL, ATTRIBUTES(limit)));
    }
    if (chance(g->dice, 50)) {
        return declare(g, RP_OP_INPUT, type, (recipe){INDEX, limit});
    }
    /* One index for a whole row, as in an embedding. */
    rp_type narrow = type;
    for (int axis = 0; axis < type.rank; axis++) {
        narrow.shape[axis] = chance(g->dice, 50) ? 1 : type.shape[axis];
    }
    return broadcast(g, declare(g, RP_OP_INPUT, narrow, (recipe){INDEX, limit}), type);
}
