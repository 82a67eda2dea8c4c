/* Getting tensors off a device: several at once, without waiting, or onto another device. */
#ifndef REPRISE_READ_H
#define REPRISE_READ_H

#include "reprise/device.h"

/* A read that has started. One thread at a time may use it. */
typedef struct rp_reading rp_reading;

/* Starts to read one or more tensors of one device, in one round trip. The read gives the content
 * that they have now, and they may be changed or released at once. */
RP_API RP_MUST_USE rp_status rp_reading_start(rp_tensor *const *tensors, size_t count,
                                              rp_reading **out_reading);

/* Whether the outcome, good or bad, is there. Does not wait for it. */
RP_API bool rp_reading_poll(rp_reading *reading);
/* The same after waiting for it for at most that long, so that a caller can look up in between. */
RP_API bool rp_reading_wait(rp_reading *reading, int timeout_ms);

/* Waits, and frees the reading; every reading must be finished. Gives an array for each tensor, for
 * the caller to release, or else none and an error that tells of each root failure once.
 * `out_arrays` may be NULL, to drop them. */
RP_API RP_MUST_USE rp_status rp_reading_finish(rp_reading *reading, rp_array *out_arrays);

/* Starts and finishes a reading. */
RP_API RP_MUST_USE rp_status rp_tensor_read_many(rp_tensor *const *tensors, size_t count,
                                                 rp_array *out_arrays);

/* A new tensor on `device` with the same content. It is an alias if the tensor is there already.
 * Otherwise the call waits for the tensor, as a read does, and copies it: as rp_tensor_transfer
 * does where that is allowed, and else through this process. */
RP_API RP_MUST_USE rp_status rp_tensor_to(rp_tensor *tensor, rp_device *device,
                                          rp_tensor **out_tensor);

/* The same between remote devices, and never through this process. They are of one server, or else
 * the server of `device` lists the tensor's as a peer (docs/server.md). */
RP_API RP_MUST_USE rp_status rp_tensor_transfer(rp_tensor *tensor, rp_device *device,
                                                rp_tensor **out_tensor);

#endif
