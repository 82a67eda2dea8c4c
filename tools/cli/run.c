#include "cli/commands.h"
#include "cli/job.h"
#include "cli/plugins.h"
#include "common/progress.h"
#include "common/report.h"
#include "common/timing.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Steps whose outputs are printed, beside the first. */
enum {
    PRINTED_STEPS = 10
};

typedef struct run_options {
    binding_options bindings;
    text_list plugins;
    int64_t steps; /* 0 for one pass */
    const char *outputs;
    const char *save_state;
    bool json;
} run_options;

static json_t *json_from_element(const rp_array *array) {
    double value = rp_array_get(array, 0);
    if (array->dtype == RP_BOOL) {
        return json_boolean(value != 0);
    }
    if (rp_dtype_size(array->dtype) == 8 && array->dtype != RP_F64) {
        int64_t exact = *(const int64_t *)array->data;
        return array->dtype == RP_U64 && exact < 0 ? json_real(value) : json_integer(exact);
    }
    return rp_dtype_is_float(array->dtype) ? json_from_double(value)
                                           : json_integer((json_int_t)value);
}

static rp_status add_if_one_element(rp_replay *replay, const char *name, json_t *values) {
    rp_tensor *tensor = NULL;
    RP_TRY(rp_replay_get(replay, name, &tensor));
    bool is_one = rp_array_count(&(rp_array){.shape = rp_tensor_shape(tensor)}) == 1;
    rp_array array = {0};
    rp_status status = is_one ? rp_tensor_read(tensor, &array) : RP_OK;
    if (is_one && !status &&
        json_object_set_new_nocheck(values, name, json_from_element(&array)) != 0) {
        status = out_of_memory();
    }
    rp_array_release(&array);
    rp_tensor_release(tensor);
    return status;
}

/* Replaces the content of `values` with the latest step's one-element outputs. */
static rp_status read_values(const job *work, json_t *values) {
    json_object_clear(values);
    for (size_t i = 0; i < rp_graph_slot_count(work->graph, RP_SLOT_OUTPUT); i++) {
        const char *name = rp_graph_slot(work->graph, RP_SLOT_OUTPUT, i).name;
        RP_TRY(add_if_one_element(work->replay, name, values));
    }
    return RP_OK;
}

static void print_values(FILE *stream, json_t *values) {
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (values, name, value) {
        if (json_is_real(value)) {
            fprintf(stream, "  %s %.6g", name, json_real_value(value));
        } else if (json_is_integer(value)) {
            fprintf(stream, "  %s %lld", name, json_integer_value(value));
        } else if (json_is_string(value)) {
            fprintf(stream, "  %s %s", name, json_string_value(value));
        } else {
            fprintf(stream, "  %s %s", name, json_is_true(value) ? "true" : "false");
        }
    }
}

static void draw_values(int64_t done, int64_t steps, json_t *values) {
    char note[160] = "";
    FILE *stream = fmemopen(note, sizeof note - 1, "w");
    if (stream) {
        print_values(stream, values);
        fclose(stream);
    }
    progress_draw(done, steps, "%s", note);
}

/* After the last step, `values` holds its outputs. */
static rp_status show_step(const job *work, const run_options *options, int64_t done,
                           json_t *values) {
    int64_t interval = (options->steps - 1) / PRINTED_STEPS + 1;
    bool is_last = done == options->steps;
    bool prints = !options->json && (done == 1 || done % interval == 0 || is_last);
    bool draws = progress_due();
    if (prints || draws || is_last) {
        RP_TRY(read_values(work, values));
    }
    if (prints && json_object_size(values) > 0) {
        progress_clear();
        printf("step %" PRId64, done);
        print_values(stdout, values);
        putchar('\n');
        fflush(stdout);
    } else if (draws) {
        draw_values(done, options->steps, values);
    }
    return RP_OK;
}

static rp_status run_steps(job *work, const run_options *options, json_t *values,
                           double *out_median_ms) {
    samples times = {0};
    for (int64_t step = 0; step < options->steps; step++) {
        double start = now_ms();
        RP_TRY(rp_status_prefix(job_step(work, step), "step %" PRId64, step + 1));
        samples_add(&times, now_ms() - start);
        RP_TRY(work->rank == 0 ? show_step(work, options, step + 1, values) : RP_OK);
    }
    *out_median_ms = samples_median(&times);
    return RP_OK;
}

