/* What the library asks of the module that holds LLVM. The module has its own copy of the code that
 * it shares with the library, so only plain data crosses. */
#ifndef RP_COMPILER_GENERATOR_H
#define RP_COMPILER_GENERATOR_H

#include "compiler/kernel.h"
#include "compiler/target.h"

/* The one function in a kernel's object. `words` holds the addresses of its arguments, then its
 * parameters. `scratch` belongs to the calling thread, and is aligned to a cache line. */
typedef void rp_kernel_function(const uint64_t *words, int64_t first_task, int64_t end_task,
                                void *scratch);
#define RP_KERNEL_SYMBOL "kernel"

/* An `int (void)` that kernels may call: whether to use the dot products of bf16. */
#define RP_HAS_DOTS_SYMBOL "has_dots"

typedef enum rp_code_form {
    RP_CODE_OBJECT, /* relocatable ELF, or a cubin */
    RP_CODE_ASSEMBLY,
} rp_code_form;

typedef struct rp_generator {
    const char *compiler_hash;
    /* Appends the code to `output`, or else the reason why there is none. Any thread may call it.
     */
    rp_code (*generate)(const rp_kernel *kernel, const rp_target *target, rp_code_form form,
                        rp_writer *output);
} rp_generator;

#define RP_GENERATOR_SYMBOL "rp_llvm_generator"

#endif
