/* Whole files. Errors name the path. */
#ifndef RP_BASE_FILE_H
#define RP_BASE_FILE_H

#include "base/bytes.h"

/* Appends the content of a regular file to `content`. */
RP_MUST_USE rp_status rp_file_read(const char *path, rp_writer *content);

/* Replaces the file with the pieces, joined. A crash or an error leaves the previous file. */
RP_MUST_USE rp_status rp_file_write(const char *path, const rp_bytes *pieces, size_t piece_count);

#endif
