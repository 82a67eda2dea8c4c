/* Names for Linux perf, which looks for those of generated code in /tmp/perf-PID.map. */
#ifndef RP_ENGINE_CPU_PERF_MAP_H
#define RP_ENGINE_CPU_PERF_MAP_H

#include "engine/cpu/program.h"

/* Appends the program's kernels if REPRISE_PERF_MAP is 1. Trouble costs a warning in the log. */
void rp_perf_map_add(const rp_program *program);

#endif
