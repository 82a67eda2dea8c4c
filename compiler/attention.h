/* Attention and its gradient as kernels of their own, which never store a score.
 *
 * The description has the batch as parallel axes, and one axis of each other role: queries are
 * rows, keys are columns, the width that they share is reduced, and that of a value is carried. Its
 * body gives an element of each operand, and says where each result goes. */
#ifndef RP_COMPILER_ATTENTION_H
#define RP_COMPILER_ATTENTION_H

#include "compiler/kernel.h"

/* The first of these are the gradient's operands, in order. The results of attention are the output
 * and the log-sum-exp; those of the gradient go by what they are the gradients of. */
typedef enum rp_part {
    RP_PART_QUERY,
    RP_PART_KEY,
    RP_PART_VALUE,
    RP_PART_BIAS, /* left out of a description if it is 0 */
    RP_PART_OUTPUT,
    RP_PART_LOG_SUM,
    RP_PART_OUTPUT_GRADIENT,
    RP_PART_SCALE,  /* a constant */
    RP_PART_CAUSAL, /* likewise */
    RP_PARTS
} rp_part;

/* A part is a matrix for each position of the batch. RP_AXIS_ROLES stands for an extent of 1. */
typedef struct rp_part_info {
    const char *name;
    rp_axis_role rows;
    rp_axis_role columns;
} rp_part_info;

const rp_part_info *rp_part_describe(rp_part part);

static inline bool rp_op_is_attention(rp_op op) {
    return op == RP_OP_ATTENTION || op == RP_OP_ATTENTION_GRADIENT;
}

/* What a description says about its attention. */
typedef struct rp_attention_parts {
    uint32_t operands[RP_PARTS]; /* the instruction that gives an element, or RP_NONE */
    uint32_t results[RP_PARTS];  /* the instruction that stands for one, if any is stored */
    bool is_gradient;
    bool is_causal;
} rp_attention_parts;

rp_attention_parts rp_find_parts(const rp_kernel *kernel);

#endif
