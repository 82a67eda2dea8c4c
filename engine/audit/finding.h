/* Comparing elements with their bounds, and putting what is found into an rp_audit. The message
 * grows from the inside out, as a status does. */
#ifndef RP_ENGINE_AUDIT_FINDING_H
#define RP_ENGINE_AUDIT_FINDING_H

#include "engine/audit/bounds.h"
#include "graph/print.h"
#include "reprise/audit.h"

/* "1.5" */
rp_phrase rp_element_phrase(rp_dtype dtype, uint64_t bits);
/* "element [2, 0] of f32[3, 4]" */
rp_phrase rp_place_phrase(const rp_array *array, int64_t index);

/* Starts the message with "element [2, 0] of f32[3, 4] is 1.5". `array` need have no data. */
void rp_audit_note_element(rp_audit *audit, const rp_array *array, int64_t index, uint64_t bits);

/* Whether the bounds admit all elements. If so, they are added to `coverage`, which may be NULL;
 * otherwise the first stray one is noted. */
bool rp_audit_compare(rp_audit *audit, const rp_bounds *allowed, const void *elements,
                      rp_coverage *coverage);

/* These put a context, and ": ", before the message. */
RP_PRINTF(2) void rp_audit_prefix(rp_audit *audit, const char *format, ...);
void rp_audit_blame_op(rp_audit *audit, const rp_ir *ir, rp_value op);
void rp_audit_blame_slot(rp_audit *audit, const rp_ir *ir, rp_slot_kind kind, uint32_t index);

/* Fills `op` and leaves the message alone. */
void rp_audit_note_op(rp_audit *audit, const rp_ir *ir, rp_value op);

/* Adds to the end of the message. */
RP_PRINTF(2) void rp_audit_append(rp_audit *audit, const char *format, ...);

/* The value that a step leaves in an output or a state; RP_NONE for state that it does not update.
 */
static inline rp_value rp_result_value(const rp_ir *ir, rp_slot_kind kind, uint32_t index) {
    const rp_slot *slot = &ir->slots[kind].items[index];
    return kind == RP_SLOT_STATE ? slot->update : slot->value;
}

#endif
