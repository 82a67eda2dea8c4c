#include "tests/engine/audit_support.h"

#include "capture/device.h"
#include "engine/session.h"
#include "tests/support/check.h"

rp_program *preload_program(rp_device *device, rp_graph *graph) {
    rp_program_table *table = ((rp_session *)device->gate.session)->programs;
    rp_shared_program *shared = NULL;
    CHECK_OK(
        rp_program_table_acquire(table, graph, (int64_t[]){0}, &(rp_build_counts){0}, &shared));
    rp_program *program = shared->program;
    rp_program_table_give_back(table, shared);
    return program;
}
