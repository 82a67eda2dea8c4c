/* What a launch is called in profiles and in perf. */
#ifndef RP_ENGINE_KERNEL_NAME_H
#define RP_ENGINE_KERNEL_NAME_H

#include "compiler/plan.h"
#include "reprise/timings.h"

typedef struct rp_kernel_name {
    char text[sizeof(rp_timed_launch){0}.name];
} rp_kernel_name;

/* "k3_matmul_max_add": the kernel's number in the plan, its kind and its chief ops. A launch
 * without a kernel has "lib" and its own position instead. No label goes into a name, since
 * registrations with different labels share a plan. */
rp_kernel_name rp_launch_name(const rp_ir *ir, const rp_plan *plan, const rp_launch *launch);

/* "custom_" and the op's id. */
rp_kernel_name rp_call_name(const rp_ir *ir, const rp_call_step *call);

/* How much an op says about a kernel, from 0 for a view or a constant to RP_GREATEST_OP_WEIGHT. */
int rp_op_weight(rp_op op);
#define RP_GREATEST_OP_WEIGHT 3

#endif
