/* The op table: every primitive's wire code, name, arity, class and attributes.
 *
 * Operands have equal dtypes and shapes unless a row says otherwise; nothing broadcasts or converts
 * by itself. Every f16 or bf16 op computes in f32 and rounds its result. Integers wrap. */
#ifndef RP_GRAPH_OP_H
#define RP_GRAPH_OP_H

#include "base/dtype.h"

typedef enum rp_op_class {
    RP_OP_CLASS_SLOT,        /* declares a slot, numbered in order of appearance */
    RP_OP_CLASS_SOURCE,      /* makes values from nothing */
    RP_OP_CLASS_ELEMENTWISE, /* element i of the result needs element i of each operand */
    RP_OP_CLASS_VIEW,        /* each element of the result is an element of an operand */
    RP_OP_CLASS_OTHER,
} rp_op_class;

/* X(constant, wire code, name, class, arity, dtypes of the result or of what is compared,
 *   attributes, type rule)
 *
 * Each letter of `attributes` is one: i is an integer, e an extent; a final capital stands for up
 * to RP_MAX_RANK of its kind. A wire code is never reused. */
/* clang-format off */
#define RP_OPS(X)                                                                                  \
    /* dtype, shape */                                                                             \
    X(INPUT, 1, "input", SLOT, 0, ANY, "iE", declared)                                             \
    X(STATE, 2, "state", SLOT, 0, ANY, "iE", declared)                                             \
    X(SCALAR, 3, "scalar", SLOT, 0, ANY, "i", declared)                                            \
    /* size, rank: extents that must be those of what is bound. Its value is a bool[0]. */         \
    X(COMMUNICATOR, 9, "communicator", SLOT, 0, ANY, "ee", communicator)                           \
    /* dtype, bits: one element, of rank 0 */                                                      \
    X(CONSTANT, 4, "constant", SOURCE, 0, ANY, "ii", constant)                                     \
    /* The extent as an i64 of rank 0. It may use range starts. */                                 \
    X(EXTENT, 5, "extent", SOURCE, 0, ANY, "e", extent)                                            \
    /* n: the i64 values 0 to n - 1 */                                                             \
    X(IOTA, 6, "iota", SOURCE, 0, ANY, "e", iota)                                                  \
    /* draw, shape: u32. Element i, in row-major order, is word 0 of Philox4x32-10 with the seed   \
     * as its key and (i, counter + draw) as its counter, low words first. */                      \
    X(RANDOM, 7, "random", SOURCE, 0, ANY, "iE", random)                                           \
    /* k: result k of an op with several; the op's own value is its result 0. */                   \
    X(RESULT, 8, "result", OTHER, 1, ANY, "i", result)                                             \
                                                                                                   \
    /* The same value; no gradient flows through it. */                                            \
    X(COPY, 16, "copy", ELEMENTWISE, 1, ANY, "", same)                                             \
    /* dtype. To bool: x != 0. Float to integer: truncates, saturates, NaN gives 0. Integer to     \
     * integer: wraps. To f16 or bf16: by way of f32. */                                           \
    X(CAST, 17, "cast", ELEMENTWISE, 1, ANY, "i", cast)                                            \
    X(NEG, 18, "neg", ELEMENTWISE, 1, NUMBER, "", same)                                            \
    X(ABS, 19, "abs", ELEMENTWISE, 1, NUMBER, "", same)                                            \
    X(NOT, 20, "not", ELEMENTWISE, 1, BITS, "", same)                                              \
    X(FLOOR, 21, "floor", ELEMENTWISE, 1, FLOAT, "", same)                                         \
    X(CEIL, 22, "ceil", ELEMENTWISE, 1, FLOAT, "", same)                                           \
    X(TRUNC, 23, "trunc", ELEMENTWISE, 1, FLOAT, "", same)                                         \
    /* Halves go to the even neighbour. */                                                         \
    X(ROUND, 24, "round", ELEMENTWISE, 1, FLOAT, "", same)                                         \
    X(SQRT, 25, "sqrt", ELEMENTWISE, 1, FLOAT, "", same)                                           \
    X(EXP, 26, "exp", ELEMENTWISE, 1, FLOAT, "", same)                                             \
    X(LOG, 27, "log", ELEMENTWISE, 1, FLOAT, "", same)                                             \
    X(TANH, 28, "tanh", ELEMENTWISE, 1, FLOAT, "", same)                                           \
    X(ERF, 29, "erf", ELEMENTWISE, 1, FLOAT, "", same)                                             \
    X(SIGMOID, 30, "sigmoid", ELEMENTWISE, 1, FLOAT, "", same)                                     \
    X(EXPM1, 31, "expm1", ELEMENTWISE, 1, FLOAT, "", same)                                         \
    X(LOG1P, 32, "log1p", ELEMENTWISE, 1, FLOAT, "", same)                                         \
    X(SIN, 33, "sin", ELEMENTWISE, 1, FLOAT, "", same)                                             \
    X(COS, 34, "cos", ELEMENTWISE, 1, FLOAT, "", same)                                             \
    X(TAN, 35, "tan", ELEMENTWISE, 1, FLOAT, "", same)                                             \
    X(ASIN, 36, "asin", ELEMENTWISE, 1, FLOAT, "", same)                                           \
    X(ACOS, 37, "acos", ELEMENTWISE, 1, FLOAT, "", same)                                           \
    X(ATAN, 38, "atan", ELEMENTWISE, 1, FLOAT, "", same)                                           \
    X(SINH, 39, "sinh", ELEMENTWISE, 1, FLOAT, "", same)                                           \
    X(COSH, 40, "cosh", ELEMENTWISE, 1, FLOAT, "", same)                                           \
    X(ASINH, 41, "asinh", ELEMENTWISE, 1, FLOAT, "", same)                                         \
    X(ACOSH, 42, "acosh", ELEMENTWISE, 1, FLOAT, "", same)                                         \
    X(ATANH, 43, "atanh", ELEMENTWISE, 1, FLOAT, "", same)                                         \
                                                                                                   \
    X(ADD, 64, "add", ELEMENTWISE, 2, NUMBER, "", same)                                            \
    X(SUB, 65, "sub", ELEMENTWISE, 2, NUMBER, "", same)                                            \
    X(MUL, 66, "mul", ELEMENTWISE, 2, NUMBER, "", same)                                            \
    X(DIV, 67, "div", ELEMENTWISE, 2, FLOAT, "", same)                                             \
    /* For these four, an integer divisor of zero fails the replay. */                             \
    X(TRUNC_DIV, 68, "trunc_div", ELEMENTWISE, 2, INTEGER, "", same)                               \
    X(FLOOR_DIV, 69, "floor_div", ELEMENTWISE, 2, INTEGER, "", same)                               \
    /* The remainder with the dividend's sign, and with the divisor's. */                          \
    X(TRUNC_MOD, 70, "trunc_mod", ELEMENTWISE, 2, NUMBER, "", same)                                \
    X(FLOOR_MOD, 71, "floor_mod", ELEMENTWISE, 2, INTEGER, "", same)                               \
    /* A negative integer exponent gives 0, unless the base is 1 or -1. */                         \
    X(POW, 72, "pow", ELEMENTWISE, 2, NUMBER, "", same)                                            \
    X(ATAN2, 73, "atan2", ELEMENTWISE, 2, FLOAT, "", same)                                         \
    /* NaN if either is; of two that compare equal, the first. */                                  \
    X(MAX, 74, "max", ELEMENTWISE, 2, NUMBER, "", same)                                            \
    X(MIN, 75, "min", ELEMENTWISE, 2, NUMBER, "", same)                                            \
    X(AND, 76, "and", ELEMENTWISE, 2, BITS, "", same)                                              \
    X(OR, 77, "or", ELEMENTWISE, 2, BITS, "", same)                                                \
    X(XOR, 78, "xor", ELEMENTWISE, 2, BITS, "", same)                                              \
    /* A count that is negative, or the width or more, shifts every bit out. Signed values keep    \
     * their sign when shifted right. */                                                           \
    X(SHIFT_LEFT, 79, "shift_left", ELEMENTWISE, 2, INTEGER, "", same)                             \
    X(SHIFT_RIGHT, 80, "shift_right", ELEMENTWISE, 2, INTEGER, "", same)                           \
    X(EQUAL, 81, "equal", ELEMENTWISE, 2, ANY, "", compare)                                        \
    X(NOT_EQUAL, 82, "not_equal", ELEMENTWISE, 2, ANY, "", compare)                                \
    X(LESS, 83, "less", ELEMENTWISE, 2, ANY, "", compare)                                          \
    X(LESS_EQUAL, 84, "less_equal", ELEMENTWISE, 2, ANY, "", compare)                              \
    /* (bool condition, if true, if false) */                                                      \
    X(WHERE, 85, "where", ELEMENTWISE, 3, ANY, "", where)                                          \
                                                                                                   \
    /* shape */                                                                                    \
    X(RESHAPE, 96, "reshape", VIEW, 1, ANY, "E", reshape)                                          \
    /* For each axis of the result, the operand's axis that it is. */                              \
    X(PERMUTE, 97, "permute", VIEW, 1, ANY, "I", permute)                                          \
    /* shape, of the operand's rank. Only an axis whose extent is the constant 1 is repeated. */   \
    X(BROADCAST, 98, "broadcast", VIEW, 1, ANY, "E", broadcast)                                    \
    /* axis, step, start, length: result[i] = x[start + i * step]. The step is not 0, and may be   \
     * negative. An empty slice may start anywhere. */                                             \
    X(SLICE, 99, "slice", VIEW, 1, ANY, "iiee", slice)                                             \
    /* (base, patch) axis, step, start: base, with that slice of it replaced by patch. Padding,    \
     * concatenation and slice assignment are all this op. */                                      \
    X(OVERWRITE, 100, "overwrite", VIEW, 2, ANY, "iie", overwrite)                                 \
    /* axis, step, dilation, size: result[.., i, .., j] = x[.., i * step + j * dilation, ..], for  \
     * every window that fits, and at least one does. j is a new last axis. */                     \
    X(WINDOW, 101, "window", VIEW, 1, ANY, "iiie", window)                                         \
                                                                                                   \
    /* combiner (add, mul, max, min, and, or), bit mask of axes, which stay with extent 1. max and \
     * min need an element. f16 and bf16 accumulate in f32, here and in all ops below. */          \
    X(REDUCE, 112, "reduce", OTHER, 1, ANY, "ii", reduce)                                          \
    /* combiner, axis: inclusive */                                                                \
    X(SCAN, 113, "scan", OTHER, 1, ANY, "ii", scan)                                                \
    /* [batch.., m, k] by [batch.., k, n] */                                                       \
    X(MATMUL, 114, "matmul", OTHER, 2, NUMBER, "", matmul)                                         \
    /* (x, i64 indices) axis: result[.., i, ..] = x[.., indices[.., i, ..], ..]. The other extents \
     * agree. An index outside [0, extent) fails the replay. */                                    \
    X(GATHER, 115, "gather", OTHER, 2, ANY, "i", gather)                                           \
    /* (base, i64 indices, updates) combiner or copy, axis: the converse of gather. Updates are    \
     * applied one by one in order of i, each rounded, so with copy the last one wins. */          \
    X(SCATTER, 116, "scatter", OTHER, 3, ANY, "ii", scatter)                                       \
    /* axis, descending (0 or 1): the i64 indices of a stable sort. NaN is greatest; -0 is 0. */   \
    X(ARGSORT, 117, "argsort", OTHER, 1, ANY, "ii", argsort)                                       \
    /* All three have the attributes of rp_convolution. x is [n, channels, space..], w is          \
     * [filters, channels / groups, window..] and y is [n, filters, space..].                      \
     * (x, w) gives y; (dy, w) gives dx, and (x, dy) gives dw, of the spatial extents given. */    \
    X(CONVOLUTION, 118, "convolution", OTHER, 2, FLOAT, "iiiiiiiiiiiii", convolution)              \
    X(CONVOLUTION_DX, 119, "convolution_dx", OTHER, 2, FLOAT, "iiiiiiiiiiiiiE", convolution_dx)    \
    X(CONVOLUTION_DW, 120, "convolution_dw", OTHER, 2, FLOAT, "iiiiiiiiiiiiiE", convolution_dw)    \
    /* (q [.., m, d], k [.., n, d], v [.., n, e], bias [.., m, n]) the bits of an f64 scale,       \
     * causal (0 or 1). With s = scale * q k^T + bias, and -inf where causal and column > row:     \
     * result 0 is softmax(s) v, and result 1 is logsumexp(s) as [.., m, 1], in f32 for f16 and    \
     * bf16. A row of only -inf, or with n = 0, gives zeros and -inf. */                           \
    X(ATTENTION, 121, "attention", OTHER, 4, FLOAT, "ii", attention)                               \
    /* (q, k, v, bias, both results of attention, the gradient of result 0), same attributes:      \
     * the gradients of q, k, v and bias. */                                                       \
    X(ATTENTION_GRADIENT, 122, "attention_gradient", OTHER, 7, FLOAT, "ii", attention_gradient)    \
                                                                                                   \
    /* (inputs.., templates..) how many inputs, the bytes of an id: calls the handler that has     \
     * that id when the graph runs. There is a result of the type of each template, whose          \
     * elements are not read. Without templates, its own value is a bool[0]. */                    \
    X(CUSTOM, 123, "custom", OTHER, RP_ANY_ARITY, ANY, "iI", custom)                               \
    /* (x, communicator) the fields of rp_collective. A stack is a first axis. A rank that gives   \
     * nothing lends only the type of x; one that gets nothing has zeros, or if none does, a       \
     * bool[0]. */                                                                                 \
    X(COLLECTIVE, 124, "collective", OTHER, 2, ANY, "iiei", collective)
