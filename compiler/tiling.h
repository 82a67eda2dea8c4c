/* How a kernel description is laid on a CPU: its tasks, its vectors and its blocks.
 *
 * The choice depends on the description and the target alone, never on the number of threads, and
 * is made without LLVM, because the plan needs the count of tasks and the size of the scratch. */
#ifndef RP_COMPILER_TILING_H
#define RP_COMPILER_TILING_H

#include "compiler/kernel.h"
#include "compiler/skipping.h"
#include "compiler/tiling_attention.h"

/* Some axes, taken as one in row-major order, and cut into pieces of `chunk` positions. */
typedef struct rp_cut {
    uint32_t axes;
    int64_t chunk;
} rp_cut;

/* A task is one piece of each cut. The last cut's piece changes fastest. */
#define RP_CUTS 3

#define RP_MOST_LANES 64
#define RP_MOST_TILE_ROWS 8 /* each may need a register for its address */

/* A loop takes wide steps while it can, and narrow ones after; the last may be masked. */
typedef struct rp_lanes {
    int wide;
    int narrow;
} rp_lanes;

/* The walks that a kernel makes along its reduced axes, for each of its rows. */
typedef struct rp_sweeps {
    uint32_t count;
    uint32_t longest; /* the one that computes most */
    uint32_t *after;  /* by instruction: how many sweeps must be over before it is known */
    bool **needed;    /* by sweep, then by instruction */
    uint32_t
        *stash; /* by instruction: where it waits in the scratch for later sweeps, or RP_NONE */
    uint32_t stash_count;
} rp_sweeps;

/* How a contraction's tile gets an operand. */
typedef enum rp_feed {
    RP_FEED_DIRECT, /* from where it lies */
    RP_FEED_ACROSS, /* from the scratch, filled by vectors that run along its rows or columns */
    RP_FEED_ALONG,  /* from the scratch, filled by vectors that run along the depth */
} rp_feed;

typedef struct rp_blocking {
    int tile_rows; /* of accumulators */
    int tile_vectors;
    int64_t rows; /* these two of a task */
    int64_t columns;
    int64_t depth;     /* of one block */
    bool is_deep;      /* there may be several blocks */
    bool rows_first;   /* the cut of the rows comes before that of the columns */
    int64_t left_rows; /* that are packed at once: those of one task or more */
    int64_t stretch;   /* steps of a tile between two pauses for prefetching */
    rp_feed feeds[2];
    int64_t left_stride; /* in elements, between the lines of the first operand's copy */
    int64_t offsets[3];  /* in the scratch: both operands' copies, and the sums */
    int64_t spacings[3]; /* from one sibling's to the next one's; 0 if they share it */
    int64_t sum_stride;  /* in elements, between the rows of the sums */
    rp_skipping skipping;
} rp_blocking;

/* Of a task's rows, and not only those of one row of tiles. */
static inline bool rp_keeps_all_sums(const rp_blocking *blocking) {
    return blocking->is_deep || blocking->skipping.panels > 0;
}

typedef struct rp_tiling {
    rp_cut cuts[RP_CUTS];
    rp_lanes lanes;
    uint32_t task_cycles;
    int64_t scratch_bytes;
    int64_t scratch_per_position; /* more bytes, for each position on the reduced axes */

    rp_attention_blocking attention;
    rp_blocking blocking; /* of a contraction */
    bool has_pairs;       /* of bf16, which it may multiply two steps at a time */
    rp_blocking pairs;    /* the same blocks, with the depth counted in those */

    /* The rest is for the other kinds. */
    int vector_axis; /* -1 if there is none */
    rp_sweeps sweeps;
} rp_tiling;

#define RP_CACHE_LINE 64

/* A scratch begins with a u64 that is 0 before a thread's first task of a launch. */
#define RP_SCRATCH_HEADER 64

/* Runs under the arena's guard. */
rp_tiling rp_tile(const rp_kernel *kernel, const rp_target *target, rp_arena *arena);
void rp_tiling_print(const rp_kernel *kernel, const rp_tiling *tiling, rp_writer *text);

/* The width of the tiles that suit a contraction with few rows. */
int rp_panel_width(const rp_target *target, rp_dtype dtype);

/* The parts of rp_tile. */
rp_tiling rp_tile_contraction(const rp_kernel *kernel, const rp_target *target, rp_arena *arena);
rp_tiling rp_tile_attention(const rp_kernel *kernel, const rp_target *target);
rp_sweeps rp_plan_sweeps(const rp_kernel *kernel, bool may_stash, rp_arena *arena);

#endif
