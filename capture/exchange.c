/* Direct calls: one collective, and all-reduces in buckets. */
#include "capture/request.h"

#include "base/status.h"
#include "capture/buffer.h"
#include "graph/collective.h"

#include <stdlib.h>
#include <xxhash.h>

/* Where some of the result goes. */
typedef struct destination {
    rp_payload payload;
    uint64_t offset;
} destination;

typedef struct plain_request {
    rp_request base;
    size_t count;
    destination destinations[];
} plain_request;

static rp_status deliver(rp_request *request) {
    const plain_request *plain = (const plain_request *)request;
    for (const destination *to = plain->destinations; to < plain->destinations + plain->count;
         to++) {
        RP_TRY(rp_payload_store(request->communicator->device, to->payload, request->result,
                                to->offset));
    }
    return RP_OK;
}

static rp_status create(rp_communicator *communicator, size_t most, plain_request **out_plain) {
    if (most > RP_MAX_READ_TENSORS) {
        return rp_fail(RP_LIMIT_EXCEEDED, "a call has at most %d payloads", RP_MAX_READ_TENSORS);
    }
    rp_request *request = NULL;
    RP_TRY(rp_request_create(communicator, sizeof(plain_request) + most * sizeof(destination),
                             &request));
    request->deliver = deliver;
    *out_plain = (plain_request *)request;
    return RP_OK;
}

static rp_status check_pair(const rp_communicator *communicator, rp_payload sent,
                            rp_payload received) {
    RP_TRY(rp_payload_check(communicator, sent));
    RP_TRY(rp_payload_check(communicator, received));
    if (sent.dtype && received.dtype && sent.dtype != received.dtype) {
        return rp_fail(RP_INVALID_ARGUMENT, "it gives %s, but has room for %s",
                       rp_dtype_name(sent.dtype), rp_dtype_name(received.dtype));
    }
    return RP_OK;
}

static rp_status start_one(plain_request *plain, rp_collective c, rp_payload sent,
                           rp_payload received) {
    rp_communicator *communicator = plain->base.communicator;
    const rp_collective_info *info = rp_collective_describe(c.kind);
    bool gives = info && rp_share_pieces(info->given, communicator->seat, c.rank) > 0;
    bool gets = info && rp_share_pieces(info->gotten, communicator->seat, c.rank) > 0;
    sent = gives ? sent : (rp_payload){0};
    received = gets ? received : (rp_payload){0};
    rp_exchange_request exchange = {.collective = c,
                                    .dtype = sent.dtype ? sent.dtype : received.dtype,
                                    .received_count = received.count};
    rp_status mistake = check_pair(communicator, sent, received);
    if (mistake) {
        return rp_request_refuse(&plain->base, exchange, mistake);
    }
    if (sent.dtype) {
        exchange.sent = rp_device_take_id(communicator->device);
        RP_TRY(rp_payload_load(communicator->device, sent, exchange.sent));
    }
    plain->destinations[0] = (destination){.payload = received};
    plain->count = gets;
    return rp_request_start(&plain->base, exchange, gets);
}

rp_status rp_exchange(rp_communicator *communicator, rp_collective collective, rp_payload sent,
                      rp_payload received, rp_request **out_request) {
    RP_REQUIRE(communicator);
    plain_request *plain = NULL;
    RP_TRY(create(communicator, 1, &plain));
    return rp_request_hand_over(&plain->base, start_one(plain, collective, sent, received),
                                out_request);
}

/* Buckets */

static rp_status check_member(const rp_communicator *communicator, rp_payload payload,
                              rp_dtype dtype) {
    RP_TRY(rp_payload_check(communicator, payload));
    return payload.dtype == dtype
               ? RP_OK
               : rp_fail(RP_INVALID_ARGUMENT, "it is of %s, but the first is of %s",
                         rp_dtype_name(payload.dtype), rp_dtype_name(dtype));
}

/* A hash of the counts goes with the bucket, so that ranks whose lists differ fail, and do not add
 * up what does not belong together. */
static rp_status start_many(plain_request *plain, rp_reduction reduction,
                            const rp_payload *payloads, size_t count) {
    rp_device *device = plain->base.communicator->device;
    rp_exchange_request exchange = {.collective = {RP_ALL_REDUCE, reduction, 0, 0},
                                    .dtype = count > 0 ? payloads[0].dtype : RP_F32};
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        rp_status mistake = check_member(plain->base.communicator, payloads[i], exchange.dtype);
        if (mistake) {
            return rp_request_refuse(&plain->base, exchange,
                                     rp_status_prefix(mistake, "payload %zu", i));
        }
        plain->destinations[i] = (destination){payloads[i], bytes};
        bytes += rp_payload_bytes(payloads[i]);
        exchange.received_count += payloads[i].count;
        exchange.fingerprint = XXH32(&bytes, sizeof bytes, exchange.fingerprint);
    }
    plain->count = count;
    exchange.sent = rp_device_take_id(device);
    RP_TRY(device->client->api->allocate(device->client, exchange.sent, bytes));
    for (const destination *member = plain->destinations; member < plain->destinations + count;
         member++) {
        const rp_payload *payload = &member->payload;
        const rp_region region = {.offset = member->offset, .size = rp_payload_bytes(*payload)};
        RP_TRY(payload->buffer ? rp_pack_bytes(device, exchange.sent, region, payload->buffer->id)
               : region.size   ? device->client->api->write_region(device->client, exchange.sent,
                                                                   &region, payload->host)
                               : RP_OK);
    }
    return rp_request_start(&plain->base, exchange, true);
}

rp_status rp_exchange_many(rp_communicator *communicator, rp_reduction reduction,
                           const rp_payload *payloads, size_t count, rp_request **out_request) {
    RP_REQUIRE(communicator);
    if (count > 0) {
        RP_REQUIRE(payloads);
    }
    plain_request *plain = NULL;
    RP_TRY(create(communicator, count, &plain));
    return rp_request_hand_over(&plain->base, start_many(plain, reduction, payloads, count),
                                out_request);
}