/* clang-format on */

typedef enum rp_op {
#define RP_OP_CONSTANT_OF(constant, code, ...) RP_OP_##constant = (code),
    RP_OPS(RP_OP_CONSTANT_OF)
#undef RP_OP_CONSTANT_OF
    RP_OP_END
} rp_op;

#define RP_MAX_ATTRIBUTES 24
#define RP_ANY_ARITY UINT32_MAX

typedef struct rp_op_info {
    const char *name;
    rp_op_class op_class;
    uint32_t arity;
    unsigned dtypes;
    uint32_t letters; /* in the attributes */
    const char *attributes;
} rp_op_info;

extern const rp_op_info rp_op_table[RP_OP_END];

/* NULL for a number that is no op. */
static inline const rp_op_info *rp_op_describe(int64_t op) {
    return op > 0 && op < RP_OP_END && rp_op_table[op].name ? &rp_op_table[op] : NULL;
}

static inline bool rp_op_takes_attributes(rp_op op, uint32_t count) {
    uint32_t letters = rp_op_table[op].letters;
    bool ends_in_list = letters > 0 && rp_op_table[op].attributes[letters - 1] < 'a';
    return ends_in_list ? count + 1 >= letters && count < letters + RP_MAX_RANK : count == letters;
}

static inline bool rp_op_attribute_is_extent(rp_op op, uint32_t index) {
    const rp_op_info *info = &rp_op_table[op];
    if (index < info->letters) {
        return info->attributes[index] == 'e' || info->attributes[index] == 'E';
    }
    return info->letters > 0 && info->attributes[info->letters - 1] == 'E';
}

