/* What a launch is called in profiles and in perf. */
#ifndef RP_ENGINE_KERNEL_NAME_H
#define RP_ENGINE_KERNEL_NAME_H

#include "compiler/plan.h"
#include "reprise/timings.h"

typedef struct rp_kernel_name {
    char text[sizeof(rp_timed_launch){0}.name];
} rp_kernel_name;

/* "k3_matmul_add_max": the kernel's number in the plan, and its chief ops. A launch
 * without a kernel has "lib" and its own position instead. No label goes into a name, since
 * registrations with different labels share a plan. */
rp_kernel_name rp_launch_name(const rp_ir *ir, const rp_plan *plan, const rp_launch *launch);

/* "custom_" and the op's id. */
rp_kernel_name rp_call_name(const rp_ir *ir, const rp_call_step *call);

/* Whether an op computes anything, and so says more of a kernel than a view or a constant does. */
bool rp_op_is_work(rp_op op);

#endif
