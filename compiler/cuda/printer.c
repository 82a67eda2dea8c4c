/* Statements, and the choice of a printer for each kind of kernel. */
#include "compiler/cuda/printer.h"

#include "base/arithmetic.h"
#include "compiler/cuda/source.h"

#include <stdarg.h>

static void print_line(rp_printer *p, const char *format, va_list values, const char *end) {
    rp_print(p->text, "%*s", 4 * p->depth, "");
    rp_print_list(p->text, format, values);
    rp_print(p->text, "%s\n", end);
}

void rp_cuda_line(rp_printer *p, const char *format, ...) {
    va_list values;
    va_start(values, format);
    print_line(p, format, values, "");
    va_end(values);
}

void rp_cuda_begin(rp_printer *p, const char *format, ...) {
    va_list values;
    va_start(values, format);
    print_line(p, format, values, " {");
    va_end(values);
    rp_cuda_scope inner = {
        p->scope, rp_arena_copy(p->arena, p->scope->known, p->kernel->body.count, sizeof(bool))};
    p->scope = rp_arena_copy(p->arena, &inner, 1, sizeof inner);
    p->depth++;
}

void rp_cuda_end(rp_printer *p) {
    p->scope = p->scope->outer;
    p->depth--;
    rp_cuda_line(p, "}");
}

/* Unless it is told that one resident block will do, ptxas spills registers to fit more. */
void rp_cuda_begin_kernel(rp_printer *p) {
    rp_cuda_line(p, "extern \"C\" __global__ void __launch_bounds__(%d, 1)", p->grid.threads);
    rp_cuda_begin(p, RP_KERNEL_SYMBOL "(const u64 *__restrict__ words, i64 first, i64 end)");
}

void rp_cuda_take_words(rp_printer *p) {
    const rp_kernel *kernel = p->kernel;
    const rp_instruction **accesses =
        RP_NEW(p->arena, const rp_instruction *, kernel->argument_count);
    for (uint32_t i = 0; i < kernel->body.count; i++) {
        const rp_instruction *access = rp_kernel_at(kernel, i);
        if (access->kind == RP_DO_LOAD || access->kind == RP_DO_STORE) {
            accesses[access->immediate] = access;
        }
    }
    for (uint32_t i = 0; i < kernel->argument_count && accesses[i]; i++) {
        const char *type = RP_TEXT(p, "%s%s *", accesses[i]->kind == RP_DO_LOAD ? "const " : "",
                                   rp_cuda_stored_type(accesses[i]->dtype));
        rp_cuda_line(p, "%sa%u = (%s)words[%u];", type, i, type, i);
    }
    for (uint32_t i = 0; i < kernel->parameter_count; i++) {
        rp_cuda_line(p, "const i64 p%u = words[%u];", i, kernel->argument_count + i);
    }
}

/* Division is much quicker in 32 bits. Where an extent is 0 there is no position to divide. */
void rp_cuda_take_position(rp_printer *p, uint32_t axes, const char *variable) {
    const rp_kernel *kernel = p->kernel;
    int64_t length = rp_kernel_length(kernel, axes);
    const char *rest =
        RP_TEXT(p, "%s(%s)", length >= 0 && length <= INT32_MAX ? "u32" : "u64", variable);
    for (int axis = kernel->axis_count; axis-- > 0;) {
        if (!rp_has_bit(axes, axis)) {
            continue;
        }
        rp_extent extent = kernel->axes[axis].extent;
        const char *divisor = rp_cuda_extent(p, extent == 0 ? 1 : extent);
        bool is_outermost = (axes & ((1U << axis) - 1)) == 0;
        rp_cuda_line(p, "i64 x%d = %s;", axis,
                     is_outermost ? rest : RP_TEXT(p, "%s %% %s", rest, divisor));
        rest = RP_TEXT(p, "%s / %s", rest, divisor);
    }
    for (uint32_t i = 0; i < kernel->body.count; i++) {
        const rp_instruction *instruction = rp_kernel_at(kernel, i);
        p->scope->known[i] |= instruction->kind == RP_DO_AXIS && (instruction->axes & axes);
    }
}

void rp_cuda_define(rp_printer *p, uint32_t number, const char *expression) {
    rp_cuda_line(p, "const %s v%u = %s;", rp_dtype_name(rp_kernel_at(p->kernel, number)->dtype),
                 number, expression);
    p->scope->known[number] = true;
}

