/* Adding nodes, and the course of a whole case: moves, then updates and outputs, then trials. */
#include "tests/fuzz/generator.h"

#include <stdlib.h>
#include <string.h>

/* Small cases find faults in logic, many to the second; large ones reach whole vectors, tiles,
 * blocks and threads. */
static const scale scales[] = {
    {.share = 55, .elements = 200, .extent = 9, .moves = 10, .trials = 4},
    {.share = 33, .elements = 5000, .extent = 70, .moves = 7, .trials = 4},
    {.share = 12,
     .elements = 150000,
     .least_elements = 40000,
     .extent = 1200,
     .moves = 3,
     .trials = 3},
};

static const struct {
    move *make;
    int weight;
} moves[] = {
    {move_source, 4},      {move_elementwise, 16}, {move_chain, 6},         {move_select, 5},
    {move_idiom, 6},       {move_cast, 7},         {move_divide, 3},        {move_views, 16},
    {move_pad, 3},         {move_concatenate, 3},  {move_assign, 3},        {move_reduce, 10},
    {move_scan, 3},        {move_gather, 4},       {move_scatter, 4},       {move_sort, 2},
    {move_matmul, 6},      {move_dense, 6},        {move_gates, 5},         {move_thinned, 4},
    {move_softmax, 4},     {move_norm, 4},         {move_cross_entropy, 2}, {move_dropout, 1},
    {move_convolution, 6}, {move_pool, 2},         {move_attention, 4},     {move_optimizer, 2},
};

/* How far a value may outgrow the fresh tensors of its scale. */
enum {
    GROWTH = 2,
    WORK_PER_ELEMENT = 200
};

void need(generator *g, bool condition) {
    if (!condition) {
        longjmp(g->retreat, 1);
    }
}

static void evaluate_extents(generator *g) {
    const rp_extents *table = g->ir->extents;
    rp_expressions_evaluate(table->expressions.items,
                            (uint32_t)rp_min_i64(table->expressions.count, MAX_EXPRESSIONS),
                            g->sizes.dims, g->sizes.starts, g->sizes.values);
}

int64_t value_of(generator *g, rp_extent extent) {
    if (rp_extent_is_constant(extent)) {
        return extent;
    }
    need(g, extent != RP_EXTENT_INVALID && rp_extent_index(extent) < MAX_EXPRESSIONS);
    evaluate_extents(g);
    int64_t value = rp_extent_value(g->sizes.values, extent);
    need(g, value != RP_EXTENT_INVALID);
    return value;
}

int64_t count_of(generator *g, rp_type type) {
    int64_t count = 1;
    for (int axis = 0; axis < type.rank; axis++) {
        int64_t extent = value_of(g, type.shape[axis]);
        need(g, extent >= 0 && rp_checked_mul(count, extent, &count));
    }
    return count;
}

/* With empty axes counted as 1, since a reduction makes them so. */
static double volume_of(const rp_sizes *sizes, const rp_type *type) {
    double volume = 1;
    for (int axis = 0; axis < type->rank; axis++) {
        volume *= (double)rp_max_i64(rp_extent_value(sizes->values, type->shape[axis]), 1);
    }
    return volume;
}

/* Roughly what it takes to predict the node, in steps of a matmul. */
static double work_of(const rp_ir *ir, const rp_sizes *sizes, const rp_node *node) {
    if (node->operand_count < 2) {
        return 0;
    }
    const rp_type *first = rp_ir_type(ir, node->operands[0]);
    const rp_type *second = rp_ir_type(ir, node->operands[1]);
    rp_type w = node->op == RP_OP_CONVOLUTION_DW ? node->type : *second;
    const rp_type *y = node->op == RP_OP_CONVOLUTION      ? &node->type
                       : node->op == RP_OP_CONVOLUTION_DX ? first
                                                          : second;
    switch (node->op) {
    case RP_OP_MATMUL:
        return volume_of(sizes, &node->type) *
               (double)rp_extent_value(sizes->values, w.shape[w.rank - 2]);
    case RP_OP_CONVOLUTION:
    case RP_OP_CONVOLUTION_DX:
    case RP_OP_CONVOLUTION_DW:
        w = resized(w, 0, 1);
        return 8 * volume_of(sizes, y) * volume_of(sizes, &w);
    case RP_OP_ATTENTION:
    case RP_OP_ATTENTION_GRADIENT:
        return 8 * (volume_of(sizes, first) + volume_of(sizes, &node->type)) *
               (double)rp_extent_value(sizes->values, second->shape[second->rank - 2]);
    default:
        return 0;
    }
}

