#include "bench/measure.h"
#include "bench/stream.h"
#include "bench/study.h"
#include "bench/workloads.h"
#include "common/code_options.h"
#include "common/folder.h"
#include "common/heap.h"
#include "common/options.h"
#include "common/report.h"
#include "common/timing.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Results that --export saves for a workload that trains. */
enum {
    CHECKED_STEPS = 3
};

typedef struct settings {
    const char *name;
    const workload *workload; /* one of these three is set */
    study *study;
    bool is_file;
    const char *device;
    const char *target;
    const char *export;
    const char *save;
    code_options code;
    matmul_options matmuls;
    int64_t threads;
    int64_t duration_ms;
    int64_t every;
    bool first_step;
    bool stream;
    bool json;
} settings;

typedef struct bench {
    rp_device *device;
    rp_graph *graph;
    rp_replay *replay;
} bench;

static rp_status export_slot(bench *work, const char *slot, const char *folder, const char *name) {
    rp_array array = {0};
    RP_TRY(rp_replay_read(work->replay, slot, &array));
    rp_status status = save_in_folder(folder, name, &array);
    rp_array_release(&array);
    return status;
}

/* What a peer needs to start from the same place, and to check that it gets the same results. */
static rp_status export_case(const workload *chosen, bench *work, const char *folder) {
    for (rp_slot_kind kind = RP_SLOT_INPUT; kind <= RP_SLOT_STATE; kind++) {
        for (size_t i = 0; i < rp_graph_slot_count(work->graph, kind); i++) {
            const char *name = rp_graph_slot(work->graph, kind, i).name;
            RP_TRY(export_slot(work, name, folder, name));
        }
    }
    double rate = chosen->learning_rate;
    RP_TRY(save_in_folder(folder, "lr", &(rp_array){RP_F64, RP_SHAPE(), &rate}));
    for (int step = 0; step < (rate > 0 ? CHECKED_STEPS : 1); step++) {
        char name[24];
        snprintf(name, sizeof name, "result%d", step);
        RP_TRY(rp_replay_run(work->replay));
        RP_TRY(export_slot(work, "result", folder, name));
    }
    return RP_OK;
}

static json_t *json_if_measured(double ms) {
    return ms > 0 ? json_real(ms) : NULL;
}

/* `step` is 0 after --first-step. After --stream, its mean and `first_step_ms` are 0. */
static rp_status report(const settings *chosen, bench *work, double first_step_ms,
                        step_times step) {
    uint64_t compiled = 0;
    RP_TRY(rp_device_counter(work->device, RP_COUNTER_KERNELS_COMPILED, &compiled));
    int64_t peak = peak_memory_bytes();
    if (chosen->json) {
        return print_json(json_pack(
            "{s:o, s:s, s:o*, s:o*, s:o*, s:I, s:I, s:I}", "workload", json_from_path(chosen->name),
            "device", chosen->device, "median_step_ms", json_if_measured(step.median_ms),
            "mean_step_ms", json_if_measured(step.mean_ms), "first_step_ms",
            json_if_measured(first_step_ms), "kernels_compiled", (json_int_t)compiled,
            "peak_memory_bytes", (json_int_t)peak, "resident_bytes", (json_int_t)resident_bytes()));
    }
    if (step.median_ms > 0) {
        printf("median step       %.4g ms\n", step.median_ms);
    }
    if (first_step_ms > 0) {
        printf("first step        %.1f ms after the start of main\n", first_step_ms);
    }
    printf("kernels compiled  %" PRIu64 "\n", compiled);
    printf("peak memory       %.1f MiB\n", (double)peak / (1 << 20));
    return RP_OK;
}

static rp_status load_companion(rp_replay *replay, const char *graph_path, const char *part,
                                rp_status (*load)(rp_replay *, const char *)) {
    char *path = NULL;
    RP_TRY(rp_companion_path(graph_path, part, &path));
    rp_status status = load(replay, path);
    rp_free(path);
    return status;
}

static rp_status prepare(const settings *chosen, bench *work) {
    RP_TRY(chosen->is_file ? rp_graph_load(chosen->name, &work->graph)
                           : workload_capture(chosen->workload, &work->graph));
    RP_TRY(rp_replay_create(work->device, work->graph, &work->replay));
    if (!chosen->is_file) {
        return workload_bind_random(chosen->workload, work->graph, work->replay);
    }
    RP_TRY(load_companion(work->replay, chosen->name, "state", rp_replay_load_state));
    return load_companion(work->replay, chosen->name, "inputs", rp_replay_load_inputs);
}

static rp_status run(const settings *chosen, bench *work) {
    double start = now_ms();
    use_huge_pages_for_heap();
    /* With a warm cache there would be no plans to count. */
    rp_device_options options = device_options_of(&chosen->code);
    options.threads = (int)chosen->threads;
    options.target = chosen->target;
    options.cache = chosen->study ? "off" : NULL;
    RP_TRY(rp_device_open(chosen->device, &options, &work->device));
    if (chosen->study) {
        return chosen->study(&(study_setup){
            work->device, chosen->device, &options, (double)chosen->duration_ms, chosen->every,
            chosen->json, chosen->export, chosen->save, chosen->matmuls});
    }
    RP_TRY(prepare(chosen, work));
    RP_TRY(chosen->save ? rp_replay_save(work->replay, chosen->save) : RP_OK);
    if (chosen->stream) {
        double step_ms = 0;
        RP_TRY(measure_stream(chosen->workload, work->device, work->replay,
                              (double)chosen->duration_ms, &step_ms));
        return report(chosen, work, 0, (step_times){.median_ms = step_ms});
    }
    RP_TRY(chosen->export ? export_case(chosen->workload, work, chosen->export)
                          : rp_replay_run(work->replay));
    RP_TRY(rp_device_sync(work->device));
    double first_step_ms = now_ms() - start;
    step_times step = {0};
    if (!chosen->first_step) {
        RP_TRY(measure_step_times(work->device, work->replay, (double)chosen->duration_ms, &step));
    }
    return report(chosen, work, first_step_ms, step);
}

