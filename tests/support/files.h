/* Whole files, for tests that make, damage or compare them. */
#ifndef RP_TESTS_SUPPORT_FILES_H
#define RP_TESTS_SUPPORT_FILES_H

#include "base/bytes.h"

/* The caller releases the content. */
rp_writer content_of(const char *path);

/* In place, unlike rp_file_write. */
void overwrite_file(const char *path, const void *data, size_t size);
void copy_file(const char *from, const char *to);

/* A .rpg file of version 1 round any `body`, with the right size and checksum. The caller releases
 * it. */
rp_writer graph_file_of(const void *body, size_t size);

bool file_exists(const char *path);
bool files_equal(const char *path, const char *other_path);

#endif
