#ifndef RP_ENGINE_OPTIONS_H
#define RP_ENGINE_OPTIONS_H

#include "reprise/device.h"

/* Copies a caller's struct that starts with its size, and may be another release's, into one of
 * this release's `size`. Fields that it lacks are zero. `type` is for messages. */
RP_MUST_USE rp_status rp_sized_struct_read(const char *type, const void *given, void *out_whole,
                                           size_t size);

/* Checks a caller's options, which may be NULL or of another release's size, and gives them in
 * this release's. */
RP_MUST_USE rp_status rp_device_options_read(const rp_device_options *given,
                                             rp_device_options *out_options);

#endif
