#include "engine/audit/finding.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

rp_phrase rp_element_phrase(rp_dtype dtype, uint64_t bits) {
    rp_phrase phrase;
    if (rp_dtype_is_float(dtype)) {
        double x = rp_bits_to_double(dtype, bits);
        snprintf(phrase.text, sizeof phrase, "%.*g", dtype == RP_F64 ? 17 : 9, isnan(x) ? NAN : x);
    } else if (dtype == RP_U64) {
        snprintf(phrase.text, sizeof phrase, "%" PRIu64, bits);
    } else {
        snprintf(phrase.text, sizeof phrase, "%" PRId64, rp_bits_to_integer(dtype, bits));
    }
    return phrase;
}

static void unravel(const rp_shape *shape, int64_t offset, int64_t *out_index) {
    for (int axis = shape->rank; axis-- > 0;) {
        out_index[axis] = offset % shape->extents[axis];
        offset /= shape->extents[axis];
    }
}

rp_phrase rp_place_phrase(const rp_array *array, int64_t index) {
    int64_t place[RP_MAX_RANK];
    unravel(&array->shape, index, place);
    rp_phrase phrase = {"element ["};
    size_t used = strlen(phrase.text);
    for (int axis = 0; axis < array->shape.rank; axis++) {
        used += (size_t)snprintf(phrase.text + used, sizeof phrase - used, "%s%" PRId64,
                                 axis ? ", " : "", place[axis]);
    }
    snprintf(phrase.text + used, sizeof phrase - used, "] of %.100s",
             rp_shape_format(array->dtype, &array->shape).text);
    return phrase;
}

void rp_audit_append(rp_audit *audit, const char *format, ...) {
    size_t used = strlen(audit->message);
    va_list values;
    va_start(values, format);
    vsnprintf(audit->message + used, sizeof audit->message - used, format, values);
    va_end(values);
}

void rp_audit_prefix(rp_audit *audit, const char *format, ...) {
    char rest[sizeof audit->message];
    memcpy(rest, audit->message, sizeof rest);
    va_list values;
    va_start(values, format);
    vsnprintf(audit->message, sizeof audit->message, format, values);
    va_end(values);
    rp_audit_append(audit, ": %s", rest);
}

#define NOTE_NUMBER(field, dtype, bits)                                                            \
    snprintf(field, sizeof(field), "%.31s", rp_element_phrase(dtype, bits).text)

void rp_audit_note_element(rp_audit *audit, const rp_array *array, int64_t index, uint64_t bits) {
    audit->rank = array->shape.rank;
    unravel(&array->shape, index, audit->index);
    NOTE_NUMBER(audit->value, array->dtype, bits);
    rp_audit_append(audit, "%s is %s", rp_place_phrase(array, index).text, audit->value);
}

static void note_stray(rp_audit *audit, const rp_bounds *allowed, int64_t index, uint64_t bits) {
    rp_audit_note_element(audit, &allowed->low, index, bits);
    NOTE_NUMBER(audit->least, allowed->low.dtype, rp_array_bits(&allowed->low, index));
    NOTE_NUMBER(audit->greatest, allowed->low.dtype, rp_array_bits(&allowed->high, index));
    rp_audit_append(audit, ", not %s", audit->least);
    if (strcmp(audit->least, audit->greatest) != 0) {
        rp_audit_append(audit, " to %s", audit->greatest);
    }
}

bool rp_audit_compare(rp_audit *audit, const rp_bounds *allowed, const void *elements,
                      rp_coverage *coverage) {
    const rp_array got = {allowed->low.dtype, allowed->low.shape, (void *)elements};
    int64_t count = rp_array_count(&got);
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = rp_array_bits(&got, i);
        if (!rp_bounds_admit(allowed, i, bits)) {
            note_stray(audit, allowed, i, bits);
            return false;
        }
    }
    if (coverage) {
        coverage->elements += (uint64_t)count;
        coverage->loose += (uint64_t)rp_bounds_count_loose(allowed);
    }
    return true;
}

void rp_audit_note_op(rp_audit *audit, const rp_ir *ir, rp_value op) {
    static const rp_label none = {"", "", "", 0, false};
    const rp_node *node = rp_ir_node(ir, op);
    const rp_label *label =
        node->source < ir->labels.count ? &ir->labels.items[node->source] : &none;
    audit->op = (rp_audited_op){.number = op,
                                .name = rp_op_describe(node->op)->name,
                                .function = label->function,
                                .file = label->file,
                                .line = label->line,
                                .scope = label->scope,
                                .backward = label->backward};
}

void rp_audit_blame_op(rp_audit *audit, const rp_ir *ir, rp_value op) {
    rp_audit_note_op(audit, ir, op);
    rp_audit_prefix(audit, "%s", rp_node_phrase(ir, op).text);
}

void rp_audit_blame_slot(rp_audit *audit, const rp_ir *ir, rp_slot_kind kind, uint32_t index) {
    audit->slot = ir->slots[kind].items[index].name;
    rp_audit_prefix(audit, "%s \"%.200s\"", rp_slot_kind_name(kind), audit->slot);
}
