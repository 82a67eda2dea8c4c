/* The machines that Reprise generates code for. */
#ifndef RP_COMPILER_TARGET_H
#define RP_COMPILER_TARGET_H

#include "base/status.h"

#include <stdbool.h>

typedef struct rp_target {
    const char *name;
    const char *triple; /* these three are LLVM's words */
    const char *cpu;
    const char *features;
    int vector_bytes;
    int vector_registers;
    int panel_bytes; /* how much of a matmul's operand may be kept in a core's second cache */
    bool has_fma;
    bool converts_f16; /* has instructions between f16 and f32 */
    bool scales;       /* has AVX-512's instruction for x * 2^n */
} rp_target;

/* NULL or "native" gives the best target that this machine runs. */
RP_MUST_USE rp_status rp_target_find(const char *name, const rp_target **out_target);

#endif
