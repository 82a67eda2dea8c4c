#ifndef RP_ENGINE_THREADS_H
#define RP_ENGINE_THREADS_H

#include "base/status.h"

#define RP_MOST_THREADS 1024

/* `option` unless that is 0; else REPRISE_THREADS; else the CPUs that this process may use. */
RP_MUST_USE rp_status rp_choose_thread_count(int option, int *out_threads);

#endif
