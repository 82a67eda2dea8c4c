/* Arrays in safetensors and .npy files. A file is written whole or not at all. */
#ifndef REPRISE_TENSOR_FILE_H
#define REPRISE_TENSOR_FILE_H

#include "reprise/array.h"

RP_API RP_MUST_USE rp_status rp_npy_load(const char *path, rp_array *out_array);
RP_API RP_MUST_USE rp_status rp_npy_save(const char *path, const rp_array *array);

/* Named arrays and text metadata: the content of a safetensors file. */
typedef struct rp_archive rp_archive;

RP_API RP_MUST_USE rp_status rp_archive_create(rp_archive **out_archive);
RP_API RP_MUST_USE rp_status rp_archive_load(const char *path, rp_archive **out_archive);
RP_API RP_MUST_USE rp_status rp_archive_save(const rp_archive *archive, const char *path);
RP_API void rp_archive_release(rp_archive *archive);

/* Adds a copy of `array`. A name that is taken is an error. */
RP_API RP_MUST_USE rp_status rp_archive_add(rp_archive *archive, const char *name,
                                            const rp_array *array);
RP_API RP_MUST_USE rp_status rp_archive_set_metadata(rp_archive *archive, const char *key,
                                                     const char *value);

/* What these return belongs to the archive and lasts until it changes. NULL when there is none. */
RP_API size_t rp_archive_count(const rp_archive *archive);
RP_API const char *rp_archive_name(const rp_archive *archive, size_t index);
RP_API const rp_array *rp_archive_find(const rp_archive *archive, const char *name);
RP_API const char *rp_archive_metadata(const rp_archive *archive, const char *key);

#endif