/* An op with effects runs once in every replay, whether or not anything uses it, and such ops run
 * in the order of the graph. All others are pure. */
static inline bool rp_op_has_effects(rp_op op) {
    return op == RP_OP_CUSTOM || op == RP_OP_COLLECTIVE;
}

/* Whether the op fails on a divisor of zero at this dtype. */
bool rp_op_checks_divisor(rp_op op, rp_dtype dtype);

/* Positions of attributes, for the ops that have several. */
enum {
    RP_SLICE_AXIS,
    RP_SLICE_STEP,
    RP_SLICE_START,
    RP_SLICE_LENGTH
}; /* overwrite too */
enum {
    RP_WINDOW_AXIS,
    RP_WINDOW_STEP,
    RP_WINDOW_DILATION,
    RP_WINDOW_SIZE
};
enum {
    RP_COMBINER,
    RP_COMBINED_AXES
}; /* reduce, scan and scatter */

/* The leading attributes of a convolution, in order. Entries beyond its spatial rank (1 to 3) have
 * a stride and dilation of 1 and no padding. */
typedef struct rp_convolution {
    int64_t groups;
    int64_t stride[3];
    int64_t dilation[3];
    int64_t before[3]; /* zeros added to x */
    int64_t after[3];
} rp_convolution;
#define RP_CONVOLUTION_ATTRIBUTES 13

#endif
