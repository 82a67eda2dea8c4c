/* Random tensors. Every call is a draw of its own, and every replay gives new numbers, which
 * follow from the device's seed (rp_device_seed) and are the same on every device. */
#ifndef REPRISE_RANDOM_H
#define REPRISE_RANDOM_H

#include "reprise/capture.h"

/* u32, with all bits uniform. */
RP_API rp_tensor *rp_random_bits(rp_capture *capture, rp_shape shape);
/* Floats, uniform in [0, 1). */
RP_API rp_tensor *rp_rand(rp_capture *capture, rp_dtype dtype, rp_shape shape);
/* Floats, normal with mean 0 and variance 1. Devices may differ in the last bits. */
RP_API rp_tensor *rp_randn(rp_capture *capture, rp_dtype dtype, rp_shape shape);
/* Integers, uniform in [low, high). */
RP_API rp_tensor *rp_randint(rp_capture *capture, rp_dtype dtype, rp_shape shape, int64_t low,
                             int64_t high);
/* 1 with each element's probability, else 0, in the float dtype of `probabilities`. */
RP_API rp_tensor *rp_bernoulli(rp_tensor *probabilities);
/* Zeroes each element with probability `p`, and divides the others by 1 - p. */
RP_API rp_tensor *rp_dropout(rp_tensor *x, double p);

#endif
