/* The client of a device on a server. */
#ifndef RP_SERVER_REMOTE_H
#define RP_SERVER_REMOTE_H

#include "reprise/device.h"

/* `url` is "ws://host[:port][/index]". A `timeout_ms` of 0 takes the default. */
RP_MUST_USE rp_status rp_remote_connect(const char *url, int timeout_ms, rp_client **out_client);

/* Whether the connection is known to be gone. It waits for nothing. */
bool rp_remote_is_lost(rp_client *client);

/* The caller frees the list. */
RP_MUST_USE rp_status rp_remote_list_devices(const char *url, int timeout_ms,
                                             rp_device_info **out_devices, size_t *out_count);

#endif