static study *find_study(const char *name) {
    static const struct {
        const char *name;
        study *run;
    } studies[] = {
        {"attention", bench_attention}, {"growth", bench_growth},
        {"lengths", bench_lengths},     {"matmuls", bench_matmuls},
        {"profiling", bench_profiling}, {"recording", bench_recording},
        {"roofline", bench_roofline},   {"server", bench_server},
    };
    for (size_t i = 0; i < COUNT_OF(studies); i++) {
        if (strcmp(name, studies[i].name) == 0) {
            return studies[i].run;
        }
    }
    return NULL;
}

static void check_usage(const char *command, const settings *chosen) {
    if (!chosen->workload && !chosen->study && !chosen->is_file) {
        usage_error(command, "there is no workload \"%s\"", chosen->name);
    }
    if (chosen->is_file && (chosen->stream || chosen->export)) {
        usage_error(command, "a graph file takes neither --stream nor --export");
    }
    if (chosen->study == bench_roofline && !chosen->threads && strcmp(chosen->device, "cpu") == 0) {
        usage_error(command, "roofline needs --threads");
    }
    if (chosen->stream && (chosen->first_step || chosen->export)) {
        usage_error(command, "--stream goes with neither --first-step nor --export");
    }
    if (chosen->threads > INT_MAX) {
        usage_error(command, "--threads is at most %d", INT_MAX);
    }
    if (chosen->study && (chosen->first_step || chosen->stream)) {
        usage_error(command, "%s takes neither --first-step nor --stream", chosen->name);
    }
    if (chosen->study == bench_matmuls) {
        return;
    }
    if (chosen->study && (chosen->export || chosen->save)) {
        usage_error(command, "%s takes neither --export nor --save", chosen->name);
    }
    if (chosen->matmuls.shapes.count || chosen->matmuls.bf16 || chosen->matmuls.on_request) {
        usage_error(command, "--shape, --bf16 and --on-request are for matmuls");
    }
}

static settings parse(const char *command, int argc, char **argv) {
    settings chosen = {.device = "cpu", .duration_ms = 1000, .every = 7};
    const option options[] = {
        {"--device", "D", "cpu (the default), cuda:N, reference or ws://HOST:PORT",
         .text = &chosen.device},
        {"--threads", "N", "of a local device (REPRISE_THREADS, else all CPUs)",
         .number = &chosen.threads, .least = 1},
        {"--target", "T", "of a local device: native (the default), x86-64-v3...",
         .text = &chosen.target},
        CODE_OPTIONS(chosen.code),
        {"--duration", "MS", "how long to measure (1000)", .number = &chosen.duration_ms,
         .least = 1},
        {"--first-step", NULL, "stop after the first step", .flag = &chosen.first_step},
        {"--stream", NULL, "call the ops in a plain loop instead of replaying a capture",
         .flag = &chosen.stream},
        {"--export", "DIR", "save weights, inputs and first results as .npy",
         .text = &chosen.export},
        {"--save", "F.rpg", "save the graph, its state and its inputs", .text = &chosen.save},
        {"--every", "N", "for lengths: time every N-th of them (7)", .number = &chosen.every,
         .least = 1},
        {"--shape", "S", "for matmuls: part of a name, or [BATCHx]MxKxN[:nt|:tn|:tt] (all)",
         .list = &chosen.matmuls.shapes},
        {"--bf16", NULL, "for matmuls: in place of f32", .flag = &chosen.matmuls.bf16},
        {"--on-request", NULL, "for matmuls: time a shape for each line \"NAME MS\" of the input",
         .flag = &chosen.matmuls.on_request},
        {"--json", NULL, "print the result as JSON", .flag = &chosen.json},
        {0},
    };
    const usage syntax = {
        .summary = "Times replays of tiny, mlp, cnn, gpt, lstm, chain, softmax, layernorm, "
                   "matmul1024 or matmul128,\nor of a step that was saved as F.rpg.\n"
                   "\"attention\" gives its workspace at contexts of 1024 to 4096.\n"
                   "\"roofline\" measures the best rates of FLOPs and of bytes.\n"
                   "\"lengths\" runs 300 sequence lengths through one "
                   "attention graph, against specialised code.\n\"growth\" compiles graphs of "
                   "1,000 to 100,000 ops.\n\"recording\" times the ops of a stream.\n"
                   "\"matmuls\" times 30 shapes of matrix products.\n"
                   "\"profiling\" compares a profile's kernel times with the step.\n"
                   "\"server\" times a server on loopback against bare TCP.",
        .example = "reprise-bench mlp --threads 2 --json",
        .options = options,
        .operand_name = "WORKLOAD",
        .operand = &chosen.name,
    };
    parse_options(command, &syntax, argc, argv);
    code_options_require_local(command, &chosen.code, chosen.device);
    chosen.workload = find_workload(chosen.name);
    chosen.study = find_study(chosen.name);
    const char *extension = strrchr(chosen.name, '.');
    chosen.is_file = extension && strcmp(extension, ".rpg") == 0;
    check_usage(command, &chosen);
    return chosen;
}

int main(int argc, char **argv) {
    settings chosen = parse("reprise-bench", argc, argv);
    bench work = {0};
    rp_status status = run(&chosen, &work);
    rp_replay_release(work.replay);
    rp_graph_release(work.graph);
    rp_device_release(work.device);
    code_options_release(&chosen.code);
    free(chosen.matmuls.shapes.items);
    return finish("reprise-bench", status);
}
