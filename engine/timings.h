/* A window's timings as bytes (docs/protocol.md). A local session's pass through them too, so a
 * device gives the same from near and from afar. */
#ifndef RP_ENGINE_TIMINGS_H
#define RP_ENGINE_TIMINGS_H

#include "base/bytes.h"
#include "reprise/timings.h"

/* The lists may lie anywhere. */
void rp_timings_encode(const rp_timings *timings, rp_writer *bytes);

/* Takes any bytes at all. In `out_timings`, every index is in range and every name is printable. */
RP_MUST_USE rp_status rp_timings_decode(rp_bytes bytes, rp_timings **out_timings);

#endif
