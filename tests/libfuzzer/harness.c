#include "tests/libfuzzer/harness.h"

#include "base/file.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *seed_folder;
static char scratch[PATH_MAX];

static struct {
    const char *name;
    size_t count;
} stages[8];

void reach(const char *stage) {
    size_t i = 0;
    while (stages[i].name && stages[i].name != stage) {
        i++;
        CHECK(i < RP_COUNT_OF(stages));
    }
    stages[i].name = stage;
    stages[i].count++;
}

static void print_stages(void) {
    for (size_t i = 0; i < RP_COUNT_OF(stages) && stages[i].name; i++) {
        fprintf(stderr, "reached: %zu %s\n", stages[i].count, stages[i].name);
    }
}

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    CHECK(atexit(print_stages) == 0);
    static const char flag[] = "--seeds=";
    for (int i = 1; i < *count; i++) {
        if (strncmp((*arguments)[i], flag, strlen(flag)) == 0) {
            seed_folder = (*arguments)[i] + strlen(flag);
            make_seeds();
        }
    }
    return 0;
}

void add_seed(const void *data, size_t size) {
    static int number;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%04d", seed_folder, number++);
    must(rp_file_write(path, &(rp_bytes){data, size}, 1));
}

void add_sample_seeds(const char *pattern) {
    char whole[PATH_MAX];
    snprintf(whole, sizeof whole, "%s/%s", RP_TEST_DATA, pattern);
    glob_t found;
    CHECK(glob(whole, 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        rp_writer content = {0};
        must(rp_file_read(found.gl_pathv[i], &content));
        add_seed(content.data, content.size);
        rp_writer_release(&content);
    }
    globfree(&found);
}

void check_failed(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

bool is_refusal(rp_status status) {
    if (!status) {
        return false;
    }
    const char *message = rp_status_message(status);
    if (rp_status_code(status) == RP_INTERNAL_ERROR || !message[0] || strchr(message, '\n')) {
        must(rp_status_prefix(status, "not a proper error for bad input"));
    }
    rp_status_free(status);
    return true;
}

static void remove_scratch(void) {
    unlink(scratch);
}

const char *scratch_file(void) {
    if (!scratch[0]) {
        const char *folder = getenv("TMPDIR");
        snprintf(scratch, sizeof scratch, "%s/fuzzer-XXXXXX", folder ? folder : "/tmp");
        int descriptor = mkstemp(scratch);
        CHECK(descriptor >= 0 && close(descriptor) == 0 && atexit(remove_scratch) == 0);
    }
    return scratch;
}
