#ifndef RP_TESTS_ENGINE_AUDIT_SUPPORT_H
#define RP_TESTS_ENGINE_AUDIT_SUPPORT_H

#include "engine/backend.h"

/* Loads the program of a graph without dims on a local device, whose replays will then share it. */
rp_program *preload_program(rp_device *device, rp_graph *graph);

#endif
