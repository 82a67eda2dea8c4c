/* A compressed all-reduce as a direct call: a scope that compresses, one exchange of all the parts'
 * bytes, and a scope that expands. */
#include "capture/compress.h"
#include "capture/request.h"
#include "reprise/stream.h"

#include <xxhash.h>

static const char function[] = "rp_exchange_compressed";

enum {
    PART_ALIGNMENT = 8
};

typedef struct compressed_request {
    rp_request base;
    rp_payload values;
    rp_payload residual;
    rp_compression compression; /* its parts are handles */
    rp_tensor *rest;            /* the new residual */
    uint64_t offsets[RP_MAX_COMPRESSED_PARTS + 1];
} compressed_request;

static void release(rp_request *request) {
    compressed_request *c = (compressed_request *)request;
    for (size_t i = 0; i < c->compression.part_count; i++) {
        rp_tensor_release(c->compression.parts[i]);
    }
    rp_tensor_release(c->rest);
}

/* Sending */

static rp_status load(const rp_communicator *communicator, rp_payload payload,
                      rp_tensor **out_tensor) {
    rp_device *device = communicator->device;
    const rp_tensor_type type = {payload.dtype, RP_SHAPE((rp_dim)payload.count)};
    if (!rp_dtype_is_float(payload.dtype)) {
        return rp_fail(RP_INVALID_ARGUMENT, "only floats can be compressed");
    }
    RP_TRY(rp_payload_check(communicator, payload));
    rp_tensor_id id = rp_device_take_id(device);
    RP_TRY(rp_payload_load(device, payload, id));
    return rp_tensor_adopt((rp_content){device, id, type}, out_tensor);
}

static rp_status compress(compressed_request *c, rp_reduction reduction,
                          const rp_compressor *compressor) {
    rp_tensor *values = NULL;
    rp_tensor *residual = NULL;
    rp_status status = load(c->base.communicator, c->values, &values);
    status = status ? status : load(c->base.communicator, c->residual, &residual);
    if (!status) {
        rp_capture *scope = rp_scope_begin(values->device);
        c->rest = rp_keep(
            rp_compress(function, values, residual, reduction, compressor, &c->compression));
        c->compression.part_count = c->rest->dtype ? c->compression.part_count : 0;
        for (size_t i = 0; i < c->compression.part_count; i++) {
            c->compression.parts[i] = rp_keep(c->compression.parts[i]);
        }
        status = rp_scope_end(scope);
    }
    rp_tensor_release(values);
    rp_tensor_release(residual);
    return status;
}

static uint64_t bytes_of(const rp_tensor *part) {
    return (uint64_t)rp_array_count(&(rp_array){.shape = part->shape}) * rp_dtype_size(part->dtype);
}

static rp_status start(compressed_request *c, rp_reduction reduction,
                       const rp_compressor *compressor) {
    rp_device *device = c->base.communicator->device;
    rp_exchange_request exchange = {.collective.kind = RP_ALL_GATHER, .dtype = RP_U8};
    rp_status mistake = compress(c, reduction, compressor);
    if (mistake) {
        return rp_request_refuse(&c->base, exchange, mistake);
    }
    rp_tensor *const *parts = c->compression.parts;
    size_t count = c->compression.part_count;
    bool is_linear = c->compression.compressor.is_linear;
    for (size_t i = 0; i < count; i++) {
        c->offsets[i + 1] =
            c->offsets[i] + (uint64_t)rp_round_up((int64_t)bytes_of(parts[i]), PART_ALIGNMENT);
    }
    const uint64_t facts[] = {c->values.dtype, c->values.count, reduction};
    exchange.fingerprint = XXH32(c->offsets, sizeof c->offsets, XXH32(facts, sizeof facts, 0));
    exchange.sent = rp_device_take_id(device);
    const rp_shape shape = RP_SHAPE((rp_dim)c->offsets[count]);
    RP_TRY(device->client->api->fill(device->client, exchange.sent, RP_U8, &shape, 0));
    for (size_t i = 0; i < count; i++) {
        const rp_region region = {.offset = c->offsets[i], .size = bytes_of(parts[i])};
        RP_TRY(rp_pack_bytes(device, exchange.sent, region, parts[i]->id));
    }
    if (is_linear) {
        exchange.collective = (rp_collective){RP_ALL_REDUCE, RP_MEAN, 0, 0};
        exchange.dtype = parts[0]->dtype;
    }
    uint64_t pieces = is_linear ? 1 : (uint64_t)c->base.communicator->seat.size;
    exchange.received_count = pieces * c->offsets[count] / rp_dtype_size(exchange.dtype);
    return rp_request_start(&c->base, exchange, true);
}

