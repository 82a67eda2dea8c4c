/* Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), from its gzipped IDX files. */
#ifndef RP_TOOLS_EXAMPLES_FASHION_DATA_H
#define RP_TOOLS_EXAMPLES_FASHION_DATA_H

#include <reprise/array.h>

#define FASHION_FOLDER "/usr/share/datasets/fashion-mnist"

enum {
    SIDE = 28,
    PIXELS = SIDE * SIDE,
    CLASSES = 10
};

typedef struct dataset {
    int64_t count;
    rp_array images; /* u8[count, PIXELS] */
    rp_array labels; /* i64[count] */
} dataset;

/* `part` is "train" or "t10k". `data` is all zero; release it whatever the outcome. */
RP_MUST_USE rp_status dataset_load(const char *folder, const char *part, dataset *data);
void dataset_release(dataset *data);

void dataset_shuffle(dataset *data, uint64_t *seed);

/* A view of up to `count` examples, from `first` on. */
dataset dataset_slice(const dataset *data, int64_t first, int64_t count);

#endif
