/* The tests of this folder run on the simulated GPU. The suites whose names start with `gpu_` need
 * nothing of it, and run on a real one too. */
#ifndef RP_TESTS_CUDA_SUPPORT_H
#define RP_TESTS_CUDA_SUPPORT_H

#include "reprise/reprise.h"
#include "tests/cuda/simulator/control.h"
#include "tests/support/devices.h"

/* NULL if the driver is a real one. */
const sim_control *simulator_if_any(void);
const sim_control *simulator(void);

/* `options` may be NULL. */
rp_device *open_named(const char *name, const rp_device_options *options);

/* Whether the process has mapped a file whose path holds `name`. */
bool has_mapped(const char *name);

/* Makes `result` the output "y", and ends the capture. */
rp_graph *graph_of(rp_capture *capture, rp_tensor *result);

/* Fills each input and state with whole numbers: those of i64 from 0 up to `index_limit`, and the
 * others from -2 to 2, or from 0 to 4. Sums of these are exact in any order. */
void write_whole_numbers(rp_replay *replay, const rp_graph *graph, int64_t index_limit);

/* The largest difference between what two replays have under a name, as a share of the largest
 * element that the second has. */
double distance_between(rp_replay *replay, rp_replay *oracle, const char *name);

/* A step of a linear classifier of 3 features into 4 classes: inputs x [batch, 3] and labels, state
 * w, the scalar lr, and the outputs loss and total, which is the sum of x. It draws random numbers.
 */
rp_graph *classifier_step(void);
/* For a batch of two. */
void bind_classifier(rp_replay *replay, int64_t second_label);

#endif
