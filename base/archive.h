/* The inside of an archive, for the code that reads and writes its file. */
#ifndef RP_BASE_ARCHIVE_H
#define RP_BASE_ARCHIVE_H

#include "base/interner.h"
#include "reprise/tensor_file.h"

#include <jansson.h>

/* The one name that a safetensors header keeps for itself. */
#define RP_ARCHIVE_METADATA_KEY "__metadata__"

typedef struct rp_archive_entry {
    const char *name;
    rp_array array;
} rp_archive_entry;

struct rp_archive {
    rp_arena arena; /* everything but the elements and the metadata */
    RP_VECTOR(rp_archive_entry) entries;
    rp_interner positions;
    json_t *metadata;

    /* For the elements that come from a large file. Blocks of their own would leave holes in the
     * heap. */
    char *shelf;
    size_t shelf_size;
    size_t shelf_used;
};

/* Makes room in a new archive for the next `count` arrays, of that many bytes in all. */
RP_MUST_USE rp_status rp_archive_reserve(rp_archive *archive, size_t count, size_t bytes);

/* Adds an array for the caller to fill. */
RP_MUST_USE rp_status rp_archive_append(rp_archive *archive, const char *name, rp_dtype dtype,
                                        rp_shape shape, void **out_data);

/* Frees the elements of an array, which is not to be used again. */
void rp_archive_discard(rp_archive *archive, const char *name);

#endif
