#include "tests/libfuzzer/graph_trials.h"

#include "tests/fuzz/buffer.h"
#include "tests/fuzz/generator.h"

enum {
    TRIES = 12
};

dice dice_of(const rp_graph *graph) {
    dice d;
    memcpy(&d.state, graph->id.bytes, sizeof d.state);
    return d;
}

bool is_too_large(rp_status status) {
    rp_code code = rp_status_code(status);
    if (code != RP_LIMIT_EXCEEDED && code != RP_OUT_OF_MEMORY) {
        must(rp_status_prefix(status, "a verified graph was refused"));
    }
    if (status) {
        reach("too large");
    }
    return is_refusal(status);
}

bool fits_a_trial(const rp_ir *ir) {
    bool fits = true;
    for (rp_slot_kind kind = 0; kind < RP_SLOT_KINDS; kind++) {
        int most = kind == RP_SLOT_DIM ? MAX_DIMS : kind == RP_SLOT_RANGE ? MAX_RANGES : MAX_SLOTS;
        fits &= ir->slots[kind].count <= (uint32_t)most;
    }
    return fits;
}

static int64_t draw_size(dice *d, bool extreme) {
    if (extreme && chance(d, 50)) {
        int64_t power = INT64_C(1) << roll(d, 8, 62);
        return power + roll(d, -1, 1);
    }
    return roll(d, 0, extreme ? 1 : chance(d, 80) ? 9 : 70);
}

/* Many graphs need some of their dims to be equal. */
bool draw_sizes(dice *d, const rp_ir *ir, bool extreme, trial *t) {
    for (int try = 0; try < TRIES; try++) {
        for (int i = 0; i < MAX_DIMS; i++) {
            t->dims[i] = i > 0 && chance(d, 8 * try) ? t->dims[0] : draw_size(d, extreme);
        }
        for (int i = 0; i < MAX_RANGES; i++) {
            t->starts[i] = chance(d, 8 * try) ? 0 : draw_size(d, extreme);
        }
        rp_sizes sizes;
        if (trial_sizes(ir, t, &sizes)) {
            rp_sizes_release(&sizes);
            return true;
        }
    }
    return false;
}

static size_t bytes_of(const rp_sizes *sizes, const rp_type *type) {
    size_t bytes = 0;
    must(rp_array_measure(type->dtype, rp_sizes_shape(sizes, type), &bytes));
    return bytes;
}

static bool is_within_bounds(const rp_ir *ir, const rp_sizes *sizes) {
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        rp_node node = *rp_ir_node(ir, value);
        rp_type type;
        for (int k = 0; rp_ir_result_type(ir, rp_ir_node(ir, value), k, &type); k++) {
            node.type = type;
            if (bytes_of(sizes, &type) > 0 && !is_affordable(ir, sizes, &node, TRIAL_ELEMENTS)) {
                return false;
            }
        }
    }
    return true;
}

/* Small i64 values are often valid indices. */
static void draw_slots(dice *d, const rp_ir *ir, const rp_sizes *sizes, trial *t) {
    static const flavour flavours[] = {WHOLE, WHOLE, SMOOTH, POSITIVE, WILD};
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        const rp_node *node = rp_ir_node(ir, value);
        if (rp_op_describe(node->op)->op_class == RP_OP_CLASS_SLOT) {
            recipe r = {ONE_OF(d, flavours), 2};
            r.flavour = node->type.dtype == RP_I64 && chance(d, 70) ? INDEX : r.flavour;
            draw_slot(d, node, sizes, r, false, t);
        }
    }
}

static void add_trial(dice *d, fuzz_case *c, bool extreme) {
    const rp_ir *ir = c->graph->ir;
    trial *t = &c->trials[c->trial_count];
    rp_sizes sizes;
    if (!draw_sizes(d, ir, extreme, t) || !trial_sizes(ir, t, &sizes)) {
        return;
    }
    if (is_within_bounds(ir, &sizes)) {
        draw_slots(d, ir, &sizes, t);
        t->random.seed = roll_bits(d);
        t->placement = roll_bits(d);
        c->trial_count++;
    }
    rp_sizes_release(&sizes);
}

