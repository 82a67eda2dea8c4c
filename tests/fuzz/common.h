/* Chance, memory and giving up, for the random-graph tester. */
#ifndef RP_TESTS_FUZZ_COMMON_H
#define RP_TESTS_FUZZ_COMMON_H

#include "base/arithmetic.h"
#include "engine/reference/evaluate.h"

/* SplitMix64. A seed must give the same graph under every C compiler, so no expression may draw
 * twice where C leaves the order open. */
typedef struct dice {
    uint64_t state;
} dice;

uint64_t roll_bits(dice *d);
/* Both ends are included; `low` if there is nothing between them. */
int64_t roll(dice *d, int64_t low, int64_t high);
double roll_real(dice *d, double low, double high);
bool chance(dice *d, int percent);
#define ONE_OF(d, array) ((array)[roll(d, 0, (int64_t)RP_COUNT_OF(array) - 1)])

/* For the tester's own needs: these print what went wrong, and abort. */
void must(rp_status status);
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size);
rp_array new_array(rp_dtype dtype, rp_shape shape);
rp_array clone_array(const rp_array *array);

#endif
