#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static rp_status system_error(const char *verb, const char *path) {
    int number = errno;
    char buffer[128];
    return rp_fail(number == ENOENT ? RP_NOT_FOUND : RP_IO_ERROR, "cannot %s %s: %s", verb, path,
                   strerror_r(number, buffer, sizeof buffer));
}

static rp_status require_regular(const char *verb, const char *path, const struct stat *facts) {
    if (S_ISREG(facts->st_mode)) {
        return RP_OK;
    }
    return rp_fail(RP_INVALID_ARGUMENT, "cannot %s %s: it is %s", verb, path,
                   S_ISDIR(facts->st_mode) ? "a folder" : "not a regular file");
}

rp_status rp_file_open(const char *path, rp_file *out_file) {
    /* Without O_NONBLOCK, opening a FIFO waits for a writer. */
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (descriptor < 0) {
        return system_error("read", path);
    }
    struct stat facts = {0};
    rp_status status = fstat(descriptor, &facts) != 0 ? system_error("read", path)
                                                      : require_regular("read", path, &facts);
    if (status) {
        close(descriptor);
        return status;
    }
    *out_file = (rp_file){path, descriptor, (uint64_t)facts.st_size};
    return RP_OK;
}

void rp_file_close(rp_file *file) {
    close(file->descriptor);
    file->descriptor = -1;
}

rp_status rp_file_read_at(const rp_file *file, uint64_t offset, void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pread(file->descriptor, (char *)data + done, size - done, (off_t)(offset + done));
        if (count > 0) {
            done += (size_t)count;
        } else if (count == 0) {
            return rp_fail(RP_IO_ERROR, "cannot read %s: it ends early, at byte %" PRIu64,
                           file->path, offset + done);
        } else if (errno != EINTR) {
            return system_error("read", file->path);
        }
    }
    return RP_OK;
}

rp_status rp_file_read(const char *path, rp_writer *content) {
    rp_file file = {0};
    RP_TRY(rp_file_open(path, &file));
    uint8_t *place = rp_writer_extend(content, file.size);
    rp_status status = place ? rp_file_read_at(&file, 0, place, file.size)
                             : rp_fail(RP_OUT_OF_MEMORY, "cannot read %s: out of memory", path);
    if (status && place) {
        content->size -= file.size;
        *place = 0;
    }
    rp_file_close(&file);
    return status;
}

/* The functions below return false or -1, and leave the cause in errno. */

static bool write_all(int descriptor, rp_bytes bytes) {
    for (size_t done = 0; done < bytes.size;) {
        ssize_t count = write(descriptor, bytes.data + done, bytes.size - done);
        if (count >= 0) {
            done += (size_t)count;
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

/* The length of the folder part of `path`, with its final slash. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

/* Not mkstemp, whose file ignores the umask. */
static int create_beside(const char *path, char out_name[static PATH_MAX]) {
    static atomic_uint serial;
    int descriptor = -1;
    do {
        if (snprintf(out_name, PATH_MAX, "%.*s.reprise-%d-%u.tmp", folder_length(path), path,
                     (int)getpid(), atomic_fetch_add(&serial, 1)) >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return -1;
        }
        descriptor = open(out_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (descriptor < 0 && errno == EEXIST);
    return descriptor;
}

static bool fill(int descriptor, const rp_bytes *pieces, size_t piece_count) {
    for (size_t piece = 0; piece < piece_count; piece++) {
        if (!write_all(descriptor, pieces[piece])) {
            return false;
        }
    }
    return fsync(descriptor) == 0;
}

/* Makes a rename durable where the file system allows it. Either file is whole if it does not. */
static void sync_folder(const char *path) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", folder_length(path), path);
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor >= 0) {
        fsync(descriptor);
        close(descriptor);
    }
}

rp_status rp_file_write(const char *path, const rp_bytes *pieces, size_t piece_count) {
    struct stat previous;
    bool replaces = stat(path, &previous) == 0;
    if (replaces) {
        RP_TRY(require_regular("write", path, &previous));
    }
    char resolved[PATH_MAX];
    const char *target = replaces && realpath(path, resolved) ? resolved : path;
    char temporary[PATH_MAX];
    int descriptor = create_beside(target, temporary);
    if (descriptor < 0) {
        return system_error("write", path);
    }
    if (replaces) {
        /* Fails only on file systems that have no permissions to keep. */
        fchmod(descriptor, previous.st_mode & 0777);
    }
    rp_status status = fill(descriptor, pieces, piece_count) ? RP_OK : system_error("write", path);
    if (close(descriptor) != 0 && !status) {
        status = system_error("write", path);
    }
    if (!status && rename(temporary, target) != 0) {
        status = system_error("write", path);
    }
    if (status) {
        unlink(temporary);
        return status;
    }
    sync_folder(target);
    return RP_OK;
}
