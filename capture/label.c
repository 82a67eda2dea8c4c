/* Where ops and mistakes come from.
 *
 * An op learns its place only after it has run, when its macro calls rp_located. Until then its
 * nodes carry the label of the open scope alone. */
#include "capture/recording.h"

#include <stdio.h>
#include <string.h>

static uint32_t text_index(rp_capture *capture, const char *text) {
    text = text ? text : "";
    size_t size = strlen(text) + 1;
    uint32_t index =
        rp_intern(&capture->arena, &capture->strings, text, size, capture->texts.count);
    if (index == capture->texts.count) {
        RP_PUSH(&capture->arena, &capture->texts, rp_arena_copy(&capture->arena, text, size, 1));
    }
    return index;
}

uint32_t rp_capture_label(rp_capture *capture, rp_label label) {
    uint32_t function = text_index(capture, label.function);
    uint32_t file = text_index(capture, label.file);
    uint32_t scope = text_index(capture, label.scope);
    const uint32_t key[] = {function, file, scope, label.line, label.backward};
    rp_ir *ir = capture->ir;
    uint32_t index =
        rp_intern(&capture->arena, &capture->labels, key, sizeof key, ir->labels.count);
    if (index == ir->labels.count) {
        label.function = capture->texts.items[function];
        label.file = capture->texts.items[file];
        label.scope = capture->texts.items[scope];
        RP_PUSH(&capture->arena, &ir->labels, label);
    }
    return index;
}

typedef struct labelling {
    rp_capture *capture;
    rp_label label;
} labelling;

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
                             &(labelling){capture, {.scope = scope}});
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

static rp_status locate_nodes(void *context) {
    labelling *call = context;
    rp_capture *capture = call->capture;
    rp_ir *ir = capture->ir;
    uint32_t before = RP_NONE;
    uint32_t after = RP_NONE;
    for (; capture->unlocated < ir->nodes.count; capture->unlocated++) {
        rp_node *node = &ir->nodes.items[capture->unlocated];
        if (node->source != before) {
            before = node->source;
            rp_label known = ir->labels.items[before];
            call->label.scope = known.scope;
            after = known.backward ? before : rp_capture_label(capture, call->label);
        }
        node->source = after;
    }
    return RP_OK;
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
    rp_label label = {function ? function : "", file ? file : "", "", line > 0 ? line : 0, false};
    rp_capture *capture = result->capture;
    if (result == &stray_tensor && stray.problem) {
        locate_mistake(&stray.mistake, label);
    } else if (capture &&
               !rp_capture_try(capture, __func__, locate_nodes, &(labelling){capture, label})) {
        locate_mistake(&capture->mistake, label);
        return &capture->failed;
    }
    return result;
}
