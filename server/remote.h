/* The client of a device on a server. */
#ifndef RP_SERVER_REMOTE_H
#define RP_SERVER_REMOTE_H

#include "reprise/device.h"

/* `url` is "ws[s]://host[:port][/index]". `options` is whole. */
RP_MUST_USE rp_status rp_remote_connect(const char *url, const rp_device_options *options,
                                        rp_client **out_client);

/* Whether the session is known to be gone. It waits for nothing. */
bool rp_remote_is_lost(rp_client *client);
/* The opposite, after an attempt to resume the session if its connection has ended. */
bool rp_remote_revive(rp_client *client);

/* The caller frees the list. */
RP_MUST_USE rp_status rp_remote_list_devices(const char *url, const rp_device_options *options,
                                             rp_device_info **out_devices, size_t *out_count);

/* Both are remote clients. The content goes from server to server, or stays within one. */
RP_MUST_USE rp_status rp_remote_transfer(rp_client *from, rp_tensor_id source, rp_client *to,
                                         rp_tensor_id id);
/* Whether that is allowed. */
RP_MUST_USE rp_status rp_remote_can_transfer(rp_client *from, rp_client *to, bool *out_can);

#endif
