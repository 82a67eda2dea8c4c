/* A plan: what the compiler makes of a graph, as plain data that is stored, loaded and run without
 * it. Sizes and task counts are extents over the dims that were left varying. */
#ifndef RP_COMPILER_PLAN_H
#define RP_COMPILER_PLAN_H

#include "compiler/kernel.h"
#include "graph/ir.h"

/* A hash that names a kernel's machine code, or a plan. */
typedef struct rp_key {
    uint8_t bytes[16];
} rp_key;

typedef enum rp_place {
    RP_PLACE_INPUT,
    RP_PLACE_STATE,
    RP_PLACE_OUTPUT,
    RP_PLACE_SCALAR,
    RP_PLACE_RANDOM, /* two u64: the seed and the counter */
    RP_PLACE_REPORT, /* a u64 for each check, where the host can read it */
    RP_PLACE_WORKSPACE,
    RP_PLACE_PART, /* of the earlier buffer `slot`, which is in the workspace */
    RP_PLACES
} rp_place;

typedef struct rp_plan_buffer {
    rp_place place;
    uint32_t slot;
    rp_extent bytes;
    uint32_t first_stage; /* in the workspace: the stages through which it holds something */
    uint32_t last_stage;
    rp_extent offset; /* of a part */
} rp_plan_buffer;

/* The address may lie outside the buffer; the kernel's own indices bring it back inside. */
typedef struct rp_argument {
    uint32_t buffer;
    rp_extent byte_offset;
} rp_argument;

typedef RP_VECTOR(rp_extent) rp_extent_list;

/* The kernel receives one word for each argument, then one for each parameter. */
typedef struct rp_launch {
    rp_kernel_kind kind;
    uint32_t kernel;  /* RP_NONE if a library does the work */
    uint32_t product; /* what it then does */
    uint32_t stage;
    uint32_t group; /* that it was lowered from; not stored */
    RP_VECTOR(rp_argument) arguments;
    rp_extent_list parameters;
    rp_extent tasks;
    rp_extent scratch_bytes; /* on a CPU: for each thread */
    uint32_t task_cycles;    /* a rough guess */
    uint32_t block_threads;  /* on a GPU: the size of a block */
    uint32_t block_tasks;    /* and how many tasks one does */
    rp_extent flops;         /* these two may overflow, and then have no value */
    rp_extent bytes;
    rp_indices sources; /* the graph's ops that it computes */
} rp_launch;

/* A matrix for each position of a batch. Strides are in elements. */
typedef struct rp_matrices {
    rp_axis_role outer;
    rp_axis_role inner; /* has the stride 1 */
    rp_extent outer_stride;
    rp_extent batch_stride;
} rp_matrices;

/* A matmul for the target's library. Its launch's arguments are the two operands and the dense
 * result, which is f32 if they are narrower. None of their addresses depends on an input, an output
 * or a range.
 *
 * The launches just before it, in its own stage, may pack the operands. The last of those does so
 * in pieces along the outer axis, each of which is multiplied before the next takes its place. That
 * kernel's tasks are the operand's elements, and its last argument is where element 0 would lie. */
typedef struct rp_product {
    rp_dtype dtype;
    rp_extent extents[RP_PRODUCT_ROLES];
    rp_matrices operands[2];
    uint32_t packed;    /* how many operands are */
    uint32_t in_pieces; /* which of them, if any is packed */
    rp_extent piece;    /* how much of the outer axis a piece has */
} rp_product;

/* The buffer holds a u64 that is below the limit if the op's check held: its greatest index, or
 * whether a divisor was 0. */
typedef struct rp_check {
    uint32_t buffer;
    rp_value source;
    rp_extent limit;
} rp_check;

typedef RP_VECTOR(rp_check) rp_checks;

typedef enum rp_call_kind {
    RP_CALL_CUSTOM,
    RP_CALL_START, /* of a bucket of collectives, which goes on beside the stages that follow */
    RP_CALL_WAIT,  /* for its end */
    RP_CALL_KINDS
} rp_call_kind;

/* What the host does between stages. It is independent of the launches in its stage. */
typedef struct rp_call_step {
    rp_call_kind kind;
    rp_value source; /* of a bucket, its first member */
    uint32_t stage;
    uint32_t group; /* not stored */
    /* A custom op's inputs and then its results. For a bucket, what it gives, or failing that what
     * it gets; and then what it gets. */
    rp_indices buffers;
    uint32_t exchange;    /* a bucket's number */
    uint32_t fingerprint; /* likewise (bucket.h) */
    uint32_t skip;        /* the buffer of a bool: whether its operands are spoiled */
    uint32_t failed;      /* likewise, to be set: whether it failed or was skipped */
} rp_call_step;

/* Launches and calls are sorted by stage, and those of one stage are independent. Every check and
 * call is done, and no state is written, before the stage `commit`, which may be one past the last.
 *
 * A GPU does not wait for the host there. If it has checks, a verdict is launched in the stage
 * before. Its tasks are the checks; its arguments are the guard, the report and their buffers; its
 * parameters are their limits. It copies those buffers to the report, and sets the guard, a bool,
 * to whether all checks hold. Every write to state is masked by the guard. */
typedef struct rp_plan {
    RP_VECTOR(rp_expression) expressions;
    RP_VECTOR(rp_key) kernels;
    RP_VECTOR(rp_plan_buffer) buffers;
    RP_VECTOR(rp_launch) launches;
    RP_VECTOR(rp_product) products;
    RP_VECTOR(rp_call_step) calls;
    rp_checks checks;
    uint32_t stage_count;
    uint32_t commit;
    uint32_t guard;          /* its buffer, or RP_NONE */
    bool outputs_read_state; /* some output is computed from state that the plan has written */
} rp_plan;

void rp_plan_write(const rp_plan *plan, rp_writer *bytes);

/* Whether the bytes are a plan whose indices are in range for `ir`. Runs under the arena's guard.
 */
bool rp_plan_read(rp_bytes bytes, const rp_ir *ir, rp_arena *arena, rp_plan *out_plan);

/* Gives each workspace buffer an offset, so that buffers alive in the same stage never overlap, and
 * returns the size of the workspace. `values` are those of the plan's expressions, and give every
 * buffer a size. Runs under the guard of `scratch`. */
int64_t rp_plan_lay_out(const rp_plan *plan, const int64_t *values, rp_arena *scratch,
                        int64_t *out_offsets);

#endif