bool is_affordable(const rp_ir *ir, const rp_sizes *sizes, const rp_node *node, int64_t elements) {
    return volume_of(sizes, &node->type) <= (double)(GROWTH * elements) &&
           work_of(ir, sizes, node) <= (double)(WORK_PER_ELEMENT * elements);
}

static void check_constraints(generator *g, uint32_t first) {
    for (uint32_t i = first; i < g->ir->constraints.count; i++) {
        rp_constraint c = g->ir->constraints.items[i];
        int64_t left = value_of(g, c.left);
        int64_t right = value_of(g, c.right);
        need(g, (c.equal ? left == right : left <= right) || value_of(g, c.unless_zero) == 0);
    }
}

static void check_prediction(generator *g, const rp_prediction *p) {
    need(g, p->fault == RP_FAULT_NEVER || g->welcomes_faults);
    for (int k = 0; k < RP_MAX_RESULTS && p->results[k].low.data && !p->tainted; k++) {
        need(g, rp_bounds_count_loose(&p->results[k]) <= rp_array_count(&p->results[k].low) / 16);
    }
}

/* A node that is abandoned stays in the IR, where nothing uses it. */
static rp_value add_node(generator *g, const rp_node *node) {
    need(g, g->ir->nodes.count < MAX_NODES);
    uint32_t constraints = g->ir->constraints.count;
    rp_value value = RP_NONE;
    rp_status status = rp_ir_add(g->ir, node, &value);
    bool valid = !status;
    rp_status_free(status);
    need(g, valid);
    check_constraints(g, constraints);
    return value;
}

rp_value emit(generator *g, rp_op op, const rp_value *operands, const int64_t *attributes,
              uint32_t attribute_count) {
    rp_value value = add_node(g, &(rp_node){.op = op,
                                            .operands = operands,
                                            .operand_count = rp_op_describe(op)->arity,
                                            .attributes = attributes,
                                            .attribute_count = attribute_count});
    for (uint32_t i = 0; i < attribute_count; i++) {
        if (rp_op_attribute_is_extent(op, i)) {
            value_of(g, attributes[i]);
        }
    }
    count_of(g, type_of(g, value));
    need(g, is_affordable(g->ir, &g->sizes, rp_ir_node(g->ir, value), g->scale->elements));
    predict_node(g->ir, &g->sizes, g->first, value, g->predictions);
    check_prediction(g, &g->predictions[value]);
    RP_PUSH(&g->arena, &g->pool, value);
    return value;
}

/* A slot cannot be taken back, so all that may go wrong is checked before it is added. */
rp_value declare(generator *g, rp_op op, rp_type type, recipe r) {
    rp_slot_kind kind = op == RP_OP_INPUT   ? RP_SLOT_INPUT
                        : op == RP_OP_STATE ? RP_SLOT_STATE
                                            : RP_SLOT_SCALAR;
    need(g, g->ir->slots[kind].count < MAX_SLOTS / 2);
    count_of(g, type);
    value_of(g, r.limit);
    need(g, volume_of(&g->sizes, &type) <= (double)(GROWTH * g->scale->elements));
    int64_t attributes[1 + RP_MAX_RANK] = {type.dtype};
    memcpy(attributes + 1, type.shape, sizeof type.shape);
    rp_value value = add_node(
        g,
        &(rp_node){.op = op, .attributes = attributes, .attribute_count = 1 + (uint32_t)type.rank});
    g->recipes[value] = r;
    draw_slot(g->dice, rp_ir_node(g->ir, value), &g->sizes, r, false, g->first);
    predict_node(g->ir, &g->sizes, g->first, value, g->predictions);
    RP_PUSH(&g->arena, &g->pool, value);
    return value;
}

static move *pick_move(dice *d) {
    int total = 0;
    for (size_t i = 0; i < RP_COUNT_OF(moves); i++) {
        total += moves[i].weight;
    }
    int64_t left = roll(d, 0, total - 1);
    size_t chosen = 0;
    while ((left -= moves[chosen].weight) >= 0) {
        chosen++;
    }
    return moves[chosen].make;
}

