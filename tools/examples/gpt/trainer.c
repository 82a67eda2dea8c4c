#include "examples/gpt/trainer.h"

#include "common/random.h"

#include <reprise/reprise.h>

#include <math.h>

enum {
    WARMUP_STEPS = 100
};

/* Batches */

/* The row is to predict the `count` bytes after the one at `piece`. The rest of it is ignored. */
static void fill_row(trainer *t, int64_t row, const uint8_t *piece, int64_t count) {
    int64_t context = t->course.size.context;
    int64_t *x = (int64_t *)t->x.data + row * context;
    int64_t *y = (int64_t *)t->y.data + row * context;
    for (int64_t i = 0; i < context; i++) {
        x[i] = i < count ? piece[i] : 0;
        y[i] = i < count ? piece[i + 1] : RP_IGNORED_LABEL;
    }
}

static rp_status run_batch(const trainer *t, rp_replay *replay) {
    RP_TRY(rp_replay_write(replay, "x", &t->x));
    RP_TRY(rp_replay_write(replay, "y", &t->y));
    return rp_replay_run(replay);
}

static rp_tensor *record_loss(const trainer *t, recording *r, rp_loss_reduction reduction) {
    rp_tensor *x = rp_capture_input(r->capture, "x", RP_I64, t->x.shape);
    rp_tensor *y = rp_capture_input(r->capture, "y", RP_I64, t->y.shape);
    rp_tensor *logits = gpt_logits(r, &t->course.size, x, NULL);
    rp_tensor *loss =
        rp_cross_entropy_with(logits, rp_flatten(y, 0, 1), RP_IGNORED_LABEL, 0, reduction);
    rp_capture_output(r->capture, "loss", loss);
    return loss;
}

/* Training */

static rp_status capture_step(trainer *t) {
    recording r = {.capture = rp_capture_begin()};
    rp_tensor *loss = record_loss(t, &r, RP_LOSS_MEAN);
    rp_tensor *gradients[MAX_PARAMETERS];
    rp_grads(loss, r.parameters, r.count, gradients);
    rp_clip_grad_norm(gradients, r.count, 1);
    rp_adam_options options = RP_ADAMW_DEFAULTS;
    options.beta2 = 0.99;
    rp_tensor *rate = rp_capture_scalar(r.capture, "lr", RP_F32);
    rp_adamw_apply(gradients, r.parameters, r.count, rate, &options);
    return rp_capture_end(r.capture, &t->graph);
}

rp_status trainer_start(trainer *t, const char *device) {
    rp_shape shape = RP_SHAPE(t->course.batch, t->course.size.context);
    RP_TRY(rp_array_create(RP_I64, shape, &t->x));
    RP_TRY(rp_array_create(RP_I64, shape, &t->y));
    RP_TRY(capture_step(t));
    RP_TRY(rp_device_open(device, NULL, &t->device));
    RP_TRY(rp_replay_create(t->device, t->graph, &t->step));
    /* Another stream than that of the batches. */
    uint64_t seed = ~(uint64_t)t->course.generator;
    return write_random_weights(t->step, t->graph, &seed);
}

void trainer_release(trainer *t) {
    rp_replay_release(t->step);
    rp_graph_release(t->graph);
    rp_device_release(t->device);
    rp_array_release(&t->y);
    rp_array_release(&t->x);
}

/* Rises in a straight line, then falls with the square root of the step. It does not depend on how
 * many steps are planned, so a finished run can be extended as if it had never stopped. */
static double learning_rate(int64_t step, int64_t width) {
    double time = (double)step / WARMUP_STEPS;
    return 0.03 / sqrt((double)width) * fmin(time, 1 / sqrt(time));
}

rp_status trainer_step(trainer *t, const corpus *text) {
    int64_t context = t->course.size.context;
    uint64_t *generator = (uint64_t *)&t->course.generator;
    for (int64_t row = 0; row < t->course.batch; row++) {
        double place = random_fraction(generator) * (double)(text->split - context);
        fill_row(t, row, text->bytes + (int64_t)place, context);
    }
    t->course.steps++;
    RP_TRY(rp_replay_set(t->step, "lr", learning_rate(t->course.steps, t->course.size.width)));
    return run_batch(t, t->step);
}

/* Scoring */

rp_status trainer_share_weights(trainer *t, rp_capture *capture, rp_replay **out_replay) {
    rp_graph *graph = NULL;
    RP_TRY(rp_capture_end(capture, &graph));
    rp_status status = rp_replay_create(t->device, graph, out_replay);
    rp_graph_release(graph);
    return status ? status : rp_replay_share_state(*out_replay, t->step);
}

static rp_status score(trainer *t, rp_replay *scorer, const corpus *text, double *out_loss) {
    double total = 0;
    for (int64_t next = text->split; next < text->size;) {
        for (int64_t row = 0; row < t->course.batch; row++) {
            int64_t left = text->size - next;
            int64_t count = left < t->course.size.context ? left : t->course.size.context;
            fill_row(t, row, text->bytes + next - 1, count);
            next += count;
        }
        double loss = 0;
        RP_TRY(run_batch(t, scorer));
        RP_TRY(rp_replay_item(scorer, "loss", &loss));
        total += loss;
    }
    *out_loss = total / (double)(text->size - text->split);
    return RP_OK;
}

rp_status trainer_held_out_loss(trainer *t, const corpus *text, double *out_loss) {
    recording r = {.capture = rp_capture_begin()};
    record_loss(t, &r, RP_LOSS_SUM);
    rp_replay *scorer = NULL;
    rp_status status = trainer_share_weights(t, r.capture, &scorer);
    status = status ? status : score(t, scorer, text, out_loss);
    rp_replay_release(scorer);
    return status;
}
