#include "graph/custom.h"

#include "base/text.h"

#include <string.h>

static bool is_id(const char *text) {
    size_t size = text ? strnlen(text, RP_CUSTOM_ID_BYTES + 1) : 0;
    return size > 0 && size <= RP_CUSTOM_ID_BYTES && rp_printable_length(text, size) == size;
}

rp_status rp_custom_id_check(const char *id) {
    if (!is_id(id)) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "the id of a custom op must be 1 to %d bytes of printable UTF-8",
                       RP_CUSTOM_ID_BYTES);
    }
    return RP_OK;
}

uint32_t rp_custom_id_pack(const char *id, int64_t out_words[RP_CUSTOM_ID_WORDS]) {
    size_t size = strlen(id);
    memset(out_words, 0, RP_CUSTOM_ID_BYTES);
    memcpy(out_words, id, size);
    return (uint32_t)((size + 7) / 8);
}

rp_custom_id rp_custom_id_of(const rp_node *node) {
    rp_custom_id id = {""};
    memcpy(id.text, node->attributes + RP_CUSTOM_ID,
           (node->attribute_count - RP_CUSTOM_ID) * sizeof(int64_t));
    return id;
}

bool rp_custom_id_is_sound(const rp_node *node) {
    rp_custom_id id = rp_custom_id_of(node);
    int64_t words[RP_CUSTOM_ID_WORDS];
    uint32_t count = node->attribute_count - RP_CUSTOM_ID;
    return is_id(id.text) && rp_custom_id_pack(id.text, words) == count &&
           memcmp(words, node->attributes + RP_CUSTOM_ID, count * sizeof words[0]) == 0;
}
