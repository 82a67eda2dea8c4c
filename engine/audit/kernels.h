/* Judging each kernel of a CPU program on the operands that it actually gets. */
#ifndef RP_ENGINE_AUDIT_KERNELS_H
#define RP_ENGINE_AUDIT_KERNELS_H

#include "engine/backend.h"
#include "reprise/audit.h"

bool rp_audit_sees_kernels(const rp_backend *backend);

/* Does what the back end's `run` does, a launch at a time, but ends at the first finding, and at
 * the commit point if a check has failed. `dims` are those that the program was built with, and
 * `graph` is its graph under the labels to report. */
RP_MUST_USE rp_status rp_audit_kernels(rp_instance *instance, const rp_graph *graph,
                                       const int64_t *dims, const rp_run *run, rp_audit *audit);

#endif
