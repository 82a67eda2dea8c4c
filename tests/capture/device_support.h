/* Graphs that several files of the device suite use. */
#ifndef RP_TESTS_CAPTURE_DEVICE_SUPPORT_H
#define RP_TESTS_CAPTURE_DEVICE_SUPPORT_H

#include "reprise/reprise.h"
#include "tests/support/devices.h"

/* Ends the capture, which must be sound. */
rp_replay *replay_captured(rp_device *device, rp_capture *capture);

/* The output "sum" of the input "x", an f32[n]. */
rp_replay *summing_replay(rp_device *device);

enum {
    CLASSIFIER_FEATURES = 48,
    CLASSIFIER_HIDDEN = 160,
    CLASSIFIER_CLASSES = 10,
};

/* One Adam step, at the rate "lr", of a two-layer network with dropout, on the inputs "x" and
 * "labels" of "batch" rows. Its state "w1" and "w2" is bound, and its output is "loss". */
rp_replay *classifier_replay(rp_device *device);

/* Writes the batch that belongs to that step, with that many rows. */
void write_batch(rp_replay *classifier, int step, int64_t rows);

/* Runs the steps from `first` up to `end`, at batch sizes and rates that change. */
void train_classifier(rp_replay *classifier, int first, int end);

#endif
