#include "tests/support/files.h"

#include "base/file.h"
#include "tests/support/check.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

rp_writer content_of(const char *path) {
    rp_writer content = {0};
    CHECK_OK(rp_file_read(path, &content));
    return content;
}

void overwrite_file(const char *path, const void *data, size_t size) {
    FILE *file = fopen(path, "wbe");
    cr_assert(file, "cannot write %s", path);
    cr_assert_eq(fwrite(data, 1, size, file), size);
    cr_assert_eq(fclose(file), 0);
}

void copy_file(const char *from, const char *to) {
    rp_writer content = content_of(from);
    overwrite_file(to, content.data, content.size);
    rp_writer_release(&content);
}

rp_writer graph_file_of(const void *body, size_t size) {
    rp_writer file = {0};
    rp_write(&file, "\x89RPG\1\0\0\0", 8);
    rp_write_u64(&file, 16 + size + 8);
    rp_write(&file, body, size);
    rp_write_u64(&file, XXH3_64bits(file.data, file.size));
    CHECK_OK(rp_writer_status(&file));
    return file;
}

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool files_equal(const char *path, const char *other_path) {
    rp_writer a = content_of(path);
    rp_writer b = content_of(other_path);
    bool equal = a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
    rp_writer_release(&a);
    rp_writer_release(&b);
    return equal;
}