static const char *load(const rp_printer *p, const rp_instruction *access) {
    const char *mask = rp_cuda_mask(p, access);
    const char *element = rp_cuda_element(p, access);
    return mask ? RP_TEXT(p, "%s ? %s : %s()", mask, element, rp_cuda_stored_type(access->dtype))
                : element;
}

void rp_cuda_evaluate(rp_printer *p, const bool *wanted) {
    bool *known = p->scope->known;
    for (uint32_t i = 0; i < p->kernel->body.count; i++) {
        const rp_instruction *instruction = rp_kernel_at(p->kernel, i);
        bool is_inline = instruction->kind == RP_DO_AFFINE || instruction->kind == RP_DO_CONSTANT;
        bool ready = !known[i] && (is_inline || !wanted || wanted[i]) &&
                     instruction->kind != RP_DO_AXIS && instruction->kind < RP_DO_REDUCE;
        for (uint32_t j = 0; ready && j < rp_input_count(instruction); j++) {
            ready = known[rp_input(instruction, j)];
        }
        if (ready && !is_inline) {
            rp_cuda_define(p, i,
                           instruction->kind == RP_DO_LOAD ? load(p, instruction)
                                                           : rp_cuda_formula(p, instruction));
        }
        known[i] |= ready;
    }
}

void rp_cuda_store(rp_printer *p, const rp_instruction *store, const char *condition) {
    const char *element = rp_cuda_element(p, store);
    const char *value = rp_cuda_value(p, store->operands[1]);
    if (store->op != RP_OP_COPY) {
        rp_dtype wide = rp_dtype_is_half(store->dtype) ? RP_F32 : store->dtype;
        value = rp_cuda_apply(p, store->op, store->dtype,
                              RP_TEXT(p, "%s(%s)", rp_dtype_name(wide), element),
                              rp_cuda_number(p, store->operands[1]));
    }
    const char *mask = rp_cuda_mask(p, store);
    if (mask) {
        condition = condition ? RP_TEXT(p, "%s && %s", condition, mask) : mask;
    }
    rp_cuda_line(p, "%s%s = %s;", condition ? RP_TEXT(p, "if (%s) ", condition) : "", element,
                 value);
}

/* One warp goes through the checks. */
static void print_verdict(rp_printer *p) {
    rp_cuda_begin_kernel(p);
    rp_cuda_line(p, "const u64 *witnesses = words + 2, *limits = witnesses + end;");
    rp_cuda_line(p, "bool hold = true;");
    rp_cuda_begin(p, "for (i64 check = first + threadIdx.x; check < end; check += %d)", RP_WARP);
    rp_cuda_line(p, "const u64 witness = *(const u64 *)witnesses[check];");
    rp_cuda_line(p, "((u64 *)words[1])[check] = witness;");
    rp_cuda_line(p, "hold &= witness < limits[check];");
    rp_cuda_end(p);
    rp_cuda_line(p, "hold = fold<%d, %d, 1>(hold, [](bool a, bool b) { return a && b; });", RP_WARP,
                 RP_WARP);
    rp_cuda_line(p, "if (threadIdx.x == 0) *(u8 *)words[0] = hold;");
    rp_cuda_end(p);
}

void rp_cuda_print(const rp_kernel *kernel, rp_arena *arena, rp_writer *text) {
    static void (*const printers[RP_KERNEL_KINDS])(rp_printer *) = {
        [RP_KERNEL_MAP] = rp_cuda_print_map,
        [RP_KERNEL_REDUCE] = rp_cuda_print_reduction,
        [RP_KERNEL_CONTRACTION] = rp_cuda_print_contraction,
        [RP_KERNEL_SCAN] = rp_cuda_print_scan,
        [RP_KERNEL_SCATTER] = rp_cuda_print_scatter,
        [RP_KERNEL_SORT] = rp_cuda_print_sort,
        [RP_KERNEL_VERDICT] = print_verdict,
    };
    rp_cuda_scope file = {.known = RP_NEW(arena, bool, kernel->body.count)};
    rp_printer p = {kernel, rp_choose_grid(kernel), arena, text, &file, 0};
    rp_print(text, "#include \"%s\"\n\n", RP_CUDA_PRELUDE_NAME);
    printers[kernel->kind](&p);
}
