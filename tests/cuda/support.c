#include "tests/cuda/support.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

const sim_control *simulator_if_any(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    cr_assert_not_null(driver, "%s", dlerror());
    return dlsym(driver, SIM_CONTROL_SYMBOL);
}

const sim_control *simulator(void) {
    const sim_control *control = simulator_if_any();
    cr_assert_not_null(control, "this test needs the simulated driver in LD_LIBRARY_PATH");
    return control;
}

rp_device *open_named(const char *name, const rp_device_options *options) {
    rp_device *device = NULL;
    CHECK_OK(rp_device_open(name, options, &device));
    return device;
}

bool has_mapped(const char *name) {
    FILE *maps = fopen("/proc/self/maps", "re");
    cr_assert_not_null(maps);
    bool found = false;
    for (char line[4096]; fgets(line, sizeof line, maps);) {
        found |= strstr(line, name) != NULL;
    }
    fclose(maps);
    return found;
}

rp_graph *graph_of(rp_capture *capture, rp_tensor *result) {
    rp_graph *graph = NULL;
    rp_capture_output(capture, "y", result);
    CHECK_OK(rp_capture_end(capture, &graph));
    return graph;
}

void write_whole_numbers(rp_replay *replay, const rp_graph *graph, int64_t index_limit) {
    uint64_t state = 1;
    for (rp_slot_kind kind = RP_SLOT_INPUT; kind <= RP_SLOT_STATE; kind++) {
        for (size_t i = 0; i < rp_graph_slot_count(graph, kind); i++) {
            rp_slot_info slot = rp_graph_slot(graph, kind, i);
            int64_t choices = slot.dtype == RP_I64 ? index_limit : 5;
            int64_t least = slot.dtype == RP_I64 || slot.dtype <= RP_U64 ? 0 : -2;
            rp_array array;
            CHECK_OK(rp_array_create(slot.dtype, slot.shape, &array));
            for (int64_t at = 0, count = rp_array_count(&array); at < count; at++) {
                state = state * 6364136223846793005 + 1442695040888963407;
                rp_array_set(&array, at, (double)(least + (int64_t)(state >> 33) % choices));
            }
            CHECK_OK(rp_replay_write(replay, slot.name, &array));
            rp_array_release(&array);
        }
    }
}

double distance_between(rp_replay *replay, rp_replay *oracle, const char *name) {
    rp_array actual;
    rp_array expected;
    CHECK_OK(rp_replay_read(replay, name, &actual));
    CHECK_OK(rp_replay_read(oracle, name, &expected));
    int64_t count = rp_array_count(&expected);
    cr_assert_eq(rp_array_count(&actual), count);
    double largest = 0;
    double worst = 0;
    for (int64_t at = 0; at < count; at++) {
        double wanted = rp_array_get(&expected, at);
        double difference = fabs(rp_array_get(&actual, at) - wanted);
        largest = fmax(largest, fabs(wanted));
        worst = isnan(difference) ? INFINITY : fmax(worst, difference);
    }
    rp_array_release(&actual);
    rp_array_release(&expected);
    return worst > 0 ? worst / largest : 0;
}

rp_graph *classifier_step(void) {
    rp_capture *capture = rp_capture_begin();
    rp_dim batch = rp_capture_dim(capture, "batch");
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(batch, 3));
    rp_tensor *labels = rp_capture_input(capture, "labels", RP_I64, RP_SHAPE(batch));
    rp_tensor *w = rp_capture_state_filled(capture, "w", RP_F32, RP_SHAPE(3, 4), 0);
    rp_tensor *loss = rp_cross_entropy(rp_matmul(rp_dropout(x, 0.25), w), labels);
    rp_sgd(loss, &w, 1, rp_capture_scalar(capture, "lr", RP_F32), NULL);
    rp_capture_output(capture, "loss", loss);
    rp_capture_output(capture, "total", rp_sum(x, RP_AXES(0, 1), false));
    rp_graph *graph = NULL;
    CHECK_OK(rp_capture_end(capture, &graph));
    return graph;
}

void bind_classifier(rp_replay *replay, int64_t second_label) {
    WRITE(replay, "x", RP_F32, RP_SHAPE(2, 3), 1, 2, 3, 4, 5, 6);
    WRITE(replay, "labels", RP_I64, RP_SHAPE(2), 1, (double)second_label);
    CHECK_OK(rp_replay_set(replay, "lr", 0.01));
}
