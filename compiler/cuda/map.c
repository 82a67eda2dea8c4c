/* A thread takes a few neighbouring positions, and moves each operand's share of them with one
 * access. Whether addresses are aligned for that is known only at run time, so the step is a
 * template over the number of lanes, and a kernel that cannot take the wide one takes the narrow
 * one in turn. */
#include "compiler/cuda/printer.h"

#include "base/arithmetic.h"

static bool packs(const rp_printer *p, const rp_instruction *access) {
    return rp_access_packs(p->kernel, access, p->grid.lanes);
}

static const char *pack_type(const rp_printer *p, const rp_instruction *access) {
    return RP_TEXT(p, "Pack<%s, Lanes>", rp_cuda_stored_type(access->dtype));
}

/* Loads the packs, and notes where those of the stores will go. */
static void open_packs(rp_printer *p) {
    for (uint32_t i = 0; i < p->kernel->body.count; i++) {
        const rp_instruction *access = rp_kernel_at(p->kernel, i);
        if (!packs(p, access)) {
            continue;
        }
        const char *type = pack_type(p, access);
        const char *element = rp_cuda_element(p, access);
        const char *mask = rp_cuda_mask(p, access);
        if (access->kind == RP_DO_STORE) {
            rp_cuda_line(p, "%s out%u, *const to%u = (%s *)&%s;", type, i, i, type, element);
        } else if (mask) {
            rp_cuda_line(p, "const auto in%u = %s ? *(const %s *)&%s : %s();", i, mask, type,
                         element, type);
        } else {
            rp_cuda_line(p, "const auto in%u = *(const %s *)&%s;", i, type, element);
        }
    }
}

static void close_packs(rp_printer *p) {
    for (uint32_t i = 0; i < p->kernel->body.count; i++) {
        const rp_instruction *store = rp_kernel_at(p->kernel, i);
        if (store->kind == RP_DO_STORE && packs(p, store)) {
            const char *mask = rp_cuda_mask(p, store);
            rp_cuda_line(p, "%s*to%u = out%u;", mask ? RP_TEXT(p, "if (%s) ", mask) : "", i, i);
        }
    }
}

static void print_position(rp_printer *p) {
    for (uint32_t i = 0; i < p->kernel->body.count; i++) {
        const rp_instruction *load = rp_kernel_at(p->kernel, i);
        if (load->kind == RP_DO_LOAD && packs(p, load)) {
            rp_cuda_define(p, i, RP_TEXT(p, "in%u.lane[lane]", i));
        }
    }
    rp_cuda_evaluate(p, NULL);
    for (uint32_t i = 0; i < p->kernel->body.count; i++) {
        const rp_instruction *store = rp_kernel_at(p->kernel, i);
        if (store->kind == RP_DO_STORE && packs(p, store)) {
            rp_cuda_line(p, "out%u.lane[lane] = %s;", i, rp_cuda_value(p, store->operands[1]));
        } else if (store->kind == RP_DO_STORE) {
            rp_cuda_store(p, store, NULL);
        }
    }
}

static void print_step(rp_printer *p) {
    const rp_kernel *kernel = p->kernel;
    int axis = kernel->axis_count - 1;
    bool *same_in_all_lanes = RP_NEW(p->arena, bool, kernel->body.count);
    for (uint32_t i = 0; i < kernel->body.count; i++) {
        same_in_all_lanes[i] = !rp_has_bit(rp_kernel_at(kernel, i)->axes, axis);
    }
    rp_cuda_begin(p,
                  "template <int Lanes> DEVICE void step(const u64 *__restrict__ words, i64 at)");
    rp_cuda_take_words(p);
    rp_cuda_take_position(p, ~0U, "at");
    rp_cuda_evaluate(p, same_in_all_lanes);
    open_packs(p);
    rp_cuda_line(p, "#pragma unroll");
    rp_cuda_begin(p, "for (int lane = 0; lane < Lanes; lane++, x%d++)", axis);
    print_position(p);
    rp_cuda_end(p);
    close_packs(p);
    rp_cuda_end(p);
    rp_print(p->text, "\n");
}

static void require_multiple(int *multiples, const rp_kernel *kernel, rp_extent extent, int of) {
    if (!rp_extent_is_constant(extent)) {
        multiples[kernel->argument_count + rp_extent_index(extent)] = of;
    }
}

/* What must hold of the words for the wide step. */
static const char *alignment_test(const rp_printer *p) {
    const rp_kernel *kernel = p->kernel;
    int lanes = p->grid.lanes;
    uint32_t word_count = kernel->argument_count + kernel->parameter_count;
    int *multiples = RP_NEW(p->arena, int, word_count);
    if (kernel->axis_count > 1) {
        require_multiple(multiples, kernel, kernel->axes[kernel->axis_count - 1].extent, lanes);
    }
    for (uint32_t i = 0; i < kernel->body.count; i++) {
        const rp_instruction *access = rp_kernel_at(kernel, i);
        if (packs(p, access)) {
            const rp_instruction *index = rp_kernel_at(kernel, access->operands[0]);
            multiples[access->immediate] = lanes * (int)rp_dtype_size(access->dtype);
            for (uint32_t j = 0; j < index->term_count; j++) {
                require_multiple(multiples, kernel, index->terms[j].coefficient, lanes);
            }
        }
    }
    const char *test = NULL;
    for (int multiple = RP_PACK_BYTES; multiple > 1; multiple /= 2) {
        const char *words = NULL;
        for (uint32_t i = 0; i < word_count; i++) {
            if (multiples[i] == multiple) {
                words = RP_TEXT(p, "%s%swords[%u]", words ? words : "", words ? " | " : "", i);
            }
        }
        if (words) {
            test = RP_TEXT(p, "%s%s(%s) %% %d == 0", test ? test : "", test ? " && " : "", words,
                           multiple);
        }
    }
    return test;
}

void rp_cuda_print_map(rp_printer *p) {
    int lanes = p->grid.lanes;
    const char *thread = RP_TEXT(p, "i64(blockIdx.x) * %d + threadIdx.x", p->grid.threads);
    if (lanes == 1) {
        rp_cuda_begin_kernel(p);
        rp_cuda_line(p, "const i64 at = first + %s;", thread);
        rp_cuda_line(p, "if (at >= end) return;");
        rp_cuda_take_words(p);
        rp_cuda_take_position(p, ~0U, "at");
        print_position(p);
        rp_cuda_end(p);
        return;
    }
    print_step(p);
    rp_cuda_begin_kernel(p);
    rp_cuda_line(p, "const i64 at = first + %d * (%s);", lanes, thread);
    rp_cuda_line(p, "const bool aligned = %s;", alignment_test(p));
    rp_cuda_line(p, "if (aligned && at + %d <= end) return step<%d>(words, at);", lanes, lanes);
    rp_cuda_line(p, "#pragma unroll 1");
    rp_cuda_line(p,
                 "for (i64 each = at; each < op::min(at + %d, end); each++) step<1>(words, each);",
                 lanes);
    rp_cuda_end(p);
}
