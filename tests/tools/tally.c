#include "tests/tools/tally.h"

#include "reprise/reprise.h"

static rp_graph *capture_tally(rp_dim rows) {
    rp_capture *capture = rp_capture_begin();
    rp_dim batch = rows == RP_VARIES ? rp_capture_dim(capture, "batch") : rows;
    rp_tensor *i = rp_capture_input(capture, "i", RP_I64, RP_SHAPE(batch));
    rp_tensor *table = rp_capture_state(capture, "table", RP_F32, RP_SHAPE(4));
    rp_tensor *total = rp_capture_state_filled(capture, "total", RP_F32, RP_SHAPE(), 0);
    rp_tensor *scale = rp_capture_scalar(capture, "scale", RP_F32);
    rp_tensor *picked = rp_gather(table, 0, i);
    rp_tensor *sum = rp_add(total, rp_mul(scale, rp_sum(picked, RP_ALL_AXES, false)));
    rp_capture_update(capture, total, sum);
    rp_capture_output(capture, "total", sum);
    rp_capture_output(capture, "picked", picked);
    rp_capture_output(capture, "rows", rp_dim_value(capture, RP_I64, batch));
    rp_capture_output(capture, "noise", rp_rand(capture, RP_F32, RP_SHAPE()));
    rp_graph *graph = NULL;
    CHECK_OK(rp_capture_end(capture, &graph));
    return graph;
}

rp_graph_id_text save_tally(rp_dim rows) {
    rp_device *device = NULL;
    CHECK_OK(rp_device_open("reference", NULL, &device));
    rp_graph *graph = capture_tally(rows);
    rp_graph_id_text id = rp_graph_id_format(rp_graph_get_id(graph));
    rp_replay *replay = replay_of(device, graph);
    WRITE(replay, "table", RP_F32, RP_SHAPE(4), 1, 10, 100, 1000);
    WRITE(replay, "i", RP_I64, RP_SHAPE(2), 0, 1);
    CHECK_OK(rp_replay_set(replay, "scale", 1));
    if (rows == RP_VARIES) {
        CHECK_OK(rp_replay_set(replay, "batch", 2));
    }
    CHECK_OK(rp_replay_save(replay, "tally.rpg"));
    rp_replay_release(replay);
    rp_device_release(device);
    return id;
}

void save_npy(const char *path, rp_dtype dtype, rp_shape shape, number_list numbers) {
    rp_array array = array_from(dtype, shape, numbers);
    CHECK_OK(rp_npy_save(path, &array));
    rp_array_release(&array);
}
