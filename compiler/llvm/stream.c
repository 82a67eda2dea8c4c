/* The hardware prefetches only while a loop is reading, and only to the end of a page. A loop that
 * mostly computes would wait for memory in bursts, so it asks for its lines ahead of time. */
#include "compiler/llvm/stream.h"

#include "base/arithmetic.h"

enum {
    AHEAD = 512,        /* elements */
    LONGEST_ROW = 8192, /* that may wait in the cache for its turn */
};

static bool is_stream(const builder *b, const rp_instruction *access, int axis) {
    if (access->kind != RP_DO_LOAD && access->kind != RP_DO_STORE) {
        return false;
    }
    const rp_instruction *index = rp_kernel_at(b->kernel, access->operands[0]);
    bool is_plain = true;
    for (uint32_t i = 0; i < index->term_count; i++) {
        is_plain &= rp_kernel_at(b->kernel, index->terms[i].instruction)->kind == RP_DO_AXIS;
    }
    double bytes =
        rp_kernel_nominal(b->kernel, access->axes) * (double)rp_dtype_size(access->dtype);
    return is_plain && bytes > b->target->panel_bytes &&
           rp_kernel_stride(b->kernel, access->operands[0], axis) == 1;
}

/* In reverse, so that a line that is updated in place is first asked for writing. */
streams find_streams(builder *b, const bool *candidates, uint32_t outer, int axis) {
    streams found = {.indices = RP_NEW(b->arena, bool, b->kernel->body.count)};
    for (uint32_t i = b->kernel->body.count; i-- > 0;) {
        const rp_instruction *access = rp_kernel_at(b->kernel, i);
        if ((!candidates || candidates[i]) && access->axes & outer && is_stream(b, access, axis)) {
            RP_PUSH(b->arena, &found.accesses, i);
            found.indices[access->operands[0]] = true;
        }
    }
    rp_kernel_mark_inputs(b->kernel, found.indices);
    return found;
}

/* A line that is to be written is also taken from the cores that have read it. */
static void prefetch(builder *b, ref address, bool for_writing) {
    LLVMTypeRef word = integer_type(b, 32);
    ref writes = LLVMConstInt(word, for_writing, false);
    ref second_cache = LLVMConstInt(word, 2, false);
    ref data = LLVMConstInt(word, 1, false);
    call_intrinsic(b, "llvm.prefetch", (LLVMTypeRef[]){LLVMTypeOf(address)}, 1,
                   (ref[]){address, writes, second_cache, data}, 4);
}

void ask_for(builder *b, const site *at, const streams *all, int64_t skipped, int64_t count) {
    site s = inner_site(b, at);
    s.wanted = all->indices;
    evaluate(b, &s);
    for (uint32_t i = 0; i < all->accesses.count; i++) {
        const rp_instruction *access = rp_kernel_at(b->kernel, all->accesses.items[i]);
        int64_t size = (int64_t)rp_dtype_size(access->dtype);
        ref start = address_at(b, &s, access);
        for (int64_t offset = skipped * size; offset < (skipped + count) * size;
             offset += RP_CACHE_LINE) {
            prefetch(b, element_at(b, integer_type(b, 8), start, number(b, offset)),
                     access->kind == RP_DO_STORE);
        }
    }
}

void ask_ahead(builder *b, const site *at) {
    const rp_kernel *kernel = b->kernel;
    uint32_t reduced = rp_kernel_axes(kernel, RP_AXIS_REDUCED);
    bool is_wide = at->lanes > b->tiling->lanes.narrow;
    if (!is_wide || at->vector_axis != kernel->axis_count - 1 ||
        (reduced && reduced != 1U << at->vector_axis)) {
        return;
    }
    streams all = find_streams(b, NULL, ~0U, at->vector_axis);
    int64_t row = rp_kernel_length(kernel, reduced);
    ask_for(b, at, &all, rp_max_i64(AHEAD, row <= LONGEST_ROW ? row : 0), at->lanes);
}