static rp_status print_result(const job *work, const run_options *options, json_t *values,
                              double median_ms) {
    uint64_t compiled = 0;
    RP_TRY(rp_device_counter(work->device, RP_COUNTER_KERNELS_COMPILED, &compiled));
    rp_graph_id_text id = rp_graph_id_format(rp_graph_get_id(work->graph));
    if (options->json) {
        return print_json(json_pack("{s:s, s:I, s:f, s:I, s:O}", "graph_id", id.text, "steps",
                                    (json_int_t)options->steps, "median_step_ms", median_ms,
                                    "kernels_compiled", (json_int_t)compiled, "outputs", values));
    }
    printf("graph             %s\n", id.text);
    printf("steps             %" PRId64 "\n", options->steps);
    printf("median step       %.3f ms\n", median_ms);
    printf("kernels compiled  %" PRIu64 "\n", compiled);
    return RP_OK;
}

/* Only rank 0 writes to a path that is the same for all. */
static rp_status save(const job *work, const char *path,
                      rp_status (*write)(rp_replay *, const char *)) {
    if (!path) {
        return RP_OK;
    }
    char *own = NULL;
    RP_TRY(job_own_path(work, path, &own));
    rp_status status = work->rank == 0 || strcmp(own, path) != 0 ? write(work->replay, own) : RP_OK;
    free(own);
    return status;
}

static rp_status check_only(rp_replay *replay, const char *path) {
    (void)replay;
    return check_can_save(path);
}

static rp_status run(run_options *options, job *work, json_t *values) {
    RP_TRY(load_plugins(&options->plugins));
    RP_TRY(job_open(&options->bindings, work));
    RP_TRY(save(work, options->save_state, check_only));
    RP_TRY(save(work, options->outputs, check_only));
    if (options->steps == 0) {
        options->steps = job_steps_in_pass(work);
    }
    double median_ms = 0;
    rp_status status = run_steps(work, options, values, &median_ms);
    progress_clear();
    RP_TRY(status);
    RP_TRY(save(work, options->save_state, rp_replay_save_state));
    RP_TRY(save(work, options->outputs, rp_replay_save_outputs));
    return work->rank == 0 ? print_result(work, options, values, median_ms) : RP_OK;
}

int run_command(const char *command, int argc, char **argv) {
    run_options chosen = {.bindings = BINDING_DEFAULTS};
    const option options[] = {
        BINDING_OPTIONS(chosen.bindings),
        {"--steps", "N", "how many steps (one pass over the feeds, or 1)", .number = &chosen.steps,
         .least = 1},
        {"--outputs", "F", "save the last step's outputs, as safetensors", .text = &chosen.outputs},
        {"--save-state", "F", "save the final state, as safetensors", .text = &chosen.save_state},
        PLUGIN_OPTION(chosen.plugins),
        {"--json", NULL, "print the result as JSON", .flag = &chosen.json},
        {0},
    };
    const usage syntax = {
        .summary = "Replays a graph file, or the graph that the device knows by this GraphId, and "
                   "shows its\none-element outputs. A failed step ends the run, and nothing is "
                   "saved.",
        .example = "reprise run step.rpg --feed x=images.npy --feed y=labels.npy --set lr=0.001",
        .options = options,
        .operand_name = "GRAPH|ID",
        .operand = &chosen.bindings.graph,
    };
    parse_options(command, &syntax, argc, argv);
    binding_options_require_valid(command, &chosen.bindings);
    if (chosen.plugins.count > 0 && strstr(chosen.bindings.device, "://")) {
        usage_error(command,
                    "a remote device's custom ops run there: give --plugin to reprise serve");
    }

    job work = {0};
    json_t *values = json_object();
    rp_status status = values ? run(&chosen, &work, values) : out_of_memory();
    json_decref(values);
    job_close(&work);
    free((void *)chosen.plugins.items);
    binding_options_release(&chosen.bindings);
    return finish(command, status);
}
