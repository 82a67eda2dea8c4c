#ifndef RP_ENGINE_CUDA_CALL_H
#define RP_ENGINE_CUDA_CALL_H

#include "engine/cuda/instance.h"

/* Does one of the plan's calls, after the stages before it, with the context current. A failure of
 * the handler is reported as a fault, and sets `any_failed`, which earlier calls may have set. */
RP_MUST_USE rp_status rp_cuda_call(const rp_cuda_instance *instance, const rp_run *run,
                                   const rp_call_step *call, bool *any_failed);

#endif
