/* The machines that Reprise generates code for. */
#ifndef RP_COMPILER_TARGET_H
#define RP_COMPILER_TARGET_H

#include "base/status.h"
#include "reprise/array.h"

typedef struct rp_target {
    const char *name;
    int capability;     /* of a GPU, as 10 * major + minor; 0 for a CPU */
    const char *triple; /* these three are LLVM's words */
    const char *cpu;
    const char *features;
    int vector_bytes;
    int vector_registers;
    int panel_bytes; /* how much of a matmul's operand may be kept in the second cache */
    bool has_fma;
    bool converts_f16; /* has instructions between f16 and f32 */
    bool scales;       /* has AVX-512's instruction for x * 2^n */
    bool may_dot;      /* some of its machines have AVX-512's dot products of bf16 */
} rp_target;

static inline bool rp_target_is_gpu(const rp_target *target) {
    return target->capability > 0;
}

/* Whether work may follow a matmul inside its kernel. A GPU leaves matmuls to a library. */
static inline bool rp_target_has_epilogues(const rp_target *target) {
    return !rp_target_is_gpu(target);
}

static inline bool rp_target_has_tensor_cores(const rp_target *target, rp_dtype dtype) {
    return rp_target_is_gpu(target) &&
           (dtype == RP_F16 || (dtype == RP_BF16 && target->capability >= 80));
}

/* The index-th target, or NULL past the last. Of those that one machine runs, the better is first.
 */
const rp_target *rp_target_at(size_t index);

/* Whether a machine that runs code for `machine` also runs that for `code`. */
bool rp_target_includes(const rp_target *machine, const rp_target *code);

/* The best target for a GPU of that capability, or NULL. */
const rp_target *rp_target_for_gpu(int capability);

/* NULL or "native" gives the best target that this machine's CPU runs. */
RP_MUST_USE rp_status rp_target_find(const char *name, const rp_target **out_target);

#endif
