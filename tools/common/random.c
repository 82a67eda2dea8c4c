#include "common/random.h"

#include <math.h>

rp_status write_uniform(rp_replay *replay, const char *name, rp_shape shape, double bound,
                        uint64_t *seed) {
    rp_array array = {0};
    RP_TRY(rp_array_create(RP_F32, shape, &array));
    float *values = array.data;
    float scale = (float)bound * 0x1p-31F;
    for (int64_t i = rp_array_count(&array); i > 0; i--) {
        *values++ = (float)(int32_t)random_bits(seed) * scale;
    }
    rp_status status = rp_replay_write(replay, name, &array);
    rp_array_release(&array);
    return status;
}

rp_status write_random_weights(rp_replay *replay, const rp_graph *graph, uint64_t *seed) {
    for (size_t i = 0; i < rp_graph_slot_count(graph, RP_SLOT_STATE); i++) {
        rp_slot_info state = rp_graph_slot(graph, RP_SLOT_STATE, i);
        double inputs = 1;
        for (int axis = 1; axis < state.shape.rank; axis++) {
            inputs *= (double)state.shape.extents[axis];
        }
        if (!state.has_initial) {
            RP_TRY(write_uniform(replay, state.name, state.shape, 1 / sqrt(inputs), seed));
        }
    }
    return RP_OK;
}
