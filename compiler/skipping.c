/* The costs are in cycles of a core that does two multiply-adds or two loads of vectors in each.
 * They were fitted to AVX2. */
#include "compiler/skipping.h"

#include "base/arithmetic.h"

#include <math.h>

enum {
    LEAST_VECTOR_BYTES = 32, /* the costs are not those of narrower machines */
    LEAST_STEPS = 32,
    MOST_STEPS = 64,
    STRIP_BYTES = 24 << 10, /* of the first cache, for the steps of one mask */
    MASK_CYCLES = 32,       /* mostly for mispredicting the last of its bits */
    PACKING_CYCLES = 3,     /* for a vector of the second operand, which is also checked */
    MAKING_CYCLES = 14,     /* for a mask */
    LATENCY = 4,            /* of a multiply-add */
};

#define TILE_CYCLES 0.54 /* for one multiply-add */
#define LOAD_CYCLES 0.56
#define UNEVEN 1.05 /* what a narrower last strip costs, in tasks of unequal length */
#define LEAST_GAIN 1.15

/* Of one row, at the steps of one mask. */
typedef struct cost {
    double fixed;
    double for_each_bit;
} cost;

static void add_strips(cost *sum, int64_t count, int64_t vectors) {
    double strips = vectors > 0 ? (double)count : 0;
    sum->fixed += strips * (double)(MASK_CYCLES + 2 * vectors);
    sum->for_each_bit += strips * fmax(LATENCY, LOAD_CYCLES * (double)(vectors + 1));
}

int64_t rp_count_masks(const rp_skipping *skipping, int64_t depth) {
    return depth / skipping->run * rp_ceil_div(skipping->run, skipping->steps);
}

static rp_skipping with_strips_of(const rp_skipping_request *r, int panels) {
    int vectors = panels * r->panel_vectors;
    int64_t most = rp_min_i64(STRIP_BYTES / r->target->vector_bytes / vectors, MOST_STEPS);
    int64_t pieces = rp_ceil_div(r->run, most - most % r->lanes);
    rp_skipping form = {panels, (int)rp_round_up(rp_ceil_div(r->run, pieces), r->lanes),
                        .run = r->run};

    cost mask = {0};
    add_strips(&mask, r->panels / panels, vectors);
    add_strips(&mask, 1, r->panels % panels * r->panel_vectors);
    double steps = (double)r->run / (double)pieces;
    double multiply_adds = steps * (double)r->panels * r->panel_vectors;
    double in_tiles = TILE_CYCLES * multiply_adds;
    double preparing = MAKING_CYCLES + PACKING_CYCLES * multiply_adds / (double)r->rows;
    double skipping = preparing + mask.fixed + r->density * steps * mask.for_each_bit;
    form.most_kept = (int)((in_tiles - mask.fixed) / mask.for_each_bit);
    form.gain = in_tiles / skipping / (r->panels % panels ? UNEVEN : 1);
    return form;
}

rp_skipping rp_plan_skipping(const rp_skipping_request *request) {
    rp_skipping best = {.gain = LEAST_GAIN};
    if (rp_target_is_gpu(request->target) || request->target->vector_bytes < LEAST_VECTOR_BYTES ||
        request->run < LEAST_STEPS) {
        return best;
    }
    int64_t most = rp_min_i64(rp_min_i64(request->panels, request->most_panels),
                              RP_MOST_STRIP_VECTORS / request->panel_vectors);
    for (int panels = 1; panels <= most; panels++) {
        rp_skipping form = with_strips_of(request, panels);
        best = form.gain > best.gain ? form : best;
    }
    return best;
}

double rp_guess_skipping_gain(const rp_target *target, double density, double rows,
                              double columns) {
    int lanes = target->vector_bytes / (int)sizeof(float);
    rp_skipping form = rp_plan_skipping(&(rp_skipping_request){
        target, density, lanes, .panel_vectors = 1, .rows = (int64_t)fmin(fmax(rows, 1), INT32_MAX),
        .panels = (int64_t)fmin(ceil(columns / lanes), INT32_MAX), .most_panels = INT64_MAX,
        .run = MOST_STEPS});
    return form.panels > 0 ? form.gain : 1;
}
