#include "base/file.h"
#include "tests/support/check.h"
#include "tests/support/files.h"

#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

TestSuite(file, .timeout = 300);

static rp_status write_text(const char *path, const char *text) {
    return rp_file_write(path, &(rp_bytes){(const uint8_t *)text, strlen(text)}, 1);
}

static void check_content(const char *path, const char *expected) {
    rp_writer content = content_of(path);
    cr_assert_str_eq((const char *)content.data, expected);
    rp_writer_release(&content);
}

Test(file, pieces_are_joined_and_reading_appends) {
    const char *path = scratch_path("joined");
    const rp_bytes pieces[] = {{(const uint8_t *)"ab", 2}, {NULL, 0}, {(const uint8_t *)"c", 1}};
    CHECK_OK(rp_file_write(path, pieces, 3));
    rp_writer content = content_of(path);
    CHECK_OK(rp_file_read(path, &content));
    cr_assert_str_eq((const char *)content.data, "abcabc");
    rp_writer_release(&content);
    CHECK_OK(rp_file_write(path, NULL, 0));
    check_content(path, "");
}

Test(file, what_is_not_a_regular_file_is_an_error_and_stays) {
    const char *fifo = scratch_path("fifo");
    const char *folder = scratch_path("folder");
    cr_assert(mkfifo(fifo, 0600) == 0 && mkdir(folder, 0700) == 0);
    rp_writer content = {0};
    CHECK_FAILS(rp_file_read(fifo, &content), RP_INVALID_ARGUMENT, fifo, "not a regular file");
    CHECK_FAILS(write_text(fifo, "x"), RP_INVALID_ARGUMENT, fifo, "not a regular file");
    CHECK_FAILS(rp_file_read(folder, &content), RP_INVALID_ARGUMENT, folder, "a folder");
    CHECK_FAILS(write_text(folder, "x"), RP_INVALID_ARGUMENT, folder, "a folder");
    struct stat facts;
    cr_assert(stat(fifo, &facts) == 0 && S_ISFIFO(facts.st_mode));
}

Test(file, a_missing_file_or_folder_is_named) {
    rp_writer content = {0};
    CHECK_FAILS(rp_file_read(scratch_path("absent"), &content), RP_NOT_FOUND, "absent");
    CHECK_FAILS(write_text(scratch_path("absent/file"), "x"), RP_NOT_FOUND, "absent/file");
}

Test(file, a_failed_write_leaves_the_previous_file_and_no_other) {
    const char *path = scratch_path("kept");
    CHECK_OK(write_text(path, "old"));
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, limit.rlim_max});
    rp_status status = write_text(path, "more than fits");
    setrlimit(RLIMIT_FSIZE, &limit);
    CHECK_FAILS(status, RP_IO_ERROR, path);
    check_content(path, "old");
    glob_t found;
    cr_assert_eq(glob(scratch_path(".[!.]*"), 0, NULL, &found), GLOB_NOMATCH);
}

Test(file, replacing_keeps_permissions_and_links) {
    const char *path = scratch_path("private");
    const char *link = scratch_path("link");
    CHECK_OK(write_text(path, "old"));
    cr_assert(chmod(path, 0600) == 0 && symlink("private", link) == 0);
    CHECK_OK(write_text(link, "new"));
    check_content(path, "new");
    struct stat facts;
    cr_assert(stat(path, &facts) == 0 && (facts.st_mode & 0777) == 0600);
    cr_assert(lstat(link, &facts) == 0 && S_ISLNK(facts.st_mode));
}
