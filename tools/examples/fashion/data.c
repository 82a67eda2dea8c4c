#include "examples/fashion/data.h"

#include "common/random.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

/* An IDX file starts with big-endian words: its type and rank, then each extent. */
enum {
    IDX_UNSIGNED_BYTES = 0x800,
    MOST_EXAMPLES = 1 << 24
};

static int64_t read_word(gzFile file) {
    uint32_t word = 0;
    return gzfread(&word, sizeof word, 1, file) == 1 ? (int64_t)ntohl(word) : -1;
}

static rp_status read_idx(gzFile file, bool images, rp_array *out_array) {
    int64_t type = read_word(file);
    int64_t count = read_word(file);
    bool valid = type == IDX_UNSIGNED_BYTES + (images ? 3 : 1);
    for (int axis = 0; images && axis < 2; axis++) {
        valid &= read_word(file) == SIDE;
    }
    if (!valid || count < 1 || count > MOST_EXAMPLES) {
        return rp_fail(RP_CORRUPT, "not an IDX file of %s", images ? "28x28 images" : "labels");
    }
    RP_TRY(rp_array_create(RP_U8, images ? RP_SHAPE(count, PIXELS) : RP_SHAPE(count), out_array));
    /* Reading to the very end makes zlib verify its checksum. */
    int error = Z_OK;
    bool whole = gzfread(out_array->data, (size_t)rp_array_count(out_array), 1, file) == 1 &&
                 gzgetc(file) == -1;
    gzerror(file, &error);
    return whole && error == Z_OK ? RP_OK : rp_fail(RP_CORRUPT, "truncated or damaged");
}

static rp_status load_idx(const char *folder, const char *part, bool images, rp_array *out_array) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s-%s-ubyte.gz", folder, part,
             images ? "images-idx3" : "labels-idx1");
    gzFile file = gzopen(path, "rb");
    if (!file) {
        return rp_fail(RP_NOT_FOUND,
                       "cannot read %s: %s (install dataset-fashion-mnist, or give --data DIR)",
                       path, strerror(errno));
    }
    gzbuffer(file, 1 << 17);
    rp_status status = read_idx(file, images, out_array);
    gzclose(file);
    return rp_status_prefix(status, "%s", path);
}

static rp_status widen_labels(const rp_array *labels, dataset *data) {
    if (labels->shape.extents[0] != data->count) {
        return rp_fail(RP_CORRUPT, "%" PRId64 " images have %" PRId64 " labels", data->count,
                       labels->shape.extents[0]);
    }
    RP_TRY(rp_array_create(RP_I64, labels->shape, &data->labels));
    for (int64_t i = 0; i < data->count; i++) {
        rp_array_set(&data->labels, i, rp_array_get(labels, i));
    }
    return RP_OK;
}

rp_status dataset_load(const char *folder, const char *part, dataset *data) {
    RP_TRY(load_idx(folder, part, true, &data->images));
    data->count = data->images.shape.extents[0];
    rp_array labels = {0};
    rp_status status = load_idx(folder, part, false, &labels);
    if (!status) {
        status = rp_status_prefix(widen_labels(&labels, data), "%s/%s", folder, part);
    }
    rp_array_release(&labels);
    return status;
}

void dataset_release(dataset *data) {
    rp_array_release(&data->images);
    rp_array_release(&data->labels);
}

static void swap_rows(void *rows, size_t size, size_t a, size_t b) {
    char held[PIXELS];
    memcpy(held, (char *)rows + a * size, size);
    memmove((char *)rows + a * size, (char *)rows + b * size, size);
    memcpy((char *)rows + b * size, held, size);
}

void dataset_shuffle(dataset *data, uint64_t *seed) {
    for (uint32_t last = (uint32_t)data->count - 1; last > 0; last--) {
        uint32_t other = random_below(seed, last + 1);
        swap_rows(data->images.data, PIXELS, last, other);
        swap_rows(data->labels.data, sizeof(int64_t), last, other);
    }
}

dataset dataset_slice(const dataset *data, int64_t first, int64_t count) {
    count = count < data->count - first ? count : data->count - first;
    return (dataset){
        count,
        {RP_U8, RP_SHAPE(count, PIXELS), (uint8_t *)data->images.data + first * PIXELS},
        {RP_I64, RP_SHAPE(count), (int64_t *)data->labels.data + first},
    };
}