/* Makes the move, or if `make` is NULL an update for `state`. RP_NONE if it was abandoned. */
static rp_value attempt(generator *g, move *make, rp_value state) {
    uint32_t pooled = g->pool.count;
    uint32_t kept = g->results.count;
    if (setjmp(g->retreat)) {
        g->pool.count = pooled;
        g->results.count = kept;
        return RP_NONE;
    }
    return make ? make(g) : pick_update(g, state);
}

static void make_moves(generator *g) {
    int64_t wanted = roll(g->dice, 1, g->scale->moves);
    for (int64_t tries = 0; g->results.count < wanted && tries < 4 * wanted + 20; tries++) {
        move *make = pick_move(g->dice);
        rp_value result = RP_NONE;
        /* Elaborate moves fail more often, and would be rare without their second chances. */
        for (int again = 0; again < 3 && result == RP_NONE; again++) {
            result = attempt(g, make, RP_NONE);
        }
        if (result != RP_NONE) {
            RP_PUSH(&g->arena, &g->results, result);
        }
    }
}

static bool is_pooled(const generator *g, rp_value value) {
    for (uint32_t i = 0; i < g->pool.count; i++) {
        if (g->pool.items[i] == value) {
            return true;
        }
    }
    return false;
}

static void add_updates(generator *g) {
    for (uint32_t i = 0, count = g->ir->slots[RP_SLOT_STATE].count; i < count; i++) {
        rp_slot slot = g->ir->slots[RP_SLOT_STATE].items[i];
        if (slot.update != RP_NONE || !is_pooled(g, slot.value) || chance(g->dice, 20)) {
            continue;
        }
        rp_value update = attempt(g, NULL, slot.value);
        if (update != RP_NONE) {
            must(rp_ir_set_update(g->ir, i, update));
        }
    }
}

static rp_value pick_extra_output(generator *g) {
    static const rp_slot_kind kinds[] = {RP_SLOT_INPUT, RP_SLOT_STATE, RP_SLOT_STATE,
                                         RP_SLOT_OUTPUT};
    rp_slot_kind kind = ONE_OF(g->dice, kinds);
    if (g->ir->slots[kind].count == 0 || chance(g->dice, 60)) {
        return g->pool.items[roll(g->dice, 0, g->pool.count - 1)];
    }
    rp_slot slot = g->ir->slots[kind].items[roll(g->dice, 0, g->ir->slots[kind].count - 1)];
    return kind == RP_SLOT_STATE && slot.update != RP_NONE && chance(g->dice, 50) ? slot.update
                                                                                  : slot.value;
}

/* The results that nothing uses, and now and then any other value. */
static void add_outputs(generator *g) {
    for (uint32_t i = g->results.count; i-- > 0;) {
        if (!rp_ir_live_values(g->ir, &g->arena)[g->results.items[i]]) {
            must(rp_ir_add_output(g->ir, g->results.items[i]));
        }
    }
    while (g->pool.count > 0 && g->ir->slots[RP_SLOT_OUTPUT].count < MAX_SLOTS / 2 &&
           (g->ir->slots[RP_SLOT_OUTPUT].count == 0 || chance(g->dice, 35))) {
        must(rp_ir_add_output(g->ir, pick_extra_output(g)));
    }
}

static int64_t draw_dim(generator *g) {
    int64_t most = chance(g->dice, 50) ? g->scale->extent : g->scale->extent / 4 + 4;
    return chance(g->dice, 12) ? roll(g->dice, 0, 1) : roll(g->dice, 2, most);
}

static bool suits(const generator *g, const rp_ir *ir, const trial *t) {
    rp_sizes sizes;
    if (!trial_sizes(ir, t, &sizes)) {
        return false;
    }
    bool affordable = true;
    for (rp_value value = 0; value < ir->nodes.count && affordable; value++) {
        affordable = is_affordable(ir, &sizes, rp_ir_node(ir, value), 2 * g->scale->elements);
    }
    rp_sizes_release(&sizes);
    return affordable;
}

