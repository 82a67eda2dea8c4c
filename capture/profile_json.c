/* A profile as JSON, and its timeline in the Trace Event format. Jansson gives NULL when memory
 * runs out, and takes it for an error in turn, so only the outermost value needs a check. */
#include "capture/profile.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>

static int append_text(const char *text, size_t size, void *writer) {
    rp_write(writer, text, size);
    return 0;
}

/* Consumes `value`. */
static void print_value(rp_writer *text, json_t *value) {
    text->failed |= json_dump_callback(value, append_text, text, JSON_REAL_PRECISION(15)) != 0;
    json_decref(value);
}

/* Consumes both. */
static json_t *with_item(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) != 0) {
        json_decref(array);
        return NULL;
    }
    return array;
}

/* A count for each step has a fraction only if the steps differ. */
static json_t *json_of_count(double count) {
    return count == floor(count) && count < 0x1p63 ? json_integer((json_int_t)count)
                                                   : json_real(count);
}

static json_t *json_of_size(uint64_t bytes) {
    return json_of_count((double)bytes);
}

static json_t *json_of_texts(rp_texts texts) {
    json_t *array = json_array();
    for (size_t i = 0; i < texts.count; i++) {
        array = with_item(array, json_string(texts.items[i]));
    }
    return array;
}

static json_t *json_of_kernel(const rp_profile *profile, const rp_kernel_profile *kernel) {
    return json_pack("{s:s, s:f, s:f, s:o, s:o, s:o, s:f, s:f, s:o, s:o, s:o, s:o}", "name",
                     kernel->name, "ms", kernel->ms, "share", kernel->share, "calls",
                     json_of_count(kernel->calls), "flops", json_of_count(kernel->flops), "bytes",
                     json_of_count(kernel->bytes), "gflops_per_s", kernel->gflops_per_s, "gb_per_s",
                     kernel->gb_per_s, "of_roofline",
                     profile->no_roofline ? json_null() : json_real(kernel->of_roofline), "ops",
                     json_of_texts(kernel->ops), "functions", json_of_texts(kernel->functions),
                     "scopes", json_of_texts(kernel->scopes));
}

static json_t *json_of_split(const rp_step_split *split) {
    return json_pack("{s:f, s:f, s:f, s:f, s:f, s:f}", "total_ms", split->total_ms, "compile_ms",
                     split->compile_ms, "upload_ms", split->upload_ms, "network_ms",
                     split->network_ms, "queue_ms", split->queue_ms, "compute_ms",
                     split->compute_ms);
}

static json_t *json_of_roofline(const rp_profile *profile) {
    return profile->no_roofline
               ? json_null()
               : json_pack("{s:f, s:f}", "gflops_per_s", profile->roofline.gflops_per_s, "gb_per_s",
                           profile->roofline.gb_per_s);
}

static json_t *json_of_memory(const rp_memory_profile *memory) {
    json_t *values = json_array();
    for (size_t i = 0; i < memory->value_count; i++) {
        const rp_live_value *value = &memory->values[i];
        values = with_item(values, json_pack("{s:s, s:s, s:s, s:o, s:o}", "kind", value->kind,
                                             "name", value->name, "detail", value->detail, "bytes",
                                             json_of_size(value->bytes), "count",
                                             json_of_size(value->count)));
    }
    return json_pack(
        "{s:o, s:o, s:o, s:o, s:o, s:o}", "peak_bytes", json_of_size(memory->peak_bytes),
        "input_bytes", json_of_size(memory->input_bytes), "state_bytes",
        json_of_size(memory->state_bytes), "output_bytes", json_of_size(memory->output_bytes),
        "workspace_bytes", json_of_size(memory->workspace_bytes), "values", values);
}

