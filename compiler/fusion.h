/* Deciding which values share a kernel, in two steps.
 *
 * First some values are made roots: they are computed once for each element, and could be stored.
 * Every other value is inlined into the roots that use it, at whatever indices they ask for. Then
 * roots are gathered into groups that walk the same elements in the same order. A group becomes a
 * kernel, and stores only the roots that are needed outside it. */
#ifndef RP_COMPILER_FUSION_H
#define RP_COMPILER_FUSION_H

#include "compiler/bucket.h"
#include "compiler/plan.h"
#include "compiler/shape.h"

typedef enum rp_role {
    RP_ROLE_DEAD,
    RP_ROLE_INLINE,
    RP_ROLE_GIVEN, /* in its buffer from the start */
    RP_ROLE_ROOT,
    RP_ROLE_PATCH, /* a root that changes part of the buffer of its operand 0 */
    RP_ROLE_CALL,  /* a custom op, or a result of it: they form a group that is no kernel */
} rp_role;

/* How a value's consumers would evaluate it if it were inlined. */
typedef struct rp_demand {
    uint32_t uses; /* seen through views */
    bool repeated; /* some element more than once */
    bool packed;   /* as the operand of a matmul or of attention */
    bool repacked; /* as the first operand of a matmul, which is packed for each block of columns */
} rp_demand;

typedef struct rp_placement {
    rp_role role;
    rp_demand demand;
    uint32_t buffer;     /* RP_NONE if it is not stored */
    uint32_t group;      /* of a root, a patch or a call */
    uint32_t cost;       /* of computing one element, with all that is inlined into it */
    bool is_row;         /* has one element for each result of its group's reductions */
    bool is_beside_base; /* a patch as large as the one before it, which overlaps no earlier one */
    bool is_done;        /* a patch whose piece is computed in its place, which leaves it no work */
    bool alone;          /* must not share a kernel with what it reads */
} rp_placement;

typedef struct rp_group {
    rp_kernel_kind kind;
    rp_value anchor;    /* the member whose space is the kernel's */
    rp_indices members; /* in the order of the graph */
} rp_group;

typedef struct rp_fusion {
    rp_ir *ir;
    const rp_target *target;
    const rp_buckets *buckets;
    rp_arena *arena;
    rp_plan *plan;
    rp_placement *values;
    const double *densities; /* by value, but for the copies that fusion appends */
    uint32_t random_buffer;
    uint32_t exchange_count;
    RP_VECTOR(rp_group) groups;
} rp_fusion;

/* Fills the plan's buffers and checks, and appends to the graph the copies that bound tensors need.
 * The last outputs belong to `checks`. State that is `staged` is computed in the
 * workspace and copied to its place. */
void rp_choose_roots(rp_fusion *fusion, const rp_checks *checks, const bool *staged);

/* The part of that which finds the patches (chains.c). */
void rp_place_chains(rp_fusion *fusion);

/* Makes a root of each inlined value that takes less memory than the roots stored only for it. */
void rp_hoist_roots(rp_fusion *fusion);

/* Groups the roots, and gives a buffer to each that another group reads. */
void rp_form_groups(rp_fusion *fusion);

/* A new buffer that holds no value of the graph. */
uint32_t rp_add_buffer(rp_fusion *fusion, rp_place place, rp_extent bytes);
/* The buffer of a value; a new one in the workspace if it has none. */
uint32_t rp_buffer_for(rp_fusion *fusion, rp_value value);
/* Makes that buffer part of another. */
uint32_t rp_add_part(rp_fusion *fusion, uint32_t whole, rp_extent offset, rp_value value);
/* A new buffer in the workspace, of the size of `model`. */
uint32_t rp_buffer_like(rp_fusion *fusion, rp_value model);

/* The value whose buffer, if it had one, would hold the elements of `value` in order. */
rp_value rp_without_reshapes(const rp_ir *ir, rp_value value);

/* The space that a root walks when it is a kernel by itself. For a matmul, that of its result. */
rp_space rp_space_of(const rp_fusion *fusion, rp_value root);

#endif