fuzz_case *bind_case(dice *d, rp_graph *graph) {
    if (!fits_a_trial(graph->ir) || graph->ir->slots[RP_SLOT_COMMUNICATOR].count > 0) {
        return NULL;
    }
    fuzz_case *c = allocate(1, sizeof *c);
    c->graph = rp_graph_retain(graph);
    c->varying = (1U << graph->ir->slots[RP_SLOT_DIM].count) - 1;
    int wanted = c->varying ? 2 : 1;
    for (int try = 0; try < 2 * wanted && c->trial_count < wanted; try++) {
        add_trial(d, c, chance(d, 30));
    }
    if (c->trial_count == 0) {
        case_release(c);
        return NULL;
    }
    return c;
}

static void drop_fault(void *context, rp_fault fault) {
    const rp_ir *ir = context;
    CHECK(fault.node < ir->nodes.count);
    rp_status_free(fault.error);
}

static void check_and_release(buffer *b) {
    int64_t offset = 0;
    CHECK(!buffer_is_breached(b, &offset));
    buffer_release(b);
}

static void run_trial(const rp_backend_api *api, rp_instance *instance, size_t workspace_bytes,
                      const rp_ir *ir, const rp_sizes *sizes, const trial *t) {
    dice d = {t->placement};
    buffer buffers[RP_SLOT_OUTPUT + 1][MAX_SLOTS];
    void *data[RP_SLOT_OUTPUT + 1][MAX_SLOTS];
    for (rp_slot_kind kind = RP_SLOT_INPUT; kind <= RP_SLOT_OUTPUT; kind++) {
        for (uint32_t i = 0; i < ir->slots[kind].count; i++) {
            const rp_type *type = rp_ir_type(ir, ir->slots[kind].items[i].value);
            buffer *b = &buffers[kind][i];
            *b = buffer_create(&d, bytes_of(sizes, type), 0xff);
            data[kind][i] = b->data;
            if (kind != RP_SLOT_OUTPUT) {
                memcpy(b->data, (kind == RP_SLOT_INPUT ? t->inputs : t->state)[i].data, b->size);
            }
        }
    }
    buffer workspace = buffer_create(&d, workspace_bytes, 0xff);
    must(api->run(instance, &(rp_run){.sizes = sizes,
                                      .inputs = data[RP_SLOT_INPUT],
                                      .state = data[RP_SLOT_STATE],
                                      .outputs = data[RP_SLOT_OUTPUT],
                                      .scalars = t->scalars,
                                      .random = t->random,
                                      .workspace = workspace.data,
                                      .report = drop_fault,
                                      .context = (void *)ir}));
    check_and_release(&workspace);
    for (rp_slot_kind kind = RP_SLOT_INPUT; kind <= RP_SLOT_OUTPUT; kind++) {
        for (uint32_t i = 0; i < ir->slots[kind].count; i++) {
            check_and_release(&buffers[kind][i]);
        }
    }
}

static bool instantiate_and_run(const rp_backend_api *api, rp_program *program, const rp_ir *ir,
                                const trial *t) {
    rp_sizes sizes;
    rp_instance *instance = NULL;
    size_t workspace_bytes = 0;
    CHECK(trial_sizes(ir, t, &sizes));
    bool runs = !is_too_large(api->instantiate(program, &sizes, &instance, &workspace_bytes)) &&
                workspace_bytes <= LARGEST_WORKSPACE;
    if (runs) {
        run_trial(api, instance, workspace_bytes, ir, &sizes, t);
    }
    if (instance) {
        api->release_instance(instance);
    }
    rp_sizes_release(&sizes);
    return runs;
}

void dims_of_program(const fuzz_case *c, bool generic, int64_t out_dims[MAX_DIMS]) {
    for (int i = 0; i < MAX_DIMS; i++) {
        out_dims[i] = generic ? RP_VARIES : c->trials[0].dims[i];
    }
}

bool run_guarded(rp_backend *backend, const fuzz_case *c, bool generic) {
    int64_t dims[MAX_DIMS];
    dims_of_program(c, generic, dims);
    rp_program *program = NULL;
    if (is_too_large(
            backend->api->build(backend, c->graph, dims, &(rp_build_counts){0}, &program))) {
        return false;
    }
    bool ran = true;
    for (int i = 0; i < (generic ? c->trial_count : 1) && ran; i++) {
        ran = instantiate_and_run(backend->api, program, c->graph->ir, &c->trials[i]);
    }
    backend->api->release_program(program);
    return ran;
}