void rp_profile_print_json(const rp_full_profile *full, rp_writer *text) {
    const rp_profile *profile = &full->public;
    json_t *kernels = json_array();
    for (size_t i = 0; i < profile->kernel_count; i++) {
        kernels = with_item(kernels, json_of_kernel(profile, &profile->kernels[i]));
    }
    rp_graph_id_text id = rp_graph_id_format(profile->graph);
    print_value(text,
                json_pack("{s:s, s:s, s:o, s:f, s:f, s:o, s:o, s:o, s:s*, s:o, s:o}", "graph_id",
                          id.text, "device", profile->device, "steps", json_of_size(profile->steps),
                          "step_ms", profile->step.total_ms, "kernel_ms", profile->kernel_ms,
                          "step", json_of_split(&profile->step), "first_step",
                          json_of_split(&profile->first_step), "roofline",
                          json_of_roofline(profile), "no_roofline", profile->no_roofline, "kernels",
                          kernels, "memory", json_of_memory(&profile->memory)));
    rp_print(text, "\n");
}

/* The trace is one process. Its first thread is the session, and each track is one more. */

enum {
    PROCESS = 1,
    SESSION_THREAD = 1,
    FIRST_TRACK_THREAD
};

static json_t *json_of_name(const char *of, uint32_t thread, const char *name) {
    return json_pack("{s:s, s:s, s:i, s:i, s:{s:s}}", "name", of, "ph", "M", "pid", PROCESS, "tid",
                     (int)thread, "args", "name", name);
}

static json_t *json_of_launch(const rp_full_profile *profile, uint32_t number) {
    const rp_timed_launch *launch = &profile->timings->launches[number];
    return json_pack("{s:s, s:o, s:o, s:o}", "op", profile->launches[number].chief_op, "stage",
                     json_of_size(launch->stage), "flops", json_of_size(launch->flops), "bytes",
                     json_of_size(launch->bytes));
}

static json_t *json_of_event(const rp_full_profile *profile, const rp_timed_event *event) {
    static const char *const categories[RP_EVENT_KINDS] = {"compile", "upload", "run", "kernel"};
    const char *category = categories[event->kind];
    bool is_launch = event->kind == RP_EVENT_LAUNCH;
    return json_pack("{s:s, s:s, s:s, s:f, s:f, s:i, s:i, s:o}", "name",
                     is_launch ? profile->timings->launches[event->subject].name : category, "cat",
                     category, "ph", "X", "ts", (double)event->start_ns / 1e3, "dur",
                     (double)event->ns / 1e3, "pid", PROCESS, "tid",
                     is_launch ? FIRST_TRACK_THREAD + (int)event->track : SESSION_THREAD, "args",
                     is_launch ? json_of_launch(profile, event->subject) : json_object());
}

static void print_next(rp_writer *text, json_t *event) {
    rp_print(text, ",\n");
    print_value(text, event);
}

void rp_profile_print_trace(const rp_full_profile *profile, rp_writer *text) {
    const rp_timings *timings = profile->timings;
    rp_print(text, "{\"displayTimeUnit\": \"ns\", \"otherData\": ");
    print_value(text,
                json_pack("{s:s, s:b}", "graph_id", rp_graph_id_format(profile->public.graph).text,
                          "timeline_is_cut", timings->timeline_is_cut));
    rp_print(text, ", \"traceEvents\": [\n");
    print_value(text, json_of_name("process_name", SESSION_THREAD, profile->public.device));
    print_next(text, json_of_name("thread_name", SESSION_THREAD, "session"));
    for (uint32_t track = 0, count = rp_profile_track_count(profile); track < count; track++) {
        char name[32];
        snprintf(name, sizeof name, "%s %u", rp_profile_track_word(profile), track);
        print_next(text, json_of_name("thread_name", FIRST_TRACK_THREAD + track, name));
    }
    for (uint32_t i = 0; i < timings->event_count; i++) {
        if (rp_profile_has_event(profile, &timings->events[i])) {
            print_next(text, json_of_event(profile, &timings->events[i]));
        }
    }
    rp_print(text, "\n]}\n");
}
