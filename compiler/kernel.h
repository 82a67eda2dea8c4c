/* A kernel description: a nest of axes and a body of scalar instructions, for any target.
 *
 * It stands alone. An extent in it is a constant, or a handle whose index is that of a parameter,
 * and it reaches memory only through numbered arguments. Two launches that differ only in those
 * share their code. Generators choose the loops, the tiles and what becomes a vector. */
#ifndef RP_COMPILER_KERNEL_H
#define RP_COMPILER_KERNEL_H

#include "base/bytes.h"
#include "graph/extent.h"
#include "graph/op.h"

#define RP_MAX_AXES 16

/* Products in one contraction. Such siblings have the same axes. */
#define RP_MOST_SIBLINGS 4

/* A product counts the zeros of its first operand in so few parts that like layers share a kernel.
 */
#define RP_SHARES 8

typedef enum rp_kernel_kind {
    RP_KERNEL_MAP,
    RP_KERNEL_REDUCE, /* in stages: one reduction may need another's result */
    RP_KERNEL_CONTRACTION,
    RP_KERNEL_SCAN, /* from here on, the reduced axes must be walked in order */
    RP_KERNEL_SCATTER,
    RP_KERNEL_SORT,
    RP_KERNEL_VERDICT,   /* has no body: see rp_plan */
    RP_KERNEL_ATTENTION, /* see attention.h; in a plan, its launch is a contraction */
    RP_KERNEL_KINDS
} rp_kernel_kind;

typedef enum rp_axis_role {
    RP_AXIS_PARALLEL,
    RP_AXIS_ROW,    /* parallel too, and a contraction's second operand does not depend on it */
    RP_AXIS_COLUMN, /* likewise for the first operand */
    RP_AXIS_REDUCED,
    RP_AXIS_CARRIED, /* only in attention, along a value */
    RP_AXIS_ROLES
} rp_axis_role;

#define RP_PRODUCT_ROLES (RP_AXIS_REDUCED + 1)

typedef struct rp_axis {
    rp_extent extent;
    rp_axis_role role;
} rp_axis;

/* Each comment gives (operands) and the meaning of the immediate. Indices are i64, masks bool. */
typedef enum rp_instruction_kind {
    RP_DO_AXIS,      /* the axis's number; only ever a term of an affine */
    RP_DO_AFFINE,    /* an extent: that plus the sum of the terms */
    RP_DO_QUOTIENT,  /* (index) an extent; any value unless index >= 0 and the extent > 0 */
    RP_DO_REMAINDER, /* likewise */
    RP_DO_BELOW,     /* (index) an extent: whether 0 <= index < it */
    RP_DO_CONSTANT,  /* its bits */
    RP_DO_LOAD,      /* (index, [mask]) the argument; any value where the mask is false */
    RP_DO_OPERAND,   /* (x) a part of attention: x is an element of that operand */
    RP_DO_RESULT,    /* likewise: an element of that result */
    RP_DO_COMPUTE,   /* (those of the elementwise op) */
    RP_DO_RANDOM,    /* (element, seed, counter) the draw, an extent */
    RP_DO_REDUCE,    /* (x) combined by `op` over the reduced axes */
    RP_DO_SCAN,      /* (x) combined by `op` up to this point on them */
    RP_DO_PRODUCT, /* (a, b) the sum of a * b over them; a guess at the RP_SHARES of a that are 0 */
    RP_DO_SORT,    /* (key) whether descending: the position whose key has this rank */
    RP_DO_STORE,   /* (index, x, [mask]) the argument; combined by `op` unless that is a copy */
} rp_instruction_kind;

typedef struct rp_term {
    uint32_t instruction;
    rp_extent coefficient;
} rp_term;

/* An instruction that uses a load of memory that the kernel also stores to needs the old value. */
typedef struct rp_instruction {
    rp_instruction_kind kind;
    rp_op op;
    rp_dtype dtype;
    uint32_t operand_count;
    uint32_t operands[3];
    uint32_t term_count;
    const rp_term *terms;
    int64_t immediate;
    uint32_t axes; /* the mask of those that its value depends on */
} rp_instruction;

/* Of axes with one role, the first is outermost. Operands come before their uses. */
typedef struct rp_kernel {
    rp_kernel_kind kind;
    int axis_count;
    rp_axis axes[RP_MAX_AXES];
    uint32_t argument_count;
    uint32_t parameter_count;
    RP_VECTOR(rp_instruction) body;
} rp_kernel;

static inline const rp_instruction *rp_kernel_at(const rp_kernel *kernel, uint32_t index) {
    return &kernel->body.items[index];
}

/* Operands, then the instructions of terms. */
static inline uint32_t rp_input_count(const rp_instruction *instruction) {
    return instruction->operand_count + instruction->term_count;
}

static inline uint32_t rp_input(const rp_instruction *instruction, uint32_t i) {
    return instruction->term_count ? instruction->terms[i].instruction : instruction->operands[i];
}

bool rp_immediate_is_extent(rp_instruction_kind kind);

uint32_t rp_kernel_axes(const rp_kernel *kernel, rp_axis_role role);

/* How many positions the axes have together: -1 if that varies, and what heuristics take it to be.
 */
int64_t rp_kernel_length(const rp_kernel *kernel, uint32_t axes);
double rp_kernel_nominal(const rp_kernel *kernel, uint32_t axes);

/* The first instruction of a kind, or RP_NONE. */
uint32_t rp_kernel_find(const rp_kernel *kernel, rp_instruction_kind kind);

typedef struct rp_siblings {
    int count;
    uint32_t products[RP_MOST_SIBLINGS];
    uint32_t operands[2][RP_MOST_SIBLINGS];
    int copies[2]; /* by operand: 1 if all have the same, and else `count` */
} rp_siblings;

rp_siblings rp_kernel_siblings(const rp_kernel *kernel);

/* Marks all that the marked instructions need. */
void rp_kernel_mark_inputs(const rp_kernel *kernel, bool *marked);
/* For each instruction, whether it is `root` or that needs it. */
bool *rp_kernel_needs(const rp_kernel *kernel, uint32_t root, rp_arena *arena);

/* Whether the marked instructions see only the row-major position on the axes. */
bool rp_kernel_walks_as_one(const rp_kernel *kernel, const bool *marked, uint32_t axes);

/* How far an index moves when the axis moves by 1; RP_EXTENT_INVALID if that is not one number. */
rp_extent rp_kernel_stride(const rp_kernel *kernel, uint32_t index, int axis);

/* Whether generated code for the op calls the C library for each element. */
bool rp_op_calls_library(rp_op op, rp_dtype dtype);

/* About how many simple vector instructions the op takes. */
uint32_t rp_op_cost(rp_op op, rp_dtype dtype);

/* Equal descriptions, and only they, give equal bytes. */
void rp_kernel_write(const rp_kernel *kernel, rp_writer *bytes);
void rp_kernel_print(const rp_kernel *kernel, rp_writer *text);
const char *rp_kernel_kind_name(rp_kernel_kind kind);

#endif
