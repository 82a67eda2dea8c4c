/* A session's open profiling windows. A session has a profiler only while it has such a window, so
 * that profiling otherwise costs a test for NULL. Everything is called under the session's lock. */
#ifndef RP_ENGINE_PROFILER_H
#define RP_ENGINE_PROFILER_H

#include "engine/variant.h"

/* About the most that the lists of a session's windows take together. */
#define RP_PROFILER_BYTES ((size_t)64 << 20)

typedef struct rp_profiler rp_profiler;

/* The first window makes `*profiler`, and the last to close leaves it NULL. `out_timings` may be
 * NULL, to drop them. */
RP_MUST_USE rp_status rp_profiler_open(rp_profiler **profiler, rp_backend *backend, rp_window_id id,
                                       rp_window_detail detail);
RP_MUST_USE rp_status rp_profiler_close(rp_profiler **profiler, rp_window_id id,
                                        rp_timings **out_timings);
void rp_profiler_release(rp_profiler *profiler);

/* The start and the end of each call of the session. Its time is queue time, but for what the
 * functions below account for. */
void rp_profiler_enter(rp_profiler *profiler);
void rp_profiler_leave(rp_profiler *profiler);

/* Since `arrival_ns`, a request has been waiting for the call that comes next. */
void rp_profiler_note_arrival(rp_profiler *profiler, int64_t arrival_ns);
/* The rest of this call is an upload. */
void rp_profiler_note_upload(rp_profiler *profiler);
/* A compile has lasted from `start_ns` until now. */
void rp_profiler_note_compile(rp_profiler *profiler, int64_t start_ns);

/* In place of the back end's `run`. */
RP_MUST_USE rp_status rp_profiler_run(rp_profiler *profiler, const rp_variant *variant,
                                      rp_run *run);

#endif
