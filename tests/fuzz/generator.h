/* A random graph as it grows. It grows by moves, each of which adds a few nodes. Every node is
 * predicted on the first trial's bindings as it is added; if it is invalid there, too large or too
 * uncertain to be worth checking, the whole move is abandoned by a long jump. So a move is plain
 * code that may try anything, but must own nothing. */
#ifndef RP_TESTS_FUZZ_GENERATOR_H
#define RP_TESTS_FUZZ_GENERATOR_H

#include "tests/fuzz/predict.h"

enum {
    MAX_NODES = 2048,
    MAX_EXPRESSIONS = 8192
};

/* How the elements of a slot are drawn. */
typedef enum flavour {
    WHOLE,    /* small multiples of a half, whose sums are exact and which often tie */
    SMOOTH,   /* floats between -2 and 2; integers up to 100 */
    POSITIVE, /* floats between 1/4 and 4; integers from 1 to 9 */
    WILD,     /* any bits, with the ends of the range, zeros, infinities and NaN often */
    MASK,     /* 0, and now and then -inf */
    INDEX,    /* below the recipe's limit, unless the trial is spoilt */
    DIVISOR,  /* not 0, unless the trial is spoilt */
} flavour;

typedef struct recipe {
    flavour flavour;
    rp_extent limit;
} recipe;

uint64_t draw_element(dice *d, rp_dtype dtype, flavour f, int64_t limit);
/* Binds the slot that `node` declares. A spoilt slot gets a few bad indices or divisors. */
void draw_slot(dice *d, const rp_node *node, const rp_sizes *sizes, recipe r, bool spoilt,
               trial *t);

typedef struct scale {
    int share;              /* of all cases, in percent */
    int64_t elements;       /* the most that a fresh tensor has */
    int64_t least_elements; /* that a picked type should have */
    int64_t extent;         /* rarely exceeded */
    int moves;
    int trials;
} scale;

/* Whether the node's value and its work are in proportion to tensors of that many elements. */
bool is_affordable(const rp_ir *ir, const rp_sizes *sizes, const rp_node *node, int64_t elements);

typedef struct generator {
    dice *dice;
    const scale *scale;
    rp_dtype favourite; /* most values have this dtype, so that they can meet */
    flavour taste;      /* and most slots this flavour */
    bool welcomes_faults;

    rp_arena arena;
    rp_ir *ir;
    rp_extent dims[MAX_DIMS];
    trial *first;
    rp_sizes sizes;
    rp_prediction predictions[MAX_NODES];
    recipe recipes[MAX_NODES];
    rp_indices pool;    /* the values that later moves may use */
    rp_indices results; /* the last value of each move */
    jmp_buf retreat;
} generator;

#define OPERANDS(...)                                                                              \
    (const rp_value[]) {                                                                           \
        __VA_ARGS__                                                                                \
    }
#define ATTRIBUTES(...)                                                                            \
    (const int64_t[]){__VA_ARGS__}, (uint32_t)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* Abandons the move unless the condition holds. */
void need(generator *g, bool condition);

rp_value emit(generator *g, rp_op op, const rp_value *operands, const int64_t *attributes,
              uint32_t attribute_count);
/* `op` is input, state or scalar. */
rp_value declare(generator *g, rp_op op, rp_type type, recipe r);

/* Under the first trial's bindings. */
int64_t value_of(generator *g, rp_extent extent);
int64_t count_of(generator *g, rp_type type);

static inline rp_type type_of(const generator *g, rp_value x) {
    return *rp_ir_type(g->ir, x);
}

static inline rp_type retyped(rp_type type, rp_dtype dtype) {
    type.dtype = dtype;
    return type;
}

static inline rp_type resized(rp_type type, int axis, rp_extent extent) {
    type.shape[axis] = extent;
    return type;
}

/* Single ops, and short runs of them: phrases.c. None of these draws. */
rp_value unary(generator *g, rp_op op, rp_value x);
rp_value binary(generator *g, rp_op op, rp_value a, rp_value b);
/* `b` is broadcast to the shape of `a`. */
rp_value spread(generator *g, rp_op op, rp_value a, rp_value b);
rp_value with_number(generator *g, rp_op op, rp_value a, double number);
rp_value filled(generator *g, rp_type type, double number);
rp_value cast(generator *g, rp_value x, rp_dtype dtype);
rp_value reshape(generator *g, rp_value x, rp_type shape);
/* Adds leading axes as needed. */
rp_value broadcast(generator *g, rp_value x, rp_type shape);
rp_value swap_axes(generator *g, rp_value x, int first, int second);
rp_value flip(generator *g, rp_value x, int axis);
rp_value reduce(generator *g, rp_op combiner, rp_value x, unsigned axes);
rp_value mean(generator *g, rp_value x, unsigned axes);
/* The index of each element along an axis, as i64. */
rp_value positions(generator *g, rp_type shape, int axis);

/* Choices: choices.c. */
rp_dtype pick_dtype(generator *g, unsigned classes);
rp_extent pick_extent(generator *g, int64_t most);
rp_type pick_type(generator *g, rp_dtype dtype, int rank);
int pick_axis(generator *g, rp_type type);
/* Mostly a recent value; else a fresh one. */
rp_value pick_value(generator *g, unsigned classes, int least_rank);
/* Any way of coming by a value of this type. */
rp_value pick_operand(generator *g, rp_type type);
rp_value pick_indices(generator *g, rp_type shape, rp_extent limit);
rp_value pick_scalar(generator *g, rp_dtype dtype);
rp_value fresh(generator *g, rp_type type, flavour f);

/* Moves. Each returns the value that it leads up to. */
typedef rp_value move(generator *g);
move move_source, move_elementwise, move_chain, move_select, move_cast, move_divide, move_views,
    move_pad, move_concatenate, move_assign, move_reduce, move_scan, move_gather, move_scatter,
    move_sort, move_idiom;
move move_matmul, move_dense, move_gates, move_thinned, move_softmax, move_norm, move_cross_entropy,
    move_dropout, move_convolution, move_pool, move_attention, move_optimizer;

/* Parts of moves that others share. */
rp_value assign_into(generator *g, rp_value base);
rp_value scatter_into(generator *g, rp_value base);

/* A value to replace a state with. */
rp_value pick_update(generator *g, rp_value state);

#endif
