#include "examples/fashion/model.h"

#include "examples/fashion/data.h"

#include <reprise/reprise.h>

#include <string.h>

static rp_tensor *mlp(rp_tensor *const *p, rp_tensor *x) {
    x = rp_relu(rp_linear(x, p[0], p[1]));
    x = rp_relu(rp_linear(x, p[2], p[3]));
    return rp_linear(x, p[4], p[5]);
}

static rp_tensor *cnn(rp_tensor *const *p, rp_tensor *x) {
    x = rp_reshape(x, RP_SHAPE(rp_size(x, 0), 1, SIDE, SIDE));
    x = rp_max_pool(rp_relu(rp_conv2d(x, p[0], p[1], 1, 1)), RP_SHAPE(2, 2), NULL);
    x = rp_max_pool(rp_relu(rp_conv2d(x, p[2], p[3], 1, 1)), RP_SHAPE(2, 2), NULL);
    x = rp_relu(rp_linear(rp_flatten(x, 1, 3), p[4], p[5]));
    return rp_linear(x, p[6], p[7]);
}

const model *find_model(const char *name) {
    static const model models[] = {
        {"mlp", mlp, 3, {{2, {256, PIXELS}}, {2, {128, 256}}, {2, {CLASSES, 128}}}},
        {"cnn",
         cnn,
         4,
         {{4, {32, 1, 3, 3}}, {4, {64, 32, 3, 3}}, {2, {128, 3136}}, {2, {CLASSES, 128}}}},
    };
    for (size_t i = 0; i < sizeof models / sizeof *models; i++) {
        if (strcmp(name, models[i].name) == 0) {
            return &models[i];
        }
    }
    return NULL;
}

static rp_tensor *logits_of(const model *m, rp_tensor *const *parameters, rp_tensor *images) {
    return m->logits(parameters, rp_mul_scalar(rp_cast(images, RP_F32), 1.0 / 255));
}

rp_tensor *model_loss(const model *m, rp_tensor *const *parameters, rp_tensor *images,
                      rp_tensor *labels) {
    return rp_cross_entropy(logits_of(m, parameters, images), labels);
}

rp_tensor *model_right_answers(const model *m, rp_tensor *const *parameters, rp_tensor *images,
                               rp_tensor *labels) {
    rp_tensor *answers = rp_argmax(logits_of(m, parameters, images), RP_AXES(1), false);
    return rp_sum(rp_eq(answers, labels), RP_ALL_AXES, false);
}
