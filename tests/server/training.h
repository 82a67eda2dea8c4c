/* A training run in which every step counts: it has random numbers, moments and a new batch. */
#ifndef RP_TESTS_SERVER_TRAINING_H
#define RP_TESTS_SERVER_TRAINING_H

#include "reprise/replay.h"

typedef struct training {
    rp_device *device;
    rp_replay *replay;
    uint64_t seed;
    int steps;
    double losses; /* the sum of those that it has read */
} training;

training start_training(const char *device, const rp_device_options *options, uint64_t seed);
void train_until(training *run, int steps);
void end_training(training *run);

/* Compares all bits with a run of as many steps on "cpu". */
void check_as_if_undisturbed(training *run);

#endif