/* Other dims and starts that the graph accepts, or else the first trial's. */
static void vary_sizes(generator *g, const fuzz_case *c, unsigned varying, trial *t) {
    for (int percent = 100; percent >= 0; percent -= 5) {
        for (int i = 0; i < MAX_DIMS; i++) {
            bool varies = rp_has_bit(varying, i) && chance(g->dice, percent);
            t->dims[i] = varies ? draw_dim(g) : c->trials[0].dims[i];
        }
        for (int i = 0; i < MAX_RANGES; i++) {
            int64_t first = c->trials[0].starts[i];
            t->starts[i] = chance(g->dice, percent) ? roll(g->dice, 0, first + 2) : first;
        }
        if (suits(g, c->graph->ir, t)) {
            return;
        }
    }
}

static void draw_run_settings(dice *d, trial *t) {
    t->random.seed = roll_bits(d);
    t->random.counter = chance(d, 30) ? UINT32_MAX : roll_bits(d);
    t->placement = roll_bits(d);
}

/* The second trial keeps the dims, so that a specialised instance runs twice. */
static void add_trial(generator *g, fuzz_case *c) {
    trial *t = &c->trials[c->trial_count];
    vary_sizes(g, c, c->trial_count == 1 ? 0 : c->varying, t);
    c->trial_count++;
    draw_run_settings(g->dice, t);
    g->sizes.dims = t->dims;
    g->sizes.starts = t->starts;
    evaluate_extents(g);
    for (rp_value value = 0; value < g->ir->nodes.count; value++) {
        const rp_node *node = rp_ir_node(g->ir, value);
        if (rp_op_describe(node->op)->op_class == RP_OP_CLASS_SLOT) {
            bool spoilt = chance(g->dice, 20);
            draw_slot(g->dice, node, &g->sizes, g->recipes[value], spoilt, t);
        }
    }
}

static void pick_character(generator *g, bool small) {
    static const flavour tastes[] = {WHOLE, WHOLE, SMOOTH, SMOOTH, SMOOTH, WILD};
    g->scale = scales;
    for (int64_t left = roll(g->dice, 0, 99); !small && (left -= g->scale->share) >= 0;) {
        g->scale++;
    }
    g->favourite = chance(g->dice, 55) ? RP_F32 : (rp_dtype)roll(g->dice, RP_BOOL, RP_F64);
    g->taste = ONE_OF(g->dice, tastes);
    g->welcomes_faults = chance(g->dice, 5);
    for (int64_t i = 0, count = roll(g->dice, 0, MAX_DIMS); i < count; i++) {
        g->dims[i] = rp_ir_add_dim(g->ir);
        g->first->dims[i] = draw_dim(g);
    }
}

typedef struct generation {
    generator generator;
    int64_t values[MAX_EXPRESSIONS];
    bool small;
    fuzz_case *result;
} generation;

static rp_status generate(void *context) {
    generation *job = context;
    generator *g = &job->generator;
    fuzz_case *c = job->result;
    g->ir = rp_ir_create(&g->arena);
    g->first = &c->trials[c->trial_count++];
    g->sizes = (rp_sizes){g->first->dims, g->first->starts, job->values};
    pick_character(g, job->small);
    draw_run_settings(g->dice, g->first);
    make_moves(g);
    add_updates(g);
    add_outputs(g);
    name_all_slots(g->ir);
    RP_TRY(rp_graph_from_ir(g->ir, &c->graph));
    unsigned all = (1U << g->ir->slots[RP_SLOT_DIM].count) - 1;
    c->varying = chance(g->dice, 70) ? all : (unsigned)roll(g->dice, all != 0, all);
    while (c->trial_count < (c->varying ? g->scale->trials : 2)) {
        add_trial(g, c);
    }
    return RP_OK;
}

static fuzz_case *generate_case(uint64_t seed, bool small) {
    /* Mixed, so that the streams of neighbouring seeds have nothing in common. */
    dice d = {roll_bits(&(dice){seed})};
    generation *job = allocate(1, sizeof *job);
    fuzz_case *result = job->result = allocate(1, sizeof *result);
    job->generator.dice = &d;
    job->small = small;
    must(rp_arena_guard(&job->generator.arena, generate, job));
    for (int i = 0; i < MAX_NODES; i++) {
        rp_prediction_release(&job->generator.predictions[i]);
    }
    rp_arena_release(&job->generator.arena);
    free(job);
    return result;
}

fuzz_case *case_generate(uint64_t seed) {
    return generate_case(seed, false);
}

fuzz_case *case_generate_small(uint64_t seed) {
    return generate_case(seed, true);
}
