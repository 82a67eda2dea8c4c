#include "examples/gpt/sampler.h"

#include "common/progress.h"
#include "common/random.h"

#include <reprise/reprise.h>

#include <math.h>
#include <string.h>

typedef struct sampler {
    sampling how;
    int64_t context;
    uint8_t *text;
    int64_t first;       /* the cache holds the bytes from this one */
    int64_t next;        /* up to, but without, this one */
    rp_replay *cached;   /* takes one byte and its position */
    rp_replay *uncached; /* takes a whole context; only for the check */
    rp_array window;     /* its input */
    double difference;
} sampler;

static rp_status start_replay(trainer *t, bool cached, rp_replay **out_replay) {
    const gpt_size *size = &t->course.size;
    recording r = {.capture = rp_capture_begin()};
    rp_tensor *x = rp_capture_input(r.capture, "x", RP_U8, RP_SHAPE(1, cached ? 1 : size->context));
    rp_range position = cached ? rp_capture_range(r.capture, "position", 1) : RP_RANGE(0, 0);
    rp_capture_output(r.capture, "logits", gpt_logits(&r, size, x, cached ? &position : NULL));
    return trainer_share_weights(t, r.capture, out_replay);
}

/* Brings the cache up to `end`. Keys and values depend on their position, so a full cache cannot
 * slide. It starts again from the last half context, which costs one more run for each byte. */
static rp_status feed(sampler *s, int64_t end) {
    if (end - s->first > s->context) {
        s->first = s->next = end - (s->context + 1) / 2;
    }
    for (; s->next < end; s->next++) {
        const rp_array byte = {RP_U8, RP_SHAPE(1, 1), s->text + s->next};
        RP_TRY(rp_replay_write(s->cached, "x", &byte));
        RP_TRY(rp_replay_set_integer(s->cached, "position", s->next - s->first));
        RP_TRY(rp_replay_run(s->cached));
    }
    return RP_OK;
}

static rp_status read_logits(rp_replay *replay, int64_t row, double out_logits[VOCABULARY]) {
    rp_array array = {0};
    RP_TRY(rp_replay_read(replay, "logits", &array));
    bool finite = true;
    for (int i = 0; i < VOCABULARY; i++) {
        out_logits[i] = rp_array_get(&array, row * VOCABULARY + i);
        finite = finite && isfinite(out_logits[i]);
    }
    rp_array_release(&array);
    return finite ? RP_OK : rp_fail(RP_OUT_OF_RANGE, "the model gives logits that are not finite");
}

/* Attention is causal, so what the window holds beyond these bytes does not count. */
static rp_status check_cache(sampler *s, const double logits[VOCABULARY]) {
    int64_t count = s->next - s->first;
    memcpy(s->window.data, s->text + s->first, (size_t)count);
    RP_TRY(rp_replay_write(s->uncached, "x", &s->window));
    RP_TRY(rp_replay_run(s->uncached));
    double expected[VOCABULARY];
    RP_TRY(read_logits(s->uncached, count - 1, expected));
    for (int i = 0; i < VOCABULARY; i++) {
        s->difference = fmax(s->difference, fabs(logits[i] - expected[i]));
    }
    return RP_OK;
}

/* Draws from softmax(logits / temperature): that is the greatest logit after Gumbel noise. */
static uint8_t draw(sampling *how, const double logits[VOCABULARY]) {
    int winner = 0;
    double best = -INFINITY;
    for (int i = 0; i < VOCABULARY; i++) {
        double score = logits[i] - how->temperature * log(-log(random_fraction(&how->seed)));
        if (score > best) {
            best = score;
            winner = i;
        }
    }
    return (uint8_t)winner;
}

static rp_status write_text(trainer *t, sampler *s, int64_t given, int64_t size) {
    RP_TRY(start_replay(t, true, &s->cached));
    if (s->how.check_cache) {
        RP_TRY(start_replay(t, false, &s->uncached));
        RP_TRY(rp_array_create(RP_U8, RP_SHAPE(1, s->context), &s->window));
    }
    s->first = s->next = given > s->context ? given - s->context : 0;
    for (int64_t end = given; end < size; end++) {
        double logits[VOCABULARY];
        RP_TRY(feed(s, end));
        RP_TRY(read_logits(s->cached, 0, logits));
        RP_TRY(s->uncached ? check_cache(s, logits) : RP_OK);
        s->text[end] = draw(&s->how, logits);
        if (progress_due()) {
            progress_draw(end + 1 - given, size - given, "sampling");
        }
    }
    return RP_OK;
}

rp_status sample_text(trainer *t, sampling how, uint8_t *text, int64_t given, int64_t size,
                      double *out_difference) {
    sampler s = {.how = how, .context = t->course.size.context, .text = text};
    rp_status status = write_text(t, &s, given, size);
    rp_array_release(&s.window);
    rp_replay_release(s.uncached);
    rp_replay_release(s.cached);
    *out_difference = s.difference;
    return status;
}
