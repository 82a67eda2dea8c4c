/* Random numbers on the host, the same on every machine. */
#ifndef RP_TOOLS_COMMON_RANDOM_H
#define RP_TOOLS_COMMON_RANDOM_H

#include <reprise/replay.h>

/* Knuth's 64-bit linear congruential generator, whose high bits are the good ones. */
static inline uint32_t random_bits(uint64_t *seed) {
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(*seed >> 32);
}

static inline uint32_t random_below(uint64_t *seed, uint32_t limit) {
    return (uint32_t)((uint64_t)random_bits(seed) * limit >> 32);
}

/* Uniform between 0 and 1, and never either. */
static inline double random_fraction(uint64_t *seed) {
    return (random_bits(seed) + 0.5) * 0x1p-32;
}

/* f32 values, uniform within `bound` of zero. The second writes them to an input or a state. */
RP_MUST_USE rp_status uniform_array(rp_shape shape, double bound, uint64_t *seed,
                                    rp_array *out_array);
RP_MUST_USE rp_status write_uniform(rp_replay *replay, const char *name, rp_shape shape,
                                    double bound, uint64_t *seed);

/* The bound with which PyTorch starts a weight [outputs, inputs..]: 1 / sqrt(inputs). */
double weight_bound(rp_shape shape);

/* Starts each state that has no initial value as such a weight. */
RP_MUST_USE rp_status write_random_weights(rp_replay *replay, const rp_graph *graph,
                                           uint64_t *seed);

#endif
