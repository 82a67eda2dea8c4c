#include "bench/measure.h"
#include "bench/shapes.h"
#include "bench/study.h"
#include "common/folder.h"
#include "common/random.h"
#include "common/report.h"

#include <reprise/reprise.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct product {
    named_shape named;
    matmul_shape shape;
    rp_replay *replay;
} product;

typedef struct sweep {
    const study_setup *setup;
    product *products;
    size_t count;
} sweep;

static const char *const operand_names[2] = {"x", "y"};

static void add_product(sweep *all, named_shape named) {
    for (size_t i = 0; i < all->count; i++) {
        if (strcmp(all->products[i].named.name, named.name) == 0) {
            return;
        }
    }
    product *added = &all->products[all->count];
    *added = (product){.named = named};
    all->count += matmul_shape_parse(named.extents, &added->shape);
}

static rp_status choose(sweep *all, const char *filter) {
    bool found = matmul_shape_parse(filter, &(matmul_shape){0});
    if (found) {
        add_product(all, (named_shape){filter, filter});
    }
    for (size_t i = 0; i < SWEPT_SHAPES; i++) {
        if (strstr(swept_shapes[i].name, filter)) {
            add_product(all, swept_shapes[i]);
            found = true;
        }
    }
    return found
               ? RP_OK
               : rp_fail(RP_INVALID_ARGUMENT,
                         "\"%s\" is neither part of a shape's name nor [BATCHx]MxKxN[:nt]", filter);
}

static rp_status capture_product(const matmul_shape *shape, rp_dtype dtype, rp_graph **out_graph) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *operands[2];
    for (int i = 0; i < 2; i++) {
        rp_tensor *stored =
            rp_capture_input(capture, operand_names[i], dtype, matmul_shape_stored(shape, i));
        operands[i] = shape->transposed[i] ? rp_transpose(stored, -1, -2) : stored;
    }
    rp_capture_output(capture, "result", rp_matmul(operands[0], operands[1]));
    return rp_capture_end(capture, out_graph);
}

static rp_status cast_array(const rp_array *array, rp_dtype dtype, rp_array *out_array) {
    RP_TRY(rp_array_create(dtype, array->shape, out_array));
    for (int64_t i = 0, count = rp_array_count(array); i < count; i++) {
        rp_array_set(out_array, i, rp_array_get(array, i));
    }
    return RP_OK;
}

static rp_status write_operand(const product *into, int operand, rp_dtype dtype, uint64_t *seed) {
    rp_array uniform = {0};
    rp_array cast = {0};
    RP_TRY(uniform_array(matmul_shape_stored(&into->shape, operand), 1, seed, &uniform));
    rp_status status = dtype == RP_F32 ? RP_OK : cast_array(&uniform, dtype, &cast);
    const rp_array *values = dtype == RP_F32 ? &uniform : &cast;
    status = status ? status : rp_replay_write(into->replay, operand_names[operand], values);
    rp_array_release(&uniform);
    rp_array_release(&cast);
    return status;
}

/* As FOLDER/NAME.SLOT.npy, and in f32, since that format has no bf16. */
static rp_status export_slot(const product *from, const char *slot, const char *folder) {
    char name[128];
    snprintf(name, sizeof name, "%s.%s", from->named.name, slot);
    rp_array read = {0};
    rp_array cast = {0};
    RP_TRY(rp_replay_read(from->replay, slot, &read));
    rp_status status = read.dtype == RP_F32 ? RP_OK : cast_array(&read, RP_F32, &cast);
    status = status ? status : save_in_folder(folder, name, read.dtype == RP_F32 ? &read : &cast);
    rp_array_release(&read);
    rp_array_release(&cast);
    return status;
}

