/* The options that a device was opened with, kept for those who open it again. */
#ifndef RP_CAPTURE_DEVICE_OPTIONS_H
#define RP_CAPTURE_DEVICE_OPTIONS_H

#include "reprise/device.h"

/* Options here are whole. A copy owns its strings, and is released whatever the outcome. */
RP_MUST_USE rp_status rp_device_options_copy(const rp_device_options *options,
                                             rp_device_options *out_copy);
void rp_device_options_release(rp_device_options *copy);

/* Fails if `wanted` sets an option to anything but what `present` set it to. */
RP_MUST_USE rp_status rp_device_options_agree(const rp_device_options *present,
                                              const rp_device_options *wanted);

#endif
