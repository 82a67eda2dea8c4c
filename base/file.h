/* Regular files. Errors name the path; a folder, a FIFO or a device is an error, never a wait. */
#ifndef RP_BASE_FILE_H
#define RP_BASE_FILE_H

#include "base/bytes.h"

/* Appends the content of a regular file to `content`. */
RP_MUST_USE rp_status rp_file_read(const char *path, rp_writer *content);

/* Replaces the file with the pieces, joined. A crash or an error leaves the previous file. Its
 * permissions carry over, and a symbolic link to it stays a link. */
RP_MUST_USE rp_status rp_file_write(const char *path, const rp_bytes *pieces, size_t piece_count);

/* For reading a large file part by part, straight into place. It borrows `path`. */
typedef struct rp_file {
    const char *path;
    int descriptor;
    uint64_t size;
} rp_file;

RP_MUST_USE rp_status rp_file_open(const char *path, rp_file *out_file);
void rp_file_close(rp_file *file);

/* Reads exactly `size` bytes. */
RP_MUST_USE rp_status rp_file_read_at(const rp_file *file, uint64_t offset, void *data,
                                      size_t size);

#endif
