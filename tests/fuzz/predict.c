#include "tests/fuzz/predict.h"

#include <stdlib.h>

void predict_node(const rp_ir *ir, const rp_sizes *sizes, const trial *t, rp_value value,
                  rp_prediction *all) {
    void *inputs[MAX_SLOTS];
    void *state[MAX_SLOTS];
    for (int i = 0; i < MAX_SLOTS; i++) {
        inputs[i] = t->inputs[i].data;
        state[i] = t->state[i].data;
    }
    rp_run run = {sizes, inputs, state, .scalars = t->scalars, .random = t->random};
    must(rp_predict(ir, &run, value, all));
}

rp_prediction *predict_graph(const rp_ir *ir, const rp_sizes *sizes, const trial *t) {
    rp_prediction *all = allocate(ir->nodes.count, sizeof *all);
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        predict_node(ir, sizes, t, value, all);
    }
    return all;
}

void predictions_release(rp_prediction *all, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        rp_prediction_release(&all[i]);
    }
    free(all);
}
