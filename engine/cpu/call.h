/* The custom ops of a plan, which the calling thread runs between its stages. */
#ifndef RP_ENGINE_CPU_CALL_H
#define RP_ENGINE_CPU_CALL_H

#include "engine/cpu/instance.h"

/* Runs or skips the op, in an instance that has been bound. False if it reported a failure. */
bool rp_cpu_call(const rp_instance *instance, const rp_run *run, const rp_call_step *call);

#endif
