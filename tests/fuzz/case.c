#include "tests/fuzz/case.h"

#include "graph/print.h"
#include "reprise/replay.h"
#include "reprise/tensor_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void name_all_slots(rp_ir *ir) {
    for (rp_slot_kind kind = 0; kind < RP_SLOT_KINDS; kind++) {
        for (uint32_t i = 0; i < ir->slots[kind].count; i++) {
            const char *name =
                rp_arena_format(ir->extents->arena, "%s%u", rp_slot_kind_name(kind), i);
            must(rp_ir_name_slot(ir, kind, i, name));
        }
    }
}

bool trial_sizes(const rp_ir *ir, const trial *t, rp_sizes *out_sizes) {
    must(rp_sizes_create(ir, out_sizes));
    memcpy(out_sizes->dims, t->dims, ir->slots[RP_SLOT_DIM].count * sizeof(int64_t));
    memcpy(out_sizes->starts, t->starts, ir->slots[RP_SLOT_RANGE].count * sizeof(int64_t));
    rp_status status = rp_sizes_check(ir, out_sizes, true);
    if (!status) {
        return true;
    }
    rp_status_free(status);
    rp_sizes_release(out_sizes);
    return false;
}

void trial_release(trial *t) {
    for (int i = 0; i < MAX_SLOTS; i++) {
        rp_array_release(&t->inputs[i]);
        rp_array_release(&t->state[i]);
    }
}

void case_release(fuzz_case *c) {
    if (c) {
        for (int i = 0; i < c->trial_count; i++) {
            trial_release(&c->trials[i]);
        }
        rp_graph_release(c->graph);
        free(c);
    }
}

static void add_slots(rp_archive *archive, const rp_ir *ir, rp_slot_kind kind, const trial *t) {
    for (uint32_t i = 0; i < ir->slots[kind].count; i++) {
        const rp_slot *slot = &ir->slots[kind].items[i];
        uint64_t number = 0;
        rp_array array = {.dtype = RP_I64, .data = &number};
        if (kind == RP_SLOT_INPUT || kind == RP_SLOT_STATE) {
            array = (kind == RP_SLOT_INPUT ? t->inputs : t->state)[i];
        } else if (kind == RP_SLOT_SCALAR) {
            array.dtype = rp_ir_type(ir, slot->value)->dtype;
            number = t->scalars[i];
        } else {
            number = (uint64_t)(kind == RP_SLOT_DIM ? t->dims : t->starts)[i];
        }
        must(rp_archive_add(archive, slot->name, &array));
    }
}

static void add_metadata(rp_archive *archive, const char *key, uint64_t value) {
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, value);
    must(rp_archive_set_metadata(archive, key, text));
}

static rp_status save_companion(rp_archive *archive, const char *graph_path, const char *part) {
    char *path = NULL;
    must(rp_companion_path(graph_path, part, &path));
    rp_status status = rp_archive_save(archive, path);
    rp_archive_release(archive);
    rp_free(path);
    return status;
}

rp_status case_save(const fuzz_case *c, const trial *t, const char *path) {
    const rp_ir *ir = c->graph->ir;
    RP_TRY(rp_graph_save(c->graph, path));
    rp_archive *archive = NULL;
    must(rp_archive_create(&archive));
    add_slots(archive, ir, RP_SLOT_STATE, t);
    add_metadata(archive, "reprise.seed", t->random.seed);
    add_metadata(archive, "reprise.counter", t->random.counter);
    RP_TRY(save_companion(archive, path, "state"));

    must(rp_archive_create(&archive));
    add_slots(archive, ir, RP_SLOT_INPUT, t);
    for (rp_slot_kind kind = RP_SLOT_SCALAR; kind <= RP_SLOT_RANGE; kind++) {
        add_slots(archive, ir, kind, t);
    }
    return save_companion(archive, path, "inputs");
}
