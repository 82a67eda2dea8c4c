#include "cli/job.h"

#include "common/heap.h"
#include "common/report.h"

#include <reprise/communicator.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void binding_options_require_valid(const char *command, const binding_options *options) {
    code_options_require_local(command, &options->code, options->device);
    require_assignments(command, "--input", &options->inputs, false);
    require_assignments(command, "--feed", &options->feeds, false);
    require_assignments(command, "--set", &options->sets, true);
    for (size_t i = 0; i < options->inputs.count; i++) {
        assignment input = assignment_of(options->inputs.items[i]);
        for (size_t f = 0; f < options->feeds.count; f++) {
            assignment fed = assignment_of(options->feeds.items[f]);
            if (strcmp(input.name, fed.name) == 0) {
                usage_error(command, "\"%s\" has both --input and --feed", input.name);
            }
        }
    }
}

void binding_options_release(binding_options *options) {
    free((void *)options->inputs.items);
    free((void *)options->feeds.items);
    free((void *)options->sets.items);
    code_options_release(&options->code);
}

rp_status job_own_path(const job *work, const char *path, char **out_path) {
    static const char mark[] = "{rank}";
    const char *at = strstr(path, mark);
    int length =
        at ? asprintf(out_path, "%.*s%d%s", (int)(at - path), path, work->rank, at + strlen(mark))
           : asprintf(out_path, "%s", path);
    return length < 0 ? out_of_memory() : RP_OK;
}

static rp_status load_state(job *work, const char *path) {
    char *own = NULL;
    RP_TRY(job_own_path(work, path, &own));
    rp_status status = rp_replay_load_state(work->replay, own);
    free(own);
    return status;
}

static rp_status load_example(job *work, const char *path) {
    RP_TRY(rp_replay_load_inputs(work->replay, path));
    return rp_archive_load(path, &work->example);
}

/* Loads the file that was given, or else the companion of `graph_path` if there is one. */
static rp_status load_part(job *work, const char *given, const char *graph_path, const char *part,
                           rp_status (*load)(job *, const char *)) {
    if (given) {
        return load(work, given);
    }
    char *companion = NULL;
    RP_TRY(graph_path ? find_companion(graph_path, part, &companion) : RP_OK);
    rp_status status = companion ? load(work, companion) : RP_OK;
    rp_free(companion);
    return status;
}

/* A dim that the example sets gives way to the extent of an input that replaces the example's. */
static rp_status override_example_dims(job *work, const char *name, const rp_array *array) {
    size_t index = 0;
    if (!rp_graph_find_slot(work->graph, RP_SLOT_INPUT, name, &index)) {
        return RP_OK;
    }
    rp_slot_info input = rp_graph_slot(work->graph, RP_SLOT_INPUT, index);
    for (int axis = 0; axis < array->shape.rank; axis++) {
        size_t dim = 0;
        if (!dim_of_axis(work->graph, &input, axis, &dim)) {
            continue;
        }
        const char *dim_name = rp_graph_slot(work->graph, RP_SLOT_DIM, dim).name;
        if (rp_archive_find(work->example, dim_name)) {
            RP_TRY(rp_replay_set_integer(work->replay, dim_name, array->shape.extents[axis]));
        }
    }
    return RP_OK;
}

static rp_status bind_input(job *work, const char *text) {
    assignment input = assignment_of(text);
    rp_array array = {0};
    RP_TRY(rp_npy_load(input.value, &array));
    rp_status status = rp_replay_write(work->replay, input.name, &array);
    status = status ? status : override_example_dims(work, input.name, &array);
    rp_array_release(&array);
    return rp_status_prefix(status, "%s", input.value);
}

static rp_status set_number(job *work, const char *text) {
    assignment set = assignment_of(text);
    size_t index = 0;
    bool is_float = rp_graph_find_slot(work->graph, RP_SLOT_SCALAR, set.name, &index) &&
                    rp_dtype_is_float(rp_graph_slot(work->graph, RP_SLOT_SCALAR, index).dtype);
    int64_t integer = 0;
    if (!is_float && parse_integer(set.value, &integer)) {
        return rp_replay_set_integer(work->replay, set.name, integer);
    }
    double real = 0;
    if (!parse_real(set.value, &real) || (!is_float && fabs(real) >= 0x1p53)) {
        return rp_fail(RP_INVALID_ARGUMENT, "--set %s: the number is too large to be exact", text);
    }
    return rp_replay_set(work->replay, set.name, real);
}

