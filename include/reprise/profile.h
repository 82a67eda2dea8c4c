/* Where a device's time goes (docs/profiling.md). */
#ifndef REPRISE_PROFILE_H
#define REPRISE_PROFILE_H

#include "reprise/replay.h"

/* Windows measure any work on a device, and may nest or overlap. Any thread may call these. */

/* Submits what the calling thread has queued, and opens a window after it, without waiting.
 * `out_window` is 0 if the device's client has no profiling. */
RP_API RP_MUST_USE rp_status rp_profile_start(rp_device *device, rp_window_detail detail,
                                              rp_window_id *out_window);
/* Waits for the window's work, and closes it. Ops that the calling thread still has queued fall
 * inside the window with `flush`, and otherwise stay queued. Free `out_timings` with rp_free. */
RP_API RP_MUST_USE rp_status rp_profile_end(rp_device *device, rp_window_id window, bool flush,
                                            rp_timings **out_timings);
/* Closes a window without waiting. Does nothing for 0. */
RP_API RP_MUST_USE rp_status rp_profile_abandon(rp_device *device, rp_window_id window);

#endif
