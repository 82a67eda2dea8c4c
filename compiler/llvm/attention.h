/* What the parts of attention's generator share. Operands are packed into the scratch, and all
 * arithmetic is on matrices there, so it is the same whatever was fused. */
#ifndef RP_COMPILER_LLVM_ATTENTION_H
#define RP_COMPILER_LLVM_ATTENTION_H

#include "compiler/llvm/walk.h"

/* One task, at one block of queries and one of keys. */
typedef struct attention {
    builder *b;
    const rp_attention_blocking *blocking;
    rp_attention_parts parts;
    LLVMTypeRef element;
    int lanes;
    int panel; /* the columns of a tile */
    site head;
    span all[RP_AXIS_ROLES + 1]; /* by role; the last is one position on no axis */
    span queries;
    span keys;
} attention;

/* In the scratch. Strides are in elements. */
typedef struct matrix {
    ref start;
    int64_t row_stride;
    int64_t column_stride;
} matrix;

/* For the blocks at hand. */
matrix area(const attention *a, rp_area which);

/* `count` neighbours in memory, from that element on. */
ref read_at(const attention *a, matrix m, ref row, ref column, int count);
void write_at(const attention *a, matrix m, ref row, ref column, ref x);
void fill(const attention *a, rp_area which, double value);

/* Each moves the rows of a part that lie in the block at hand. Packing repeats the last row up to a
 * whole panel, and pads each row with zeros up to a whole vector. */
void pack(const attention *a, rp_part operand, rp_area to);
void unpack(const attention *a, rp_area from, rp_part result);

/* Transposes an area that has a row for each query. */
void turn(const attention *a, rp_area from, rp_area to);

/* Some rows and columns of the product of two matrices, over part of their depth. */
typedef struct tile {
    matrix left;
    matrix right;
    matrix sums;
    bool adds; /* to what the sums hold */
    ref row;
    ref column;
    int columns; /* whole vectors, at most a panel */
    ref depth_begin;
    ref depth_end;
} tile;

void multiply_tile(const attention *a, const tile *t);
/* The same for all the columns of the sums. */
void multiply_rows(const attention *a, tile t);

static inline matrix transposed(matrix m) {
    return (matrix){m.start, m.column_stride, m.row_stride};
}

static inline ref length_of(builder *b, span positions) {
    return minus(b, positions.end, positions.begin);
}

#endif
