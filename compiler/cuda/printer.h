/* What the printers of all kinds of kernel share: lines, scopes, and a body's instructions as C++.
 *
 * Argument n is called an, parameter n pn, the position on axis n xn, and the value of instruction
 * n vn. Indices and constants have no name, and are written out where they are used. */
#ifndef RP_COMPILER_CUDA_PRINTER_H
#define RP_COMPILER_CUDA_PRINTER_H

#include "compiler/cuda/grid.h"

typedef struct rp_cuda_scope {
    struct rp_cuda_scope *outer;
    bool *known; /* by instruction: whether its value can be used here */
} rp_cuda_scope;

typedef struct rp_printer {
    const rp_kernel *kernel;
    rp_grid grid;
    rp_arena *arena;
    rp_writer *text;
    rp_cuda_scope *scope;
    int depth;
} rp_printer;

/* Text that lasts as long as the printer. */
#define RP_TEXT(p, ...) rp_arena_format((p)->arena, __VA_ARGS__)

RP_PRINTF(2) void rp_cuda_line(rp_printer *p, const char *format, ...);
/* Prints a line that ends in a brace. What is defined up to its match is forgotten there. */
RP_PRINTF(2) void rp_cuda_begin(rp_printer *p, const char *format, ...);
void rp_cuda_end(rp_printer *p);

void rp_cuda_begin_kernel(rp_printer *p);
/* Names the arguments and parameters. */
void rp_cuda_take_words(rp_printer *p);
/* Defines the positions on some axes from the variable that has their row-major position. */
void rp_cuda_take_position(rp_printer *p, uint32_t axes, const char *variable);

/* Defines each value that can be computed here, if `wanted` has it or is NULL. */
void rp_cuda_evaluate(rp_printer *p, const bool *wanted);
/* Defines a value that the caller has computed. */
void rp_cuda_define(rp_printer *p, uint32_t number, const char *expression);
/* `condition` may be NULL. */
void rp_cuda_store(rp_printer *p, const rp_instruction *store, const char *condition);

/* Expressions. */
const char *rp_cuda_value(const rp_printer *p, uint32_t number);
/* The same, but an f16 or a bf16 becomes an f32. */
const char *rp_cuda_number(const rp_printer *p, uint32_t number);
const char *rp_cuda_extent(const rp_printer *p, rp_extent extent);
const char *rp_cuda_length(const rp_printer *p, uint32_t axes);
const char *rp_cuda_constant(const rp_printer *p, rp_dtype dtype, uint64_t bits);
/* The terms of an index that depend on one of the axes, as a u64. */
const char *rp_cuda_terms(const rp_printer *p, const rp_instruction *index, uint32_t axes);
/* The element that a load or a store is about, and the mask that it has, or NULL. */
const char *rp_cuda_element(const rp_printer *p, const rp_instruction *access);
const char *rp_cuda_mask(const rp_printer *p, const rp_instruction *access);
/* An op of two operands of `dtype`, which are numbers in the sense above. */
const char *rp_cuda_apply(const rp_printer *p, rp_op op, rp_dtype dtype, const char *x,
                          const char *y);
/* That of an instruction which is no load, store or fold. */
const char *rp_cuda_formula(const rp_printer *p, const rp_instruction *instruction);

/* A bool lies in memory as a byte that may have any value. */
const char *rp_cuda_stored_type(rp_dtype dtype);

/* The kinds of kernel. */
void rp_cuda_print_map(rp_printer *p);
void rp_cuda_print_reduction(rp_printer *p);
void rp_cuda_print_scan(rp_printer *p);
void rp_cuda_print_scatter(rp_printer *p);
void rp_cuda_print_sort(rp_printer *p);
void rp_cuda_print_contraction(rp_printer *p);

#endif
