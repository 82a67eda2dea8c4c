#ifndef RP_ENGINE_OPTIONS_H
#define RP_ENGINE_OPTIONS_H

#include "reprise/device.h"

/* Checks a caller's options, which may be NULL or of another release's size, and gives them in
 * this release's. */
RP_MUST_USE rp_status rp_device_options_read(const rp_device_options *given,
                                             rp_device_options *out_options);

#endif
