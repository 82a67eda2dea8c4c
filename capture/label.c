/* Where ops and mistakes come from.
 *
 * An op learns its place only after it has run, when its macro calls rp_located. Until then its
 * nodes carry the label of the open scope alone. */
#include "capture/precedent.h"

#include <stdio.h>
#include <string.h>
#include <xxhash.h>

enum {
    RECENT_RELABELLINGS = 256
};

typedef struct labelling {
    rp_capture *capture;
    rp_label label;
    uint32_t number;
} labelling;

static const char *copy_text(rp_arena *arena, const char *text) {
    return rp_arena_copy(arena, text, strlen(text) + 1, 1);
}

static rp_status intern_label(void *context) {
    labelling *call = context;
    rp_labels *labels = &call->capture->labels;
    if (!labels->recent) {
        labels->recent = RP_NEW(&labels->arena, rp_relabelling, RECENT_RELABELLINGS);
    }
    rp_label label = call->label;
    const char *const texts[] = {label.function, label.file, label.scope};
    uint64_t hash = (uint64_t)label.line << 1 | label.backward;
    for (size_t i = 0; i < RP_COUNT_OF(texts); i++) {
        hash = XXH3_64bits_withSeed(texts[i], strlen(texts[i]) + 1, hash);
    }
    call->number = rp_interner_find(&labels->numbers, &hash, sizeof hash);
    if (call->number == RP_NONE) {
        label.function = copy_text(&labels->arena, label.function);
        label.file = copy_text(&labels->arena, label.file);
        label.scope = copy_text(&labels->arena, label.scope);
        labels->hashes.count = labels->list.count;
        RP_PUSH(&labels->arena, &labels->hashes, hash);
        RP_PUSH(&labels->arena, &labels->list, label);
        call->number =
            rp_intern(&labels->arena, &labels->numbers, &hash, sizeof hash, labels->list.count - 1);
    }
    return RP_OK;
}

uint32_t rp_capture_label(rp_capture *capture, rp_label label) {
    labelling call = {capture, label, 0};
    rp_status status = rp_arena_guard(&capture->labels.arena, intern_label, &call);
    if (status) {
        rp_arena_throw(&capture->arena, status);
    }
    capture->ir->labels.items = capture->labels.list.items;
    capture->ir->labels.count = capture->labels.list.count;
    return call.number;
}

/* The entry for that relabelling. Its `after` is 0 if that is not known. */
static rp_relabelling *recall(rp_capture *capture, const char *function, const char *file, int line,
                              uint32_t before) {
    uint64_t mixed =
        ((uintptr_t)function + ((uint64_t)line << 20) + before) * UINT64_C(0x9E3779B97F4A7C15);
    rp_relabelling *entry = &capture->labels.recent[(mixed >> 32) % RECENT_RELABELLINGS];
    if (entry->function != function || entry->file != file || entry->line != line ||
        entry->before != before) {
        *entry = (rp_relabelling){function, file, line, before, 0};
    }
    return entry;
}

uint32_t rp_capture_gradient_label(rp_capture *capture, uint32_t forward) {
    rp_relabelling *entry = recall(capture, NULL, NULL, 0, forward);
    if (!entry->after) {
        rp_label label = capture->labels.list.items[forward];
        label.backward = true;
        entry->after = rp_capture_label(capture, label);
    }
    return entry->after;
}

static rp_status enter_scope(void *context) {
    const labelling *call = context;
    rp_capture *capture = call->capture;
    const char *name = call->label.scope;
    if (!name || !*name) {
        return rp_fail(RP_INVALID_ARGUMENT, "the scope's name is NULL or empty");
    }
    rp_label label = capture->ir->labels.items[capture->label];
    label.scope =
        *label.scope ? rp_arena_format(&capture->arena, "%s/%s", label.scope, name) : name;
    RP_PUSH(&capture->arena, &capture->outer, capture->label);
    capture->label = rp_capture_label(capture, label);
    return RP_OK;
}

void rp_capture_enter(rp_capture *capture, const char *scope) {
    rp_capture_try_statement(capture, __func__, enter_scope,
                             &(labelling){capture, {.scope = scope}, 0});
}

