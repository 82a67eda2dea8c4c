/* How a kernel description is laid on a GPU. Like a CPU's tiling, the choice depends on the
 * description alone, and the plan and the printer each make it for themselves.
 *
 * A task is a position of a map; a row of a reduction, a scan or a sort; one worker's share of a
 * row of a scatter; or a tile of a contraction. */
#ifndef RP_COMPILER_CUDA_GRID_H
#define RP_COMPILER_CUDA_GRID_H

#include "compiler/kernel.h"

enum {
    RP_WARP = 32,
    RP_PACK_BYTES = 16,      /* the most that a thread moves with one access */
    RP_TILE = 16,            /* rows, columns and depth of a contraction's tile */
    RP_SORT_SCRATCH = 2 * 16 /* bytes for each element: two copies of its key and position */
};

typedef struct rp_grid {
    int threads; /* of a block */
    int tasks;   /* of a block */
    int lanes;   /* of a map: the neighbouring positions that one thread takes */
    int workers; /* the threads that share a row */
    int spacing; /* of those within the block: 1, or else neighbours take neighbouring rows */
} rp_grid;

rp_grid rp_choose_grid(const rp_kernel *kernel);

/* Whether a map can make the access for all of `lanes` at once, if its address is aligned and each
 * parameter among the coefficients of its index is a multiple of `lanes`. */
bool rp_access_packs(const rp_kernel *kernel, const rp_instruction *access, int lanes);

#endif
