/* Whatever a compressor drops, the residuals keep. */
#include "tests/ranks/scene.h"

#include <math.h>

enum {
    COUNT = 50,
    STEPS = 3,
};

/* Signs, and one magnitude for all. */
static size_t keep_signs(const rp_compressor *self, rp_tensor *vector, rp_tensor **out_parts) {
    (void)self;
    out_parts[0] = rp_cast(rp_sign(vector), RP_I8);
    out_parts[1] = rp_mean(rp_abs(vector), RP_ALL_AXES, true);
    return 2;
}

static rp_tensor *add_up_signs(const rp_compressor *self, rp_tensor *const *parts,
                               rp_tensor *like) {
    (void)self;
    return rp_sum(rp_mul(rp_cast(parts[0], rp_tensor_dtype(like)), parts[1]), RP_AXES(0), false);
}

typedef struct step {
    float values[COUNT];
    float residual[COUNT];
} step;

static void step_directly(const player *p, const rp_compressor *compressor, rp_reduction reduction,
                          step *s) {
    rp_request *request = NULL;
    EXPECT_OK(rp_exchange_compressed(
        p->ranks, reduction, compressor, rp_on_host(RP_F32, COUNT, s->values),
        rp_on_host(RP_F32, COUNT, s->residual), p->rank % 2 ? &request : NULL));
    EXPECT_OK(request ? rp_request_wait(request) : RP_OK);
}

static rp_replay *replay_of_step(const player *p, const rp_compressor *compressor,
                                 rp_reduction reduction) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(5, COUNT / 5));
    rp_tensor *residual =
        rp_capture_state_filled(capture, "residual", RP_F32, RP_SHAPE(5, COUNT / 5), 0);
    rp_tensor *ranks = rp_capture_communicator(capture, "ranks");
    rp_capture_output(capture, "y",
                      rp_all_reduce_compressed(x, residual, ranks, reduction, compressor));
    return replay_on(p, capture);
}

static void read_into(rp_replay *replay, const char *name, float *out) {
    rp_array array;
    EXPECT_OK(rp_replay_read(replay, name, &array));
    memcpy(out, array.data, COUNT * sizeof *out);
    rp_array_release(&array);
}

static void step_in_graph(const player *p, rp_replay *replay, step *s) {
    EXPECT_OK(rp_replay_write(replay, "x", &(rp_array){RP_F32, RP_SHAPE(5, COUNT / 5), s->values}));
    EXPECT_OK(run_step(p, replay));
    read_into(replay, "y", s->values);
    read_into(replay, "residual", s->residual);
}

/* `kept` is how many elements of a rank travel, or 0 if that is not the point. */
static void expect_feedback(const player *p, rp_compressor compressor, rp_reduction reduction,
                            int kept, bool as_op) {
    rp_replay *replay = as_op ? replay_of_step(p, &compressor, reduction) : NULL;
    step s = {0};
    for (int number = 0; number < STEPS; number++) {
        float whole[COUNT];
        for (int i = 0; i < COUNT; i++) {
            s.values[i] = sinf((float)(1 + i * (p->rank + 2) + 100 * number));
            whole[i] = s.values[i] + s.residual[i];
        }
        as_op ? step_in_graph(p, replay, &s) : step_directly(p, &compressor, reduction, &s);
        float sent[COUNT];
        float least_sent = INFINITY;
        float most_left = 0;
        int travelled = 0;
        for (int i = 0; i < COUNT; i++) {
            sent[i] = whole[i] - s.residual[i];
            travelled += sent[i] != 0;
            least_sent = sent[i] != 0 ? fminf(least_sent, fabsf(sent[i])) : least_sent;
            most_left = fmaxf(most_left, fabsf(s.residual[i]));
        }
        EXPECT(most_left > 0, "nothing is compressed");
        EXPECT(kept == 0 || travelled == kept, "%d elements travel, not %d", travelled, kept);
        EXPECT(compressor.compress != rp_compressor_top_k(1).compress || least_sent >= most_left,
               "a larger one stays");
        rp_payload payload = rp_on_host(RP_F32, COUNT, sent);
        EXPECT_OK(
            rp_exchange(p->ranks, (rp_collective){.reduction = reduction}, payload, payload, NULL));
        for (int i = 0; i < COUNT; i++) {
            EXPECT(fabsf(s.values[i] - sent[i]) < (compressor.is_linear ? 3e-3 : 1e-5),
                   "element %d is %g, but %g were sent", i, s.values[i], sent[i]);
        }
        expect_same_on_all(p, &(rp_array){RP_F32, RP_SHAPE(COUNT), s.values});
    }
    rp_replay_release(replay);
}

static void sent_plus_residual_is_the_input(player *p) {
    for (int as_op = 0; as_op < 2; as_op++) {
        expect_feedback(p, rp_compressor_top_k(0.1), RP_SUM, 5, as_op);
        expect_feedback(p, rp_compressor_random_k(0.14), RP_MEAN, 7, as_op);
        expect_feedback(p, rp_compressor_half(), as_op ? RP_SUM : RP_MEAN, 0, as_op);
        expect_feedback(
            p, (rp_compressor){sizeof(rp_compressor), keep_signs, add_up_signs, .ratio = 1},
            RP_MEAN, 0, as_op);
    }
    step s = {{1}, {2}};
    const rp_compressor wrong = rp_compressor_top_k(p->rank == 0 ? 2 : 0.5);
    EXPECT_ERROR(rp_exchange_compressed(p->ranks, RP_SUM, &wrong,
                                        rp_on_host(RP_F32, COUNT, s.values),
                                        rp_on_host(RP_F32, COUNT, s.residual), NULL),
                 RP_INVALID_ARGUMENT, "rank 0", "ratio");
    EXPECT(s.values[0] == 1 && s.residual[0] == 2, "a failed call has written");
}

const scene compression_scenes[] = {{"compression", sent_plus_residual_is_the_input, 1, 0}, {0}};