static rp_status open_feeds(const binding_options *options, job *work) {
    work->feeds = calloc(options->feeds.count + 1, sizeof *work->feeds);
    if (!work->feeds) {
        return out_of_memory();
    }
    work->feed_count = options->feeds.count;
    for (size_t i = 0; i < work->feed_count; i++) {
        feed *source = &work->feeds[i];
        RP_TRY(
            feed_open(work->graph, options->feeds.items[i], &options->sets, work->example, source));
        RP_TRY(override_example_dims(work, source->input, &source->rows));
        for (size_t earlier = 0; earlier < i; earlier++) {
            RP_TRY(feed_check_in_step(&work->feeds[earlier], source));
        }
    }
    return RP_OK;
}

/* From the least particular source to the most, so that each overrides those before it. */
static rp_status bind_all(const binding_options *options, const char *graph_path, job *work) {
    RP_TRY(load_part(work, options->state, graph_path, "state", load_state));
    RP_TRY(load_part(work, options->example, graph_path, "inputs", load_example));
    for (size_t i = 0; i < options->inputs.count; i++) {
        RP_TRY(bind_input(work, options->inputs.items[i]));
    }
    RP_TRY(open_feeds(options, work));
    for (size_t i = 0; i < options->sets.count; i++) {
        RP_TRY(set_number(work, options->sets.items[i]));
    }
    return options->seed >= 0 ? rp_device_seed(work->device, (uint64_t)options->seed) : RP_OK;
}

/* The graph's first communicator becomes that of all the processes of mpirun, or of this one. */
static rp_status join_world(job *work) {
    work->ranks = 1;
    if (rp_graph_slot_count(work->graph, RP_SLOT_COMMUNICATOR) == 0) {
        return RP_OK;
    }
    rp_communicator *world = NULL;
    RP_TRY(rp_communicator_join_world(work->device, NULL, &world));
    work->rank = rp_communicator_rank(world);
    work->ranks = rp_communicator_size(world);
    rp_status status = rp_replay_bind_communicator(
        work->replay, rp_graph_slot(work->graph, RP_SLOT_COMMUNICATOR, 0).name, world);
    rp_communicator_release(world);
    return status;
}

rp_status job_open(const binding_options *options, job *work) {
    use_huge_pages_for_heap();
    rp_graph_id id;
    bool is_id = names_graph_id(options->graph, &id);
    if (!is_id) {
        RP_TRY(rp_graph_load(options->graph, &work->graph));
    }
    const rp_device_options device = device_options_of(&options->code);
    RP_TRY(rp_device_open(options->device, &device, &work->device));
    if (is_id) {
        rp_client *client = rp_device_client(work->device);
        RP_TRY(client->api->describe_graph(client, id, &work->graph));
    }
    RP_TRY(rp_replay_create(work->device, work->graph, &work->replay));
    RP_TRY(join_world(work));
    return bind_all(options, is_id ? NULL : options->graph, work);
}

void job_close(job *work) {
    for (size_t i = 0; i < work->feed_count; i++) {
        rp_array_release(&work->feeds[i].rows);
    }
    free(work->feeds);
    rp_archive_release(work->example);
    rp_replay_release(work->replay);
    rp_graph_release(work->graph);
    rp_device_release(work->device);
}

int64_t job_steps_in_pass(const job *work) {
    return work->feed_count ? (work->feeds[0].batch_count - 1) / work->ranks + 1 : 1;
}

rp_status job_feed(job *work, int64_t step) {
    for (size_t i = 0; i < work->feed_count; i++) {
        int64_t batch = step % work->feeds[i].batch_count * work->ranks + work->rank;
        RP_TRY(feed_bind(&work->feeds[i], batch, work->replay));
    }
    return RP_OK;
}

rp_status job_step(job *work, int64_t step) {
    RP_TRY(job_feed(work, step));
    RP_TRY(rp_replay_run(work->replay));
    return rp_device_sync(work->device);
}