static rp_status leave_scope(void *context) {
    rp_capture *capture = context;
    if (capture->outer.count == 0) {
        return rp_fail(RP_INVALID_ARGUMENT, "no scope is open");
    }
    capture->label = capture->outer.items[--capture->outer.count];
    return RP_OK;
}

void rp_capture_leave(rp_capture *capture) {
    rp_capture_try_statement(capture, __func__, leave_scope, capture);
}

static rp_status add_label(void *context) {
    labelling *call = context;
    call->number = rp_capture_label(call->capture, call->label);
    return RP_OK;
}

/* What the label `before` becomes at a place; RP_NONE if that fails the capture. */
static uint32_t located_label(rp_capture *capture, const char *function, const char *file, int line,
                              uint32_t before) {
    const rp_label *known = &capture->labels.list.items[before];
    if (known->backward) {
        return before;
    }
    rp_relabelling *entry = recall(capture, function, file, line, before);
    if (!entry->after) {
        labelling call = {capture, {function, file, known->scope, (uint32_t)line, false}, 0};
        if (!rp_capture_try(capture, "located", add_label, &call)) {
            return RP_NONE;
        }
        entry->after = call.number;
    }
    return entry->after;
}

static bool locate_nodes(rp_capture *capture, const char *function, const char *file, int line) {
    rp_node *node = capture->ir->nodes.items + capture->unlocated;
    const rp_node *end = capture->ir->nodes.items + capture->ir->nodes.count;
    capture->is_located = true;
    capture->unlocated = capture->ir->nodes.count;
    while (node < end) {
        uint32_t before = node->source;
        uint32_t after = located_label(capture, function, file, line, before);
        if (after == RP_NONE) {
            return false;
        }
        for (; node < end && node->source == before; node++) {
            node->source = after;
        }
        rp_trace(capture, RP_EVENT_LOCATED, after);
    }
    return true;
}

static void locate_mistake(rp_first_mistake *mistake, rp_label label) {
    if (mistake->placed) {
        return;
    }
    mistake->placed = true;
    label.scope = mistake->scope;
    if (mistake->in_statement) {
        snprintf(mistake->place.text, sizeof mistake->place.text, "%s, in or before %.200s",
                 mistake->function, rp_label_phrase(&label).text);
    } else {
        mistake->place = rp_label_phrase(&label);
    }
}

static rp_tensor stray_tensor = {.value = RP_NONE};
static _Thread_local struct {
    const char *problem;
    rp_first_mistake mistake;
} stray;

rp_tensor *rp_stray_mistake(const char *function, const char *problem) {
    rp_label label = {strncmp(function, "rp_", 3) == 0 ? function + 3 : function, "", "", 0, false};
    stray.problem = problem;
    stray.mistake = (rp_first_mistake){.scope = "", .place = rp_label_phrase(&label)};
    return &stray_tensor;
}

rp_status rp_stray_status(void) {
    if (!stray.problem) {
        return rp_fail(RP_INVALID_ARGUMENT, "a tensor comes from an op that had no capture");
    }
    return rp_fail(RP_INVALID_ARGUMENT, "a tensor comes from a failed op: %s: %s",
                   stray.mistake.place.text, stray.problem);
}

rp_tensor *rp_located(rp_tensor *result, const char *function, const char *file, int line) {
    if (!result) {
        return rp_stray_mistake(__func__, "a tensor is NULL");
    }
    function = function ? function : "";
    file = file ? file : "";
    line = line > 0 ? line : 0;
    rp_capture *capture = rp_capture_of(result);
    if (capture && !rp_capture_has_failed(capture) && locate_nodes(capture, function, file, line)) {
        return result;
    }
    rp_label label = {function, file, "", (uint32_t)line, false};
    if (capture) {
        locate_mistake(&capture->mistake, label);
    } else if (result == &stray_tensor && stray.problem) {
        locate_mistake(&stray.mistake, label);
    }
    return capture && !rp_is_handle(result) ? &capture->failed : result;
}
