/* A steady loop finds its graph by this hash, and so builds none. */
#include "capture/segment.h"

#include <xxhash.h>

typedef struct hasher {
    XXH128_hash_t so_far;
    size_t count;
    uint64_t words[256];
} hasher;

static void absorb(hasher *h) {
    XXH128_hash_t parts[] = {h->so_far, XXH3_128bits(h->words, h->count * sizeof *h->words)};
    h->so_far = XXH3_128bits(parts, sizeof parts);
    h->count = 0;
}

static inline void add(hasher *h, uint64_t word) {
    if (h->count == RP_COUNT_OF(h->words)) {
        absorb(h);
    }
    h->words[h->count++] = word;
}

static void add_node(hasher *h, const rp_segment *segment, const rp_node *node, rp_part part) {
    const rp_capture *capture = segment->capture;
    add(h, capture->labels.hashes.items[node->source]);
    for (uint32_t i = 0; i < node->operand_count; i++) {
        add(h, capture->values.items[node->operands[i]].position);
    }
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        bool is_bound = part == RP_PART_RANGED_NODE && i == RP_SLICE_START;
        bool is_draw = node->op == RP_OP_RANDOM && i == 0;
        add(h, is_bound ? 0 : (uint64_t)node->attributes[i] - (is_draw ? segment->first_draw : 0));
    }
}

static rp_segment_key finish(hasher *h) {
    absorb(h);
    return (rp_segment_key){{h->so_far.low64, h->so_far.high64}};
}

rp_segment_key rp_segment_identify_outline(const rp_segment *segment) {
    const rp_outline *outline = &segment->outline;
    hasher h;
    h.so_far = (XXH128_hash_t){outline->members.count, 0};
    h.count = 0;
    for (const rp_member *member = outline->members.items;
         member < outline->members.items + outline->members.count; member++) {
        const rp_node *node = rp_ir_node(segment->capture->ir, member->value);
        if (member->part <= RP_PART_RANGED_NODE) {
            add(&h, member->part | node->op << 8 | node->attribute_count << 16 |
                        (uint64_t)node->operand_count << 32);
            add_node(&h, segment, node, member->part);
            continue;
        }
        add(&h, member->part | node->type.dtype << 8 | (unsigned)node->type.rank << 16);
        for (int axis = 0; axis < node->type.rank; axis++) {
            add(&h, (uint64_t)node->type.shape[axis]);
        }
    }
    return finish(&h);
}

rp_segment_key rp_segment_identify(const rp_segment *segment) {
    const rp_outline *outline = &segment->outline;
    const rp_recorded *values = segment->capture->values.items;
    hasher h;
    h.so_far = (XXH128_hash_t){outline->key.words[0], outline->key.words[1]};
    h.count = 0;
    add(&h, (uint64_t)segment->outputs.count << 1 | segment->donates);
    for (uint32_t i = 0; i < segment->outputs.count; i++) {
        add(&h, values[segment->outputs.items[i]].position);
    }
    for (uint32_t i = 0; i < outline->slots.count; i++) {
        const rp_member *member = &outline->members.items[outline->slots.items[i]];
        if (member->part == RP_PART_STATE) {
            add(&h, (uint64_t)i << 32 | values[member->update].position);
        }
    }
    return finish(&h);
}
