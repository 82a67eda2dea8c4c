#include "compiler/index.h"

#include "compiler/shape.h"

/* Either end is RP_EXTENT_INVALID where nothing is known. */
typedef struct range {
    rp_extent least;
    rp_extent greatest;
} range;

uint32_t rp_body_add(rp_body_builder *b, rp_instruction instruction) {
    enum {
        HEAD = 8
    };
    size_t length = HEAD + 2 * (size_t)instruction.term_count;
    const uint32_t *operands = instruction.operands;
    int64_t head[HEAD] = {
        instruction.kind, instruction.op, instruction.dtype, instruction.operand_count,
        operands[0],      operands[1],    operands[2],       instruction.immediate};
    int64_t *key = RP_NEW(b->arena, int64_t, length);
    for (size_t i = 0; i < length; i++) {
        const rp_term *term = i < HEAD ? NULL : &instruction.terms[(i - HEAD) / 2];
        key[i] = !term ? head[i] : i % 2 ? term->coefficient : term->instruction;
    }
    uint32_t next = b->kernel.body.count;
    uint32_t number = rp_intern(b->arena, &b->known, key, length * sizeof *key, next);
    if (number == next) {
        RP_PUSH(b->arena, &b->kernel.body, instruction);
    }
    return number;
}

static rp_instruction instruction_at(const rp_body_builder *b, uint32_t number) {
    return *rp_kernel_at(&b->kernel, number);
}

/* The terms are sorted by instruction, and last as long as the builder. */
static uint32_t affine(rp_body_builder *b, rp_extent offset, const rp_term *terms, uint32_t count) {
    return rp_body_add(b, (rp_instruction){.kind = RP_DO_AFFINE,
                                           .dtype = RP_I64,
                                           .immediate = offset,
                                           .terms = terms,
                                           .term_count = count});
}

uint32_t rp_index_constant(rp_body_builder *b, rp_extent value) {
    return affine(b, value, NULL, 0);
}

uint32_t rp_index_of(rp_body_builder *b, uint32_t instruction) {
    if (instruction_at(b, instruction).kind == RP_DO_AFFINE) {
        return instruction;
    }
    return affine(b, 0, rp_arena_copy(b->arena, &(rp_term){instruction, 1}, 1, sizeof(rp_term)), 1);
}

uint32_t rp_index_add(rp_body_builder *b, uint32_t x, uint32_t y, rp_extent scale) {
    rp_extents *table = b->extents;
    rp_instruction left = instruction_at(b, x);
    rp_instruction right = instruction_at(b, y);
    rp_term *terms = RP_NEW(b->arena, rp_term, left.term_count + right.term_count);
    uint32_t count = 0;
    for (uint32_t i = 0, j = 0; i < left.term_count || j < right.term_count;) {
        uint32_t next_left = i < left.term_count ? left.terms[i].instruction : RP_NONE;
        uint32_t next_right = j < right.term_count ? right.terms[j].instruction : RP_NONE;
        rp_term term = next_left <= next_right ? left.terms[i++] : (rp_term){next_right, 0};
        if (next_right <= next_left) {
            rp_extent scaled = rp_extent_mul(table, right.terms[j++].coefficient, scale);
            term.coefficient = rp_extent_add(table, term.coefficient, scaled);
        }
        terms[count] = term;
        count += term.coefficient != 0;
    }
    return affine(
        b, rp_extent_add(table, left.immediate, rp_extent_mul(table, right.immediate, scale)),
        terms, count);
}

static range range_of(rp_body_builder *b, uint32_t index);

/* Looks only one division deep, since each may have several more beneath it. */
static rp_extent greatest_quotient(rp_body_builder *b, rp_instruction quotient) {
    rp_instruction sum = instruction_at(b, quotient.operands[0]);
    for (uint32_t i = 0; i < sum.term_count; i++) {
        if (instruction_at(b, sum.terms[i].instruction).kind != RP_DO_AXIS) {
            return RP_EXTENT_INVALID;
        }
    }
    range dividend = range_of(b, quotient.operands[0]);
    return rp_extent_is_constant(quotient.immediate) &&
                   rp_extent_at_most(b->extents, 0, dividend.least)
               ? rp_extent_div(b->extents, dividend.greatest, quotient.immediate)
               : RP_EXTENT_INVALID;
}

static range range_of_atom(rp_body_builder *b, uint32_t number) {
    rp_instruction atom = instruction_at(b, number);
    switch (atom.kind) {
    case RP_DO_AXIS:
        return (range){0, rp_extent_add(b->extents, b->kernel.axes[atom.immediate].extent, -1)};
    case RP_DO_REMAINDER:
        return (range){0, rp_extent_add(b->extents, atom.immediate, -1)};
    case RP_DO_QUOTIENT:
        return (range){0, greatest_quotient(b, atom)};
    default:
        return (range){RP_EXTENT_INVALID, RP_EXTENT_INVALID};
    }
}

static range range_of(rp_body_builder *b, uint32_t index) {
    rp_extents *table = b->extents;
    rp_instruction sum = instruction_at(b, index);
    range total = {sum.immediate, sum.immediate};
    for (uint32_t i = 0; i < sum.term_count; i++) {
        rp_extent coefficient = sum.terms[i].coefficient;
        range atom = range_of_atom(b, sum.terms[i].instruction);
        if (!rp_extent_at_most(table, 0, coefficient)) {
            atom = rp_extent_at_most(table, coefficient, 0)
                       ? (range){atom.greatest, atom.least}
                       : (range){RP_EXTENT_INVALID, RP_EXTENT_INVALID};
        }
        total.least =
            rp_extent_add(table, total.least, rp_extent_mul(table, atom.least, coefficient));
        total.greatest =
            rp_extent_add(table, total.greatest, rp_extent_mul(table, atom.greatest, coefficient));
    }
    return total;
}