static rp_status prepare(const study_setup *setup, product *chosen) {
    rp_dtype dtype = setup->matmuls.bf16 ? RP_BF16 : RP_F32;
    rp_graph *graph = NULL;
    RP_TRY(capture_product(&chosen->shape, dtype, &graph));
    rp_status status = rp_replay_create(setup->device, graph, &chosen->replay);
    rp_graph_release(graph);
    RP_TRY(status);
    uint64_t seed = 1;
    RP_TRY(write_operand(chosen, 0, dtype, &seed));
    RP_TRY(write_operand(chosen, 1, dtype, &seed));
    RP_TRY(setup->save ? rp_replay_save(chosen->replay, setup->save) : RP_OK);
    RP_TRY(rp_replay_run(chosen->replay));
    if (setup->export) {
        RP_TRY(export_slot(chosen, "x", setup->export));
        RP_TRY(export_slot(chosen, "y", setup->export));
        RP_TRY(export_slot(chosen, "result", setup->export));
    }
    return rp_device_sync(setup->device);
}

/* `step_ms` is 0 for one that has not been timed. */
static json_t *describe(const product *chosen, double step_ms) {
    const bool *transposed = chosen->shape.transposed;
    return json_pack("{s:s, s:s, s:[b, b], s:f, s:o*}", "name", chosen->named.name, "extents",
                     chosen->named.extents, "transposed", transposed[0], transposed[1], "flops",
                     matmul_shape_flops(&chosen->shape), "median_step_ms",
                     step_ms > 0 ? json_real(step_ms) : NULL);
}

static rp_status answer(const sweep *all, char *request) {
    request[strcspn(request, "\n")] = '\0';
    char *space = strchr(request, ' ');
    double duration_ms = 0;
    if (!space || !parse_real(space + 1, &duration_ms) || !(duration_ms > 0)) {
        return rp_fail(RP_INVALID_ARGUMENT, "\"%s\" is not NAME MS", request);
    }
    *space = '\0';
    for (const product *at = all->products; at < all->products + all->count; at++) {
        if (strcmp(at->named.name, request) == 0) {
            double step_ms = 0;
            RP_TRY(measure_step(all->setup->device, at->replay, duration_ms, &step_ms));
            return print_json(describe(at, step_ms));
        }
    }
    return rp_fail(RP_INVALID_ARGUMENT, "there is no shape \"%s\"", request);
}

static rp_status answer_requests(const sweep *all) {
    char request[256];
    for (fflush(stdout); fgets(request, sizeof request, stdin); fflush(stdout)) {
        RP_TRY(answer(all, request));
    }
    return RP_OK;
}

static rp_status run_sweep(sweep *all, json_t *rows) {
    const study_setup *setup = all->setup;
    bool on_request = setup->matmuls.on_request;
    bool prints = !setup->json && !on_request;
    for (product *at = all->products; at < all->products + all->count; at++) {
        double step_ms = 0;
        RP_TRY(prepare(setup, at));
        if (!on_request) {
            double share_ms = setup->duration_ms / (double)all->count;
            RP_TRY(measure_step(setup->device, at->replay, share_ms, &step_ms));
        }
        json_array_append_new(rows, describe(at, step_ms));
        if (prints) {
            printf("%-18s %-18s %9.4f ms %6.1f GFLOP/s\n", at->named.name, at->named.extents,
                   step_ms, matmul_shape_flops(&at->shape) / step_ms / 1e6);
        }
    }
    if (!prints) {
        RP_TRY(print_json(json_pack("{s:s, s:O}", "workload", "matmuls", "shapes", rows)));
    }
    return on_request ? answer_requests(all) : RP_OK;
}

rp_status bench_matmuls(const study_setup *setup) {
    const text_list *filters = &setup->matmuls.shapes;
    sweep all = {setup, calloc(SWEPT_SHAPES + filters->count, sizeof(product)), 0};
    if (!all.products) {
        return out_of_memory();
    }
    rp_status status = filters->count ? RP_OK : choose(&all, "");
    for (size_t i = 0; i < filters->count && !status; i++) {
        status = choose(&all, filters->items[i]);
    }
    if (!status && setup->save && all.count > 1) {
        status = rp_fail(RP_INVALID_ARGUMENT, "--save takes one shape, not %zu", all.count);
    }
    json_t *rows = json_array();
    status = status ? status : run_sweep(&all, rows);
    json_decref(rows);
    for (size_t i = 0; i < all.count; i++) {
        rp_replay_release(all.products[i].replay);
    }
    free(all.products);
    return status;
}
