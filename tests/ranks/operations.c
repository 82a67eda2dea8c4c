/* Every collective in every dtype, as a direct call and as an op. */
#include "base/dtype.h"
#include "tests/ranks/scene.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>

typedef struct trial {
    rp_collective collective;
    rp_dtype dtype;
    int64_t count;
    bool as_op;
} trial;

static bool is_signed(rp_dtype dtype) {
    return rp_bits_to_double(dtype, rp_bits_lowest(dtype)) < 0;
}

/* Four of them sum or multiply without rounding in any dtype. */
static double datum(const void *context, int rank, int64_t index) {
    const trial *t = context;
    int64_t mixed = (index * 7 + rank * 11 + index / 3 * rank) % 31;
    double value = (double)(t->dtype == RP_BOOL                     ? mixed % 2
                            : t->collective.reduction == RP_PRODUCT ? 1 + mixed % 3
                                                                    : mixed);
    return is_signed(t->dtype) && (index + rank) % 3 == 0 ? -value : value;
}

static rp_array given_by(const player *p, const trial *t) {
    int pieces = pieces_given(t->collective, p->rank, p->size, t->as_op);
    bool is_stack = t->as_op && pieces_given(t->collective, 0, 2, true) == 2;
    rp_array array =
        new_array(t->dtype, is_stack ? RP_SHAPE(pieces, t->count) : RP_SHAPE(pieces * t->count));
    for (int64_t i = 0; i < pieces * t->count; i++) {
        rp_array_set(&array, i, datum(t, p->rank, i));
    }
    return array;
}

/* Releases the array. */
static void expect_result(const player *p, const trial *t, rp_array *got) {
    rp_collective c = t->collective;
    bool is_float = rp_dtype_is_float(t->dtype);
    double epsilon = !is_float || c.reduction != RP_MEAN ? 0
                     : t->dtype == RP_F64                ? 1e-15
                     : t->dtype == RP_F32                ? 2e-7
                                                         : 8e-3;
    EXPECT(rp_array_count(got) == t->count * pieces_gotten(c, p->rank, p->size, t->as_op),
           "kind %d has the wrong count", c.kind);
    for (int64_t i = 0; i < rp_array_count(got); i++) {
        double wanted = meaning_of(c, p->rank, p->size, t->count, i, datum, t);
        if (!is_float) {
            uint64_t bound = wanted > 0 ? rp_bits_highest(t->dtype) : rp_bits_lowest(t->dtype);
            wanted = isinf(wanted) ? rp_bits_to_double(t->dtype, bound) : trunc(wanted);
        }
        double value = rp_array_get(got, i);
        EXPECT(value == wanted || fabs(value - wanted) <= 32 * epsilon,
               "kind %d, reduction %d, %s[%lld], rank %d: element %lld is %g, not %g", c.kind,
               c.reduction, rp_dtype_name(t->dtype), (long long)t->count, p->rank, (long long)i,
               value, wanted);
    }
    rp_array_release(got);
}

static rp_payload copy_to_device(const player *p, const rp_array *array) {
    rp_buffer *buffer = NULL;
    EXPECT_OK(rp_buffer_allocate(p->device, rp_array_bytes(array), &buffer));
    EXPECT_OK(rp_buffer_write(buffer, 0, array->data, rp_array_bytes(array)));
    return rp_on_device(array->dtype, buffer);
}

/* The bits of `form` choose where the two payloads lie, and whether the call blocks. */
static void call(const player *p, const trial *t, int form) {
    rp_array given = given_by(p, t);
    rp_array got = new_array(
        t->dtype, RP_SHAPE(t->count * pieces_gotten(t->collective, p->rank, p->size, false)));
    rp_payload sent = form & 1 ? copy_to_device(p, &given) : payload_of(&given);
    rp_payload received = form & 2 ? copy_to_device(p, &got) : payload_of(&got);
    rp_request *request = NULL;
    EXPECT_OK(rp_exchange(p->ranks, t->collective, sent, received, form & 4 ? &request : NULL));
    EXPECT_OK(request ? rp_request_wait(request) : RP_OK);
    EXPECT_OK(received.buffer ? rp_buffer_read(received.buffer, 0, got.data, rp_array_bytes(&got))
                              : RP_OK);
    expect_result(p, t, &got);
    rp_buffer_release(sent.buffer);
    rp_buffer_release(received.buffer);
    rp_array_release(&given);
}

/* A count below the ranks', and one that they do not divide and that is not small. */
static const int64_t counts[] = {7, 0, 1, 2053};

static size_t counts_for(rp_dtype dtype) {
    return dtype == RP_F32 || dtype == RP_I16 ? RP_COUNT_OF(counts) : 1;
}

static void direct_calls(player *p) {
    int form = p->rank;
    for (trial t = {.dtype = RP_BOOL}; t.dtype < RP_DTYPE_END; t.dtype++) {
        for (size_t k = 0; k < counts_for(t.dtype); k++) {
            t.count = counts[k];
            for (int number = 0; nth_collective(number, p->size, &t.collective); number++) {
                if (t.dtype != RP_BOOL || !reduces(t.collective.kind)) {
                    call(p, &t, form++);
                }
            }
        }
    }
}

