/* The two classifiers. The same functions serve a capture and a stream. */
#ifndef RP_TOOLS_EXAMPLES_FASHION_MODEL_H
#define RP_TOOLS_EXAMPLES_FASHION_MODEL_H

#include <reprise/capture.h>

enum {
    MOST_LAYERS = 4
};

/* Its parameters are the weight and then the bias of each layer. */
typedef struct model {
    const char *name;
    rp_tensor *(*logits)(rp_tensor *const *parameters, rp_tensor *x);
    size_t layers;
    rp_shape weights[MOST_LAYERS];
} model;

/* NULL if there is none of that name. */
const model *find_model(const char *name);

/* `images` are bytes, which become floats on the device. */
rp_tensor *model_loss(const model *m, rp_tensor *const *parameters, rp_tensor *images,
                      rp_tensor *labels);
rp_tensor *model_right_answers(const model *m, rp_tensor *const *parameters, rp_tensor *images,
                               rp_tensor *labels);

#endif