/* Receiving */

/* All that came, as a row of that dtype for each rank. */
static rp_status view_rows(const compressed_request *c, rp_dtype dtype, rp_tensor **out_rows) {
    rp_device *device = c->base.communicator->device;
    rp_dim rows = c->compression.compressor.is_linear ? 1 : c->base.communicator->seat.size;
    rp_dim length = (rp_dim)(c->offsets[c->compression.part_count] / rp_dtype_size(dtype));
    const rp_tensor_type type = {dtype, RP_SHAPE(rows, length)};
    rp_tensor_id id = rp_device_take_id(device);
    RP_TRY(device->client->api->view(device->client, id, c->base.result, 0, dtype, &type.shape));
    return rp_tensor_adopt((rp_content){device, id, type}, out_rows);
}

static rp_status expand(const compressed_request *c, rp_tensor *const *rows,
                        rp_tensor **out_result) {
    rp_compression stacks = c->compression;
    rp_capture *scope = rp_scope_begin(c->rest->device);
    for (size_t i = 0; i < stacks.part_count; i++) {
        rp_tensor *own = stacks.parts[i];
        rp_dim start = (rp_dim)(c->offsets[i] / rp_dtype_size(own->dtype));
        rp_shape shape = rp_shape_splice(own->shape, 0, 0, RP_SHAPE(rows[i]->shape.extents[0]));
        stacks.parts[i] = rp_reshape(rp_fixed_narrow(rows[i], 1, start, rp_numel(own)), shape);
    }
    *out_result =
        rp_keep(rp_decompress(function, &stacks, c->base.communicator->seat.size, c->rest));
    return rp_scope_end(scope);
}

static rp_status deliver(rp_request *request) {
    compressed_request *c = (compressed_request *)request;
    rp_device *device = request->communicator->device;
    rp_tensor *rows[RP_MAX_COMPRESSED_PARTS] = {0};
    rp_tensor *result = NULL;
    rp_status status = RP_OK;
    for (size_t i = 0; i < c->compression.part_count && !status; i++) {
        status = view_rows(c, c->compression.parts[i]->dtype, &rows[i]);
    }
    status = status ? status : expand(c, rows, &result);
    status = status ? status : rp_payload_store(device, c->values, result->id, 0);
    status = status ? status : rp_payload_store(device, c->residual, c->rest->id, 0);
    for (size_t i = 0; i < c->compression.part_count; i++) {
        rp_tensor_release(rows[i]);
    }
    rp_tensor_release(result);
    return status;
}

rp_status rp_exchange_compressed(rp_communicator *communicator, rp_reduction reduction,
                                 const rp_compressor *compressor, rp_payload values,
                                 rp_payload residual, rp_request **out_request) {
    RP_REQUIRE(communicator);
    rp_request *request = NULL;
    RP_TRY(rp_request_create(communicator, sizeof(compressed_request), &request));
    compressed_request *c = (compressed_request *)request;
    request->deliver = deliver;
    request->release = release;
    c->values = values;
    c->residual = residual;
    return rp_request_hand_over(request, start(c, reduction, compressor), out_request);
}