typedef struct name {
    char text[16];
} name;

static name name_of(char letter, int number) {
    name n;
    snprintf(n.text, sizeof n.text, "%c%d", letter, number);
    return n;
}

static rp_replay *replay_of_all(const player *p, trial t) {
    rp_capture *capture = rp_capture_begin();
    rp_dim n = rp_capture_dim(capture, "n");
    rp_tensor *ranks = rp_capture_communicator(capture, "ranks");
    for (int number = 0; nth_collective(number, p->size, &t.collective); number++) {
        if (t.dtype != RP_BOOL || !reduces(t.collective.kind)) {
            bool is_stack = pieces_given(t.collective, 0, 2, true) == 2;
            rp_tensor *x =
                rp_capture_input(capture, name_of('x', number).text, t.dtype,
                                 is_stack ? RP_SHAPE(rp_ranks_size(ranks), n) : RP_SHAPE(n));
            rp_capture_output(capture, name_of('y', number).text,
                              record_collective(t.collective, x, ranks));
        }
    }
    rp_barrier(ranks);
    return replay_on(p, capture);
}

static void run_all(const player *p, rp_replay *replay, trial t) {
    for (int pass = 0; pass < 2; pass++) {
        for (int number = 0; nth_collective(number, p->size, &t.collective); number++) {
            rp_array array = {0};
            if (t.dtype == RP_BOOL && reduces(t.collective.kind)) {
                continue;
            }
            if (pass == 0) {
                array = given_by(p, &t);
                EXPECT_OK(rp_replay_write(replay, name_of('x', number).text, &array));
                rp_array_release(&array);
            } else {
                EXPECT_OK(rp_replay_read(replay, name_of('y', number).text, &array));
                expect_result(p, &t, &array);
            }
        }
        EXPECT_OK(pass == 0 ? run_step(p, replay) : RP_OK);
    }
}

static void ops(player *p) {
    for (trial t = {.dtype = RP_BOOL, .as_op = true}; t.dtype < RP_DTYPE_END; t.dtype++) {
        rp_replay *replay = replay_of_all(p, t);
        for (size_t k = 0; k < counts_for(t.dtype); k++) {
            t.count = counts[k];
            run_all(p, replay, t);
        }
        rp_replay_release(replay);
    }
}

static void reduce_in_place(const player *p, rp_reduction reduction, rp_dtype dtype, uint64_t count,
                            void *elements) {
    rp_payload payload = rp_on_host(dtype, count, elements);
    EXPECT_OK(
        rp_exchange(p->ranks, (rp_collective){.reduction = reduction}, payload, payload, NULL));
}

static void extreme_numbers(player *p) {
    for (rp_reduction reduction = RP_SUM; reduction <= RP_MEAN; reduction++) {
        float floats[4] = {1, 1, 1, 1};
        floats[p->rank] = NAN;
        reduce_in_place(p, reduction, RP_F32, 4, floats);
        for (int i = 0; i < 4; i++) {
            EXPECT(!isnan(floats[i]) == (i >= p->size), "reduction %d gives %g at %d", reduction,
                   floats[i], i);
        }
    }
    uint8_t bytes[64];
    memset(bytes, 200, sizeof bytes);
    reduce_in_place(p, RP_SUM, RP_U8, sizeof bytes, bytes);
    EXPECT(bytes[0] == 200 * p->size % 256, "a sum does not wrap: %d", bytes[0]);
    int64_t large = INT64_MAX - 2 * p->rank;
    reduce_in_place(p, RP_MEAN, RP_I64, 1, &large);
    EXPECT(large == INT64_MAX - (p->size - 1), "a mean of integers is not exact");
}

static void buckets(player *p) {
    enum {
        TENSORS = 6
    };
    static const int64_t lengths[TENSORS] = {3, 200000, 0, 1, 100000, 77};
    rp_capture *capture = rp_capture_begin();
    rp_tensor *ranks = rp_capture_communicator(capture, "ranks");
    rp_tensor *xs[TENSORS];
    rp_array arrays[TENSORS];
    rp_payload payloads[TENSORS];
    trial t = {.dtype = RP_F32};
    for (int i = 0; i < TENSORS; i++) {
        t.count = lengths[i];
        arrays[i] = given_by(p, &t);
        payloads[i] = i == 0 ? copy_to_device(p, arrays) : payload_of(&arrays[i]);
        xs[i] = rp_neg(rp_capture_input(capture, name_of('x', i).text, RP_F32, arrays[i].shape));
    }
    rp_all_reduce_many(xs, TENSORS, ranks, RP_SUM);
    for (int i = 0; i < TENSORS; i++) {
        rp_capture_output(capture, name_of('y', i).text, rp_neg(xs[i]));
    }
    rp_replay *replay = replay_on(p, capture);
    for (int i = 0; i < TENSORS; i++) {
        EXPECT_OK(rp_replay_write(replay, name_of('x', i).text, &arrays[i]));
    }
    EXPECT_OK(run_step(p, replay));
    EXPECT_OK(rp_exchange_many(p->ranks, RP_SUM, payloads, TENSORS, NULL));
    EXPECT_OK(rp_buffer_read(payloads[0].buffer, 0, arrays[0].data, rp_array_bytes(arrays)));
    for (int i = 0; i < TENSORS; i++) {
        t.count = lengths[i];
        expect_result(p, &t, &arrays[i]);
        EXPECT_OK(rp_replay_read(replay, name_of('y', i).text, &arrays[i]));
        expect_result(p, &t, &arrays[i]);
    }
    rp_buffer_release(payloads[0].buffer);
    rp_replay_release(replay);
}

