#include "engine/variant.h"

#include "base/arithmetic.h"

#include <stdlib.h>
#include <string.h>

/* Returns whether any number changed. */
static bool assign(int64_t *to, const int64_t *from, size_t count) {
    bool changed = false;
    for (size_t index = 0; index < count; index++) {
        changed |= to[index] != from[index];
        to[index] = from[index];
    }
    return changed;
}

static bool has_dims(const rp_variant *variant, const rp_ir *ir, const int64_t *dims) {
    size_t count = ir->slots[RP_SLOT_DIM].count;
    return count == 0 || memcmp(variant->sizes.dims, dims, count * sizeof *dims) == 0;
}

static void free_variant(rp_variant *variant, rp_program_table *programs) {
    if (variant->instance) {
        programs->backend->api->release_instance(variant->instance);
        rp_program_table_give_back(programs, variant->program);
    }
    for (int kind = 0; kind < RP_TENSOR_SLOT_KINDS; kind++) {
        free(variant->layouts[kind]);
    }
    rp_sizes_release(&variant->sizes);
    free(variant);
}

static rp_status lay_out(rp_variant *variant, const rp_ir *ir, int kind) {
    variant->layouts[kind] = calloc((size_t)ir->slots[kind].count + 1, sizeof(rp_layout));
    if (!variant->layouts[kind]) {
        return rp_out_of_memory();
    }
    for (uint32_t index = 0; index < ir->slots[kind].count; index++) {
        const rp_type *type = rp_ir_type(ir, ir->slots[kind].items[index].value);
        rp_layout *layout = &variant->layouts[kind][index];
        layout->dtype = type->dtype;
        layout->shape = rp_sizes_shape(&variant->sizes, type);
        RP_TRY(rp_array_measure(layout->dtype, layout->shape, &layout->bytes));
    }
    return RP_OK;
}

static rp_status initialize(rp_variant *variant, const rp_ir *ir, const int64_t *dims,
                            const int64_t *starts) {
    RP_TRY(rp_sizes_create(ir, &variant->sizes));
    assign(variant->sizes.dims, dims, ir->slots[RP_SLOT_DIM].count);
    assign(variant->sizes.starts, starts, ir->slots[RP_SLOT_RANGE].count);
    RP_TRY(rp_sizes_check(ir, &variant->sizes, true));
    variant->starts_hold = true;
    for (int kind = 0; kind < RP_TENSOR_SLOT_KINDS; kind++) {
        RP_TRY(lay_out(variant, ir, kind));
    }
    return RP_OK;
}

/* Puts a new variant last, in place of the oldest if the list is full. */
static rp_status append(rp_variants *variants, rp_program_table *programs, const rp_ir *ir,
                        const int64_t *dims, const int64_t *starts) {
    rp_variant *variant = calloc(1, sizeof *variant);
    if (!variant) {
        return rp_out_of_memory();
    }
    rp_status status = initialize(variant, ir, dims, starts);
    if (status) {
        free_variant(variant, programs);
        return status;
    }
    if (variants->count == RP_COUNT_OF(variants->items)) {
        free_variant(variants->items[--variants->count], programs);
    }
    variants->items[variants->count++] = variant;
    return RP_OK;
}

static rp_status set_starts(rp_variant *variant, const rp_ir *ir, const int64_t *starts) {
    if (assign(variant->sizes.starts, starts, ir->slots[RP_SLOT_RANGE].count) ||
        !variant->starts_hold) {
        variant->starts_hold = false;
        RP_TRY(rp_sizes_check(ir, &variant->sizes, false));
        variant->starts_hold = true;
    }
    return RP_OK;
}

void rp_variants_release(rp_variants *variants, rp_program_table *programs) {
    while (variants->count > 0) {
        free_variant(variants->items[--variants->count], programs);
    }
}

rp_status rp_variants_select(rp_variants *variants, rp_program_table *programs, const rp_ir *ir,
                             const int64_t *dims, const int64_t *starts) {
    size_t position = 0;
    while (position < variants->count && !has_dims(variants->items[position], ir, dims)) {
        position++;
    }
    if (position == variants->count) {
        RP_TRY(append(variants, programs, ir, dims, starts));
        position = variants->count - 1;
    }
    rp_variant *variant = variants->items[position];
    for (; position > 0; position--) {
        variants->items[position] = variants->items[position - 1];
    }
    variants->items[0] = variant;
    return set_starts(variant, ir, starts);
}

/* Dims that a precompiled plan serves use up none of the session's specialisations. Where nothing
 * may be compiled there is nothing to ration, and a miss is to name the dims as they were bound. */
rp_status rp_variant_acquire_program(rp_program_table *programs, rp_graph *graph,
                                     rp_known_graph *known, const int64_t *dims,
                                     rp_build_counts *counts, rp_shared_program **out_program) {
    const rp_supplier *supplier = programs->supplier;
    rp_offer offer = {0};
    if (supplier && !known->has_no_offers) {
        offer = rp_supplier_offer(supplier, graph, dims);
        known->has_no_offers = !offer.graph_is_listed;
    }
    if (offer.listing) {
        dims = offer.listing->dims;
    } else if (!supplier || !supplier->no_jit) {
        dims = rp_known_graph_specialise(known, dims);
    }
    rp_status status = rp_program_table_acquire(programs, graph, dims, counts, out_program);
    rp_offer_release(&offer);
    return status;
}

rp_status rp_variant_build(rp_variant *variant, rp_program_table *programs, rp_graph *graph,
                           rp_known_graph *known, rp_build_counts *counts) {
    RP_TRY(rp_variant_acquire_program(programs, graph, known, variant->sizes.dims, counts,
                                      &variant->program));
    rp_instance *instance = NULL;
    rp_status status = programs->backend->api->instantiate(
        variant->program->program, &variant->sizes, &instance, &variant->workspace_bytes);
    if (status) {
        rp_program_table_give_back(programs, variant->program);
        return status;
    }
    variant->instance = instance;
    return RP_OK;
}
