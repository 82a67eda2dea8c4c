#include "common/random.h"

#include <math.h>

rp_status uniform_array(rp_shape shape, double bound, uint64_t *seed, rp_array *out_array) {
    RP_TRY(rp_array_create(RP_F32, shape, out_array));
    float *values = out_array->data;
    float scale = (float)bound * 0x1p-31F;
    for (int64_t i = rp_array_count(out_array); i > 0; i--) {
        *values++ = (float)(int32_t)random_bits(seed) * scale;
    }
    return RP_OK;
}

rp_status write_uniform(rp_replay *replay, const char *name, rp_shape shape, double bound,
                        uint64_t *seed) {
    rp_array array = {0};
    RP_TRY(uniform_array(shape, bound, seed, &array));
    rp_status status = rp_replay_write(replay, name, &array);
    rp_array_release(&array);
    return status;
}

double weight_bound(rp_shape shape) {
    double inputs = 1;
    for (int axis = 1; axis < shape.rank; axis++) {
        inputs *= (double)shape.extents[axis];
    }
    return 1 / sqrt(inputs);
}

rp_status write_random_weights(rp_replay *replay, const rp_graph *graph, uint64_t *seed) {
    for (size_t i = 0; i < rp_graph_slot_count(graph, RP_SLOT_STATE); i++) {
        rp_slot_info state = rp_graph_slot(graph, RP_SLOT_STATE, i);
        if (!state.has_initial) {
            RP_TRY(write_uniform(replay, state.name, state.shape, weight_bound(state.shape), seed));
        }
    }
    return RP_OK;
}