static void requests_end_in_any_order(player *p) {
    int32_t values[3];
    rp_request *requests[3];
    for (int i = 0; i < 3; i++) {
        values[i] = i + 1;
        rp_payload payload = rp_on_host(RP_I32, 1, &values[i]);
        EXPECT_OK(rp_exchange(p->ranks, (rp_collective){0}, payload, payload, &requests[i]));
    }
    while (!rp_request_poll(requests[2])) {
        sched_yield();
    }
    for (int k = 0; k < 3; k++) {
        int i = (k + p->rank) % 3;
        EXPECT_OK(rp_request_wait(requests[i]));
        EXPECT(values[i] == (i + 1) * p->size, "request %d gives %d", i, values[i]);
    }
}

/* The keys turn the ranks round, but for the first two, which tie. */
static void split(player *p) {
    rp_communicator *part = NULL;
    EXPECT_OK(rp_communicator_split(p->ranks, 5, p->rank < 2 ? 0 : -p->rank, &part));
    int32_t order[4];
    int32_t own = p->rank;
    EXPECT_OK(rp_exchange(part, (rp_collective){.kind = RP_ALL_GATHER}, rp_on_host(RP_I32, 1, &own),
                          rp_on_host(RP_I32, (uint64_t)p->size, order), NULL));
    static const int32_t orders[][4] = {{0}, {0, 1}, {2, 0, 1}, {3, 2, 0, 1}};
    EXPECT(memcmp(order, orders[p->size - 1], (size_t)p->size * sizeof own) == 0,
           "the order is wrong");
    EXPECT(order[rp_communicator_rank(part)] == own, "the rank is wrong");
    EXPECT_OK(barrier(p));
    rp_communicator_release(part);

    EXPECT_OK(rp_communicator_split(p->ranks, own == 1 ? RP_NO_COLOUR : own % 2, 0, &part));
    EXPECT(!part == (own == 1), "only a rank without a colour gets none");
    if (part) {
        rp_capture *capture = rp_capture_begin();
        rp_tensor *all = rp_capture_communicator(capture, "ranks");
        rp_tensor *sum =
            rp_all_reduce(rp_dim_value(capture, RP_I64, rp_dim_add(capture, rp_ranks_own(all), 1)),
                          rp_capture_communicator(capture, "part"), RP_SUM);
        rp_capture_output(capture, "sum", sum);
        player half = *p;
        EXPECT_OK(rp_communicator_split(part, 0, 0, &half.ranks));
        rp_replay *replay = replay_on(&half, capture);
        EXPECT_OK(rp_replay_bind_communicator(replay, "part", part));
        EXPECT_OK(run_step(p, replay));
        int size = own % 2 ? 1 : (p->size + 1) / 2;
        EXPECT(rp_communicator_size(part) == size &&
                   item_of(replay, "sum") * 2 == size * (size + 1),
               "the part is wrong");
        rp_replay_release(replay);
        rp_communicator_release(half.ranks);
    }
    EXPECT_OK(barrier(p));
    rp_communicator_release(part);
}

static void ranks_draw_different_numbers(player *p) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *bits = rp_random_bits(capture, RP_SHAPE());
    rp_capture_output(capture, "all",
                      rp_all_gather(bits, rp_capture_communicator(capture, "ranks")));
    rp_replay *replay = replay_on(p, capture);
    rp_array all;
    EXPECT_OK(rp_device_seed(p->device, 7));
    EXPECT_OK(run_step(p, replay));
    EXPECT_OK(rp_replay_read(replay, "all", &all));
    for (int other = 0; other < p->rank; other++) {
        EXPECT(rp_array_get(&all, other) != rp_array_get(&all, p->rank), "two ranks draw the same");
    }
    rp_array_release(&all);
    rp_replay_release(replay);
}

const scene operation_scenes[] = {
    {"direct-calls", direct_calls, 1, 0},           {"ops", ops, 1, 0},
    {"extreme-numbers", extreme_numbers, 1, 0},     {"buckets", buckets, 1, 0},
    {"requests", requests_end_in_any_order, 1, 0},  {"split", split, 1, 0},
    {"random", ranks_draw_different_numbers, 2, 0}, {0},
};