bool rp_index_is_below(rp_body_builder *b, uint32_t x, rp_extent limit) {
    range values = range_of(b, x);
    return rp_extent_at_most(b->extents, 0, values.least) &&
           rp_extent_at_most(b->extents, rp_extent_add(b->extents, values.greatest, 1), limit);
}

/* Looks for an axis whose multiples of the divisor could be an axis of their own. */
static void ask_for_split(rp_body_builder *b, uint32_t x, rp_extent divisor) {
    rp_instruction sum = instruction_at(b, x);
    for (uint32_t i = 0; i < sum.term_count && b->split_axis < 0; i++) {
        rp_instruction atom = instruction_at(b, sum.terms[i].instruction);
        rp_extent coefficient = sum.terms[i].coefficient;
        bool falls = rp_extent_at_most(b->extents, coefficient, 0);
        rp_extent inner = 0;
        rp_extent outer = 0;
        if (atom.kind == RP_DO_AXIS &&
            rp_extent_divides(b->extents, rp_extent_mul(b->extents, coefficient, falls ? -1 : 1),
                              divisor, &inner) &&
            rp_extent_divides(b->extents, inner, b->kernel.axes[atom.immediate].extent, &outer) &&
            inner != 1 && outer != 1 &&
            (b->kernel.axes[atom.immediate].role != RP_AXIS_REDUCED ||
             rp_nominal(inner) >= (double)b->shortest_run)) {
            b->split_axis = (int)atom.immediate;
            b->split_inner = inner;
        }
    }
}

static uint32_t division(rp_body_builder *b, rp_instruction_kind kind, uint32_t x,
                         rp_extent divisor) {
    return rp_index_of(b, rp_body_add(b, (rp_instruction){.kind = kind,
                                                          .dtype = RP_I64,
                                                          .operand_count = 1,
                                                          .operands = {x},
                                                          .immediate = divisor}));
}

/* Writes x as whole * divisor + rest, with as much as can be in `whole`. If the rest then lies
 * below the divisor, no division is left to do. */
void rp_index_divide(rp_body_builder *b, uint32_t x, rp_extent divisor, uint32_t *out_quotient,
                     uint32_t *out_remainder) {
    rp_extents *table = b->extents;
    rp_instruction sum = instruction_at(b, x);
    uint32_t whole = rp_index_constant(b, 0);
    for (uint32_t i = 0; i < sum.term_count; i++) {
        rp_extent share = 0;
        if (rp_extent_divides(table, divisor, sum.terms[i].coefficient, &share)) {
            whole = rp_index_add(b, whole, rp_index_of(b, sum.terms[i].instruction), share);
        }
    }
    rp_extent minus_divisor = rp_extent_mul(table, divisor, -1);
    rp_extent least = range_of(b, rp_index_add(b, x, whole, minus_divisor)).least;
    rp_extent shift = rp_extent_div(table, least, divisor);
    if (rp_extent_is_constant(shift) || rp_extent_divides(table, divisor, least, &shift)) {
        whole = rp_index_add(b, whole, rp_index_constant(b, shift), 1);
    }
    uint32_t rest = rp_index_add(b, x, whole, minus_divisor);
    if (rp_index_is_below(b, rest, divisor)) {
        *out_quotient = whole;
        *out_remainder = rest;
        return;
    }
    ask_for_split(b, rest, divisor);
    if (!rp_extent_at_most(table, 0, range_of(b, rest).least)) {
        whole = rp_index_constant(b, 0);
        rest = x;
    }
    *out_quotient = rp_index_add(b, whole, division(b, RP_DO_QUOTIENT, rest, divisor), 1);
    *out_remainder = division(b, RP_DO_REMAINDER, rest, divisor);
}

static uint32_t flatten_axes(rp_body_builder *b, const rp_point *point, const rp_type *type,
                             int first, int end) {
    uint32_t flat = rp_index_constant(b, 0);
    for (int axis = first; axis < end; axis++) {
        /* An index on an axis of extent 1 is 0 wherever it counts. */
        if (type->shape[axis] != 1) {
            flat = rp_index_add(b, point->at[axis], flat, type->shape[axis]);
        }
    }
    return flat;
}

uint32_t rp_point_flatten(rp_body_builder *b, const rp_point *point, const rp_type *type) {
    return flatten_axes(b, point, type, 0, type->rank);
}

rp_point rp_point_reshape(rp_body_builder *b, const rp_point *point, const rp_type *from,
                          const rp_type *to) {
    rp_reshape_pieces pieces = rp_cut_reshape(b->extents, from, to);
    rp_point result = {{0}};
    for (int i = 0; i < pieces.count; i++) {
        uint32_t flat = flatten_axes(b, point, from, pieces.from[i], pieces.from[i + 1]);
        for (int axis = pieces.to[i + 1] - 1; axis > pieces.to[i]; axis--) {
            rp_index_divide(b, flat, to->shape[axis], &flat, &result.at[axis]);
        }
        if (pieces.to[i] < pieces.to[i + 1]) {
            result.at[pieces.to[i]] = flat;
        }
    }
    return result;
}
