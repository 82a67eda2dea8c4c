#include "capture/precedent.h"

#include "graph/verify.h"

#include <string.h>
#include <xxhash.h>

typedef struct rp_shortcut {
    rp_milestone start;
    rp_milestone end;
    const void *result;
} rp_shortcut;

void rp_trace_bytes(rp_capture *capture, const void *bytes, size_t size) {
    capture->trace = XXH3_64bits_withSeed(bytes, size, capture->trace);
}

static bool has_reached(const rp_capture *capture, rp_milestone milestone) {
    return capture->values.count == milestone.value && capture->trace == milestone.trace;
}

bool rp_precedent_rebind(rp_capture *capture, rp_node *node, const rp_node *wanted) {
    const rp_recorded *recorded = &capture->values.items[capture->values.count];
    if (!recorded->varies || recorded->pinned || node->op != wanted->op ||
        node->operand_count != wanted->operand_count ||
        node->attribute_count != wanted->attribute_count) {
        return false;
    }
    uint32_t slot = rp_varying_attribute(node->op);
    bool alike = true;
    for (uint32_t i = 0; i < node->operand_count; i++) {
        alike &= node->operands[i] == wanted->operands[i];
    }
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        alike &= i == slot || node->attributes[i] == wanted->attributes[i];
    }
    /* The caller meets an error again when it records the node. */
    rp_node verified = *wanted;
    rp_status status = alike ? rp_verify_node(capture->ir, &verified) : RP_OK;
    rp_status_free(status);
    if (!alike || status) {
        return false;
    }
    ((int64_t *)node->attributes)[slot] = wanted->attributes[slot];
    return true;
}

void rp_shortcut_leave(rp_capture *capture, rp_milestone start, const void *result, size_t size) {
    if (capture->device && capture->precedent.leads) {
        RP_PUSH(&capture->arena, &capture->precedent.shortcuts,
                {start, rp_milestone_of(capture), rp_arena_copy(&capture->arena, result, size, 1)});
    }
}

const void *rp_shortcut_take(rp_capture *capture) {
    rp_precedent *precedent = &capture->precedent;
    if (precedent->length == 0 || precedent->shortcuts_taken == precedent->shortcuts.count ||
        !has_reached(capture, precedent->shortcuts.items[precedent->shortcuts_taken].start)) {
        return NULL;
    }
    const rp_shortcut *shortcut = &precedent->shortcuts.items[precedent->shortcuts_taken++];
    rp_device *device = capture->device;
    for (rp_value value = shortcut->start.value; value < shortcut->end.value; value++) {
        rp_tensor *tensor = capture->values.items[value].tensor;
        tensor->capture = capture;
        tensor->device = device;
    }
    capture->values.count = capture->ir->nodes.count = shortcut->end.value;
    capture->trace = shortcut->end.trace;
    return shortcut->result;
}

/* What a value is on the device, and to a gradient that is asked for, each scope finds anew. */
static void retire_values(rp_capture *capture) {
    rp_recorded *end = capture->values.items + capture->values.count;
    for (rp_recorded *recorded = capture->values.items; recorded < end; recorded++) {
        recorded->tensor->capture = NULL;
        recorded->tensor->device = NULL;
        recorded->pass = NULL;
        recorded->loan = NULL;
        recorded->cut = 0;
        recorded->stored = recorded->severed = recorded->used = false;
    }
}

void rp_precedent_conclude(rp_capture *capture, uint32_t limit) {
    rp_precedent *precedent = &capture->precedent;
    rp_milestone end = rp_milestone_of(capture);
    bool stays = precedent->leads
                     ? end.value < limit
                     : has_reached(capture, (rp_milestone){precedent->length, precedent->trace});
    if (!stays || end.value == 0 || rp_capture_has_failed(capture)) {
        rp_precedent_depart(capture);
        rp_arena_reset(&capture->arena);
        return;
    }
    retire_values(capture);
    (precedent->leads ? rp_arena_keep : rp_arena_rewind)(&capture->arena);
    *precedent =
        (rp_precedent){.length = end.value, .trace = end.trace, .shortcuts = precedent->shortcuts};
}
