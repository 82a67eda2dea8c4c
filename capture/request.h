/* A direct call between its start and its end: an exchange, and what to do with its result. */
#ifndef RP_CAPTURE_REQUEST_H
#define RP_CAPTURE_REQUEST_H

#include "capture/communicator.h"

struct rp_request {
    rp_communicator *communicator;
    rp_exchange_id exchange;
    rp_tensor_id result;                       /* 0 if none is wanted */
    rp_status (*deliver)(rp_request *request); /* called once that has content */
    void (*release)(rp_request *request);      /* of what follows in a larger struct; may be NULL */
};

/* Zeroed but for the communicator. `size` is that of the struct that starts with the request. */
RP_MUST_USE rp_status rp_request_create(rp_communicator *communicator, size_t size,
                                        rp_request **out_request);

/* Fills in the exchange's ids, and releases that of what it sends. */
RP_MUST_USE rp_status rp_request_start(rp_request *request, rp_exchange_request exchange,
                                       bool wants_result);
/* Consumes `mistake`, with which the exchange then fails on every rank. */
RP_MUST_USE rp_status rp_request_refuse(rp_request *request, rp_exchange_request exchange,
                                        rp_status mistake);

/* Ends the call that has started the request with `status`: gives the request out, or waits for it
 * if `out_request` is NULL or there is an error. */
RP_MUST_USE rp_status rp_request_hand_over(rp_request *request, rp_status status,
                                           rp_request **out_request);

/* Payloads. The last two take one that has passed the check. */

RP_MUST_USE rp_status rp_payload_check(const rp_communicator *communicator, rp_payload payload);
static inline uint64_t rp_payload_bytes(rp_payload payload) {
    return payload.count * rp_dtype_size(payload.dtype);
}
/* Gives `id` its elements, as a vector. For a buffer that takes no copy. */
RP_MUST_USE rp_status rp_payload_load(rp_device *device, rp_payload payload, rp_tensor_id id);
/* Overwrites them with the bytes of `id` from `offset` on. */
RP_MUST_USE rp_status rp_payload_store(rp_device *device, rp_payload payload, rp_tensor_id id,
                                       uint64_t offset);

/* Copies all of `source` into a plain region of `bucket`. */
RP_MUST_USE rp_status rp_pack_bytes(rp_device *device, rp_tensor_id bucket, rp_region region,
                                    rp_tensor_id source);

#endif
