/* What the parts of a contraction's generator share. */
#ifndef RP_COMPILER_LLVM_CONTRACTION_H
#define RP_COMPILER_LLVM_CONTRACTION_H

#include "compiler/llvm/stream.h"
#include "compiler/llvm/walk.h"

/* Lines to ask the memory for, a few at each pause of the tiles. */
typedef struct errand {
    streams streams;
    site site;
    span outer;
    span inner; /* along which the accesses are contiguous */
    int64_t runs_per_pause;
    ref line; /* these two are variables: how far it has come on each */
    ref position;
} errand;

/* One task, at one block of its depth, for one of its products. */
typedef struct contraction {
    builder *b;
    const rp_blocking *blocking;
    rp_siblings siblings;
    int sibling; /* whose operands are meant */
    ref turn;    /* whose copies and sums are: the same, except in the tiles, which all share */
    LLVMTypeRef element;
    int lanes;
    int width; /* of a tile, and so of a panel */
    site outer;
    site operands[2]; /* the same place, wanting only what that operand needs */
    span rows;
    span columns;
    span depth;
    span left_rows; /* that are packed together; they include the task's */
    errand errands[1 + 2 * RP_MOST_SIBLINGS];
    int errand_count;
    int64_t pauses;
} contraction;

/* The instruction that is an operand. */
static inline uint32_t operand_of(const contraction *c, int operand) {
    return c->siblings.operands[operand][c->sibling];
}

contraction sibling_of(const contraction *c, int sibling);

/* The element of an operand's copy, or with 2 of the sums. */
ref copy_at(const contraction *c, int which, ref index);

/* Addresses in the scratch. Positions are counted from the start of the block, and a row from the
 * first of its tile. */
ref packed_left_at(const contraction *c, ref first_row, ref row, ref depth);
ref packed_right_at(const contraction *c, ref panel_column, ref depth);

void pack_operand(const contraction *c, int operand);
/* Whether an operand's copy is fit for the contraction's second form. */
void set_verdict(const contraction *c, int operand, ref is_fit);
ref verdict_of(const contraction *c, int operand);

/* Where the tiles find an operand. `position` is a row of the first or a column of the second, in
 * the tile that starts at `first`. The offset from there is for a position in the depth, at which
 * `step` is placed. */
ref operand_start(const contraction *c, int operand, ref first, ref position);
ref operand_offset(const contraction *c, int operand, const site *step, ref position);
/* `first_row` is that of the tile that `row` lies in. */
ref sum_at(const contraction *c, ref first_row, ref row, ref column);

static inline bool may_skip(const contraction *c) {
    return c->blocking->skipping.panels > 0;
}

/* For a tiling that may skip zeros: gives the verdict on a second operand that has just been
 * packed; and finds all the task's sums, unless it gives false. */
void check_finite(const contraction *c);
ref multiply_skipping(const contraction *c);

/* For a tiling that has pairs: makes those of an operand that has just been packed; whether those
 * of both may be used; the same block, fed from them; and sums + x . y in each lane. */
void pair_up(const contraction *c, int operand);
ref are_paired(const contraction *c);
contraction in_pairs(const contraction *c);
ref add_dots(builder *b, ref x, ref y, ref sums);

/* For the work on `height` rows, which pauses that many times. */
void plan_errands(contraction *c, ref first_row, int64_t height, int64_t pauses);
void run_errands(const contraction *c);

#endif
