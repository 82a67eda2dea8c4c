/* One description of the format serves both directions. Writing only reads what it is given. */
#include "engine/timings.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* Of one list. It is more than a session keeps, and bounds what a peer can make us allocate. */
#define MOST_LIST_BYTES (UINT64_C(1) << 27)

typedef struct codec {
    rp_writer *writer; /* NULL when reading */
    rp_reader reader;
} codec;

static void code_number(codec *c, uint64_t *number) {
    if (c->writer) {
        rp_write_varint(c->writer, *number);
    } else {
        *number = rp_read_varint(&c->reader);
    }
}

static uint32_t code_below(codec *c, uint32_t index, uint64_t limit) {
    if (c->writer) {
        rp_write_varint(c->writer, index);
        return index;
    }
    return rp_read_index(&c->reader, limit);
}

#define CODE_BELOW(c, member, limit)                                                               \
    do {                                                                                           \
        uint32_t coded = code_below(c, (c)->writer ? (member) : 0, limit);                         \
        if (!(c)->writer) {                                                                        \
            (member) = coded;                                                                      \
        }                                                                                          \
    } while (0)

static void code_name(codec *c, char *name, size_t capacity) {
    if (c->writer) {
        rp_write_sized(c->writer, name, strlen(name));
        return;
    }
    rp_bytes text = rp_read_sized(&c->reader);
    if (text.size == 0 || text.size >= capacity ||
        rp_printable_length((const char *)text.data, text.size) < text.size) {
        c->reader.failed = true;
    } else {
        memcpy(name, text.data, text.size);
    }
}

static void code_plan(codec *c, rp_timed_plan *plan) {
    const uint8_t *id = c->writer ? NULL : rp_read(&c->reader, sizeof plan->graph);
    if (c->writer) {
        rp_write(c->writer, &plan->graph, sizeof plan->graph);
    } else if (id) {
        memcpy(&plan->graph, id, sizeof plan->graph);
    }
    code_number(c, &plan->runs);
    code_number(c, &plan->device_ns);
    code_number(c, &plan->workspace_bytes);
}

/* Launches take their ops in turn, so that no op is listed more often than it came. */
static void code_launch(codec *c, const rp_timings *t, rp_timed_launch *launch) {
    if (!c->writer && launch > t->launches) {
        launch->first_op = launch[-1].first_op + launch[-1].op_count;
    }
    code_name(c, launch->name, sizeof launch->name);
    CODE_BELOW(c, launch->plan, t->plan_count);
    CODE_BELOW(c, launch->stage, UINT32_MAX);
    CODE_BELOW(c, launch->op_count, (uint64_t)t->op_count - launch->first_op + 1);
    code_number(c, &launch->flops);
    code_number(c, &launch->bytes);
    code_number(c, &launch->ns);
}

static void code_value(codec *c, const rp_timings *t, rp_timed_value *value) {
    CODE_BELOW(c, value->launch, t->launch_count);
    CODE_BELOW(c, value->last_stage, UINT32_MAX);
    code_number(c, &value->bytes);
    c->reader.failed = c->reader.failed || value->last_stage < t->launches[value->launch].stage;
}

static void code_event(codec *c, const rp_timings *t, rp_timed_event *event) {
    const uint32_t subjects[RP_EVENT_KINDS] = {1, 1, t->plan_count, t->launch_count};
    CODE_BELOW(c, event->kind, RP_EVENT_KINDS);
    CODE_BELOW(c, event->subject, subjects[event->kind]);
    CODE_BELOW(c, event->track, RP_MAX_TRACKS);
    code_number(c, &event->start_ns);
    code_number(c, &event->ns);
}

/* Every item takes a byte or more. */
static uint64_t count_limit(const codec *c, size_t item_size) {
    uint64_t most = MOST_LIST_BYTES / item_size;
    return (c->reader.left < most ? c->reader.left : most) + 1;
}

static void code_head(codec *c, rp_timings *t) {
    code_number(c, &t->runs);
    code_number(c, &t->device_ns);
    code_number(c, &t->compile_ns);
    code_number(c, &t->upload_ns);
    code_number(c, &t->queue_ns);
    CODE_BELOW(c, t->on_streams, 2);
    CODE_BELOW(c, t->timeline_is_cut, 2);
    CODE_BELOW(c, t->plans_are_missing, 2);
    CODE_BELOW(c, t->plan_count, count_limit(c, sizeof *t->plans));
    CODE_BELOW(c, t->launch_count, count_limit(c, sizeof *t->launches));
    CODE_BELOW(c, t->op_count, count_limit(c, sizeof *t->ops));
    CODE_BELOW(c, t->value_count, count_limit(c, sizeof *t->values));
    CODE_BELOW(c, t->event_count, count_limit(c, sizeof *t->events));
    c->reader.failed |= t->event_count > RP_MAX_TIMELINE_EVENTS;
}

static void code_lists(codec *c, const rp_timings *t) {
    for (uint32_t i = 0; i < t->plan_count && !c->reader.failed; i++) {
        code_plan(c, &t->plans[i]);
    }
    for (uint32_t i = 0; i < t->launch_count && !c->reader.failed; i++) {
        code_launch(c, t, &t->launches[i]);
    }
    for (uint32_t i = 0; i < t->op_count && !c->reader.failed; i++) {
        CODE_BELOW(c, t->ops[i], UINT32_MAX);
    }
    for (uint32_t i = 0; i < t->value_count && !c->reader.failed; i++) {
        code_value(c, t, &t->values[i]);
    }
    for (uint32_t i = 0; i < t->event_count && !c->reader.failed; i++) {
        code_event(c, t, &t->events[i]);
    }
}

void rp_timings_encode(const rp_timings *timings, rp_writer *bytes) {
    codec c = {.writer = bytes};
    rp_timings head = *timings;
    code_head(&c, &head);
    code_lists(&c, timings);
}

/* Gives the lists room after the head, with the least aligned last. NULL without memory. */
static rp_timings *allocate(const rp_timings *head) {
    size_t size = sizeof *head + head->plan_count * sizeof *head->plans +
                  head->launch_count * sizeof *head->launches +
                  head->value_count * sizeof *head->values +
                  head->event_count * sizeof *head->events + head->op_count * sizeof *head->ops;
    rp_timings *t = calloc(1, size);
    if (t) {
        *t = *head;
        t->plans = (rp_timed_plan *)(t + 1);
        t->launches = (rp_timed_launch *)(t->plans + t->plan_count);
        t->values = (rp_timed_value *)(t->launches + t->launch_count);
        t->events = (rp_timed_event *)(t->values + t->value_count);
        t->ops = (uint32_t *)(t->events + t->event_count);
    }
    return t;
}

static rp_status malformed(void) {
    return rp_fail(RP_CORRUPT, "the timings of a profiling window are malformed");
}

rp_status rp_timings_decode(rp_bytes bytes, rp_timings **out_timings) {
    codec c = {.reader = rp_reader_of(bytes.data, bytes.size)};
    rp_timings head = {0};
    code_head(&c, &head);
    if (c.reader.failed) {
        return malformed();
    }
    rp_timings *timings = allocate(&head);
    if (!timings) {
        return rp_out_of_memory();
    }
    code_lists(&c, timings);
    if (c.reader.failed || c.reader.left > 0) {
        free(timings);
        return malformed();
    }
    *out_timings = timings;
    return RP_OK;
}
