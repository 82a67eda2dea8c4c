/* Each rank's loss weighs what it gets. The gradient of the sum of those is compared with a
 * difference of the meaning. */
#include "tests/ranks/scene.h"

#include <math.h>
#include <stdio.h>

enum {
    COUNT = 3
};

typedef struct nudge {
    int rank;
    int64_t index;
    double by;
} nudge;

/* No two ranks tie, and each wins somewhere. */
static double datum(const void *context, int rank, int64_t index) {
    const nudge *n = context;
    double value = (double)((rank + index) % 4) - 1.25 + 0.0625 * (double)index;
    return rank == n->rank && index == n->index ? value + n->by : value;
}

static double weight(int rank, int64_t index) {
    return (double)((3 * index + 5 * rank) % 7) - 2.5;
}

static double total_loss(rp_collective c, int size, nudge n) {
    double total = 0;
    for (int rank = 0; rank < size; rank++) {
        for (int64_t i = 0; i < COUNT * pieces_gotten(c, rank, size, true); i++) {
            double got = meaning_of(c, rank, size, COUNT, i, datum, &n);
            total += isinf(got) ? 0 : got * weight(rank, i);
        }
    }
    return total;
}

static rp_tensor *rows_like(rp_tensor *all, rp_tensor *model) {
    return rp_reshape(rp_narrow(all, 0, 0, rp_numel(model)), rp_tensor_shape(model));
}

static rp_replay *replay_of_gradients(const player *p) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *ranks = rp_capture_communicator(capture, "ranks");
    rp_tensor *data = rp_capture_input(capture, "data", RP_F64, RP_SHAPE(4 * COUNT));
    rp_tensor *weights = rp_capture_input(capture, "weights", RP_F64, RP_SHAPE(4 * COUNT));
    rp_collective c;
    for (int number = 0; nth_collective(number, p->size, &c); number++) {
        bool is_stack = pieces_given(c, 0, 2, true) == 2;
        rp_shape shape = is_stack ? RP_SHAPE(rp_ranks_size(ranks), COUNT) : RP_SHAPE(COUNT);
        rp_tensor *x = rows_like(data, rp_zeros(capture, RP_F64, shape));
        rp_tensor *y = record_collective(c, x, ranks);
        rp_tensor *loss = rp_sum(rp_mul(y, rows_like(weights, y)), RP_ALL_AXES, false);
        char name[16];
        snprintf(name, sizeof name, "g%d", number);
        rp_capture_output(capture, name, rp_grad(loss, x));
    }
    return replay_on(p, capture);
}

static void gradients(player *p) {
    rp_replay *replay = replay_of_gradients(p);
    double data[4 * COUNT];
    double weights[4 * COUNT];
    for (int i = 0; i < 4 * COUNT; i++) {
        data[i] = datum(&(nudge){0}, p->rank, i);
        weights[i] = weight(p->rank, i);
    }
    EXPECT_OK(rp_replay_write(replay, "data", &(rp_array){RP_F64, RP_SHAPE(4 * COUNT), data}));
    EXPECT_OK(
        rp_replay_write(replay, "weights", &(rp_array){RP_F64, RP_SHAPE(4 * COUNT), weights}));
    EXPECT_OK(run_step(p, replay));
    rp_collective c;
    for (int number = 0; nth_collective(number, p->size, &c); number++) {
        char name[16];
        rp_array got;
        snprintf(name, sizeof name, "g%d", number);
        EXPECT_OK(rp_replay_read(replay, name, &got));
        for (int64_t i = 0; i < COUNT * pieces_given(c, p->rank, p->size, true); i++) {
            double wanted = (total_loss(c, p->size, (nudge){p->rank, i, 0.125}) -
                             total_loss(c, p->size, (nudge){p->rank, i, -0.125})) *
                            4;
            EXPECT(fabs(rp_array_get(&got, i) - wanted) < 1e-9,
                   "kind %d, reduction %d, rank %d: element %d is %g, not %g", c.kind, c.reduction,
                   p->rank, (int)i, rp_array_get(&got, i), wanted);
        }
        rp_array_release(&got);
    }
    rp_replay_release(replay);
}

const scene gradient_scenes[] = {{"gradients", gradients, 1, 0}, {0}};
