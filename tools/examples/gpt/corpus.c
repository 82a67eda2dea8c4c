#include "examples/gpt/corpus.h"

#include "common/report.h"
#include "examples/gpt/model.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Enough for a steady figure, and quick to score however long the file is. */
enum {
    MAX_HELD_OUT = 128 << 10
};

static rp_status cannot_read(const char *path, const char *reason) {
    return rp_fail(RP_IO_ERROR, "cannot read %s: %s", path, reason);
}

static rp_status read_bytes(const char *path, corpus *text) {
    text->bytes = malloc((size_t)text->size);
    if (!text->bytes) {
        return cannot_read(path, "it does not fit in memory");
    }
    FILE *file = fopen(path, "rb");
    if (!file) {
        return cannot_read(path, strerror(errno));
    }
    rp_status status = fread(text->bytes, (size_t)text->size, 1, file) == 1
                           ? RP_OK
                           : cannot_read(path, ferror(file) ? strerror(errno) : "it ends early");
    fclose(file);
    return status;
}

rp_status corpus_load(const char *path, int64_t context, corpus *text) {
    struct stat facts;
    if (stat(path, &facts) != 0) {
        return cannot_read(path, strerror(errno));
    }
    if (!S_ISREG(facts.st_mode)) {
        return cannot_read(path, "it is not a regular file");
    }
    text->size = facts.st_size;
    int64_t tenth = (text->size + 9) / 10;
    text->split = text->size - (tenth < MAX_HELD_OUT ? tenth : MAX_HELD_OUT);
    if (text->split <= context) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "%s is too short: it has %" PRId64 " bytes, and a context of %" PRId64
                       " needs %" PRId64,
                       path, text->size, context, (10 * (context + 1) + 8) / 9);
    }
    return read_bytes(path, text);
}

void corpus_release(corpus *text) {
    free(text->bytes);
}

typedef struct successors {
    double total;
    double counts[VOCABULARY];
} successors;

static void count(successors *seen, uint8_t byte) {
    seen->total++;
    seen->counts[byte]++;
}

/* Each row gets one more count, shared out by the bytes' overall frequencies. Adding one to every
 * pair would waste most of a row on bytes that text never has, and be too easy to beat. */
rp_status corpus_bigram_loss(const corpus *text, double *out_loss) {
    successors *after = calloc(VOCABULARY, sizeof *after);
    if (!after) {
        return out_of_memory();
    }
    successors overall = {0};
    for (int64_t i = 1; i < text->split; i++) {
        count(&after[text->bytes[i - 1]], text->bytes[i]);
        count(&overall, text->bytes[i]);
    }
    double loss = 0;
    for (int64_t i = text->split; i < text->size; i++) {
        const successors *row = &after[text->bytes[i - 1]];
        double frequency = (overall.counts[text->bytes[i]] + 1) / (overall.total + VOCABULARY);
        loss -= log((row->counts[text->bytes[i]] + frequency) / (row->total + 1));
    }
    free(after);
    *out_loss = loss / (double)(text->size - text->split);
    return RP_OK;
}
