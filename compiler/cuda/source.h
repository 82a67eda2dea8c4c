/* CUDA C for kernel descriptions. Printing it needs neither the toolkit nor a GPU. */
#ifndef RP_COMPILER_CUDA_SOURCE_H
#define RP_COMPILER_CUDA_SOURCE_H

#include "compiler/generator.h"

/* The header that every kernel includes: the text of prelude.cuh. */
#define RP_CUDA_PRELUDE_NAME "reprise.cuh"
extern const char rp_cuda_prelude[];

/* Appends a source that defines RP_KERNEL_SYMBOL as
 *
 *     void kernel(const u64 *words, i64 first_task, i64 end_task)
 *
 * to be launched on the grid of grid.h. `words` lies in device memory, and holds what a CPU's
 * kernel gets. Runs under the arena's guard. */
void rp_cuda_print(const rp_kernel *kernel, rp_arena *arena, rp_writer *text);

/* Makes cubins or PTX of that source. The first call loads NVRTC. */
RP_MUST_USE rp_status rp_nvrtc_generator(const rp_generator **out_generator);

#endif
