#include "reprise/dlpack.h"

#include "base/dtype.h"
#include "base/status.h"
#include "capture/device.h"

#include <dlpack/dlpack.h>
#include <inttypes.h>
#include <stdlib.h>

enum {
    BOOL_CODE = 6 /* kDLBool, which the headers have only from DLPack 0.8 on */
};

static DLDataType dlpack_type(rp_dtype dtype) {
    uint8_t code = dtype == RP_BOOL                        ? BOOL_CODE
                   : dtype == RP_BF16                      ? kDLBfloat
                   : rp_dtype_is_float(dtype)              ? kDLFloat
                   : rp_dtype_in(dtype, RP_CLASS_UNSIGNED) ? kDLUInt
                                                           : kDLInt;
    return (DLDataType){.code = code, .bits = (uint8_t)(8 * rp_dtype_size(dtype)), .lanes = 1};
}

/* Coming in */

static rp_status find_dtype(DLDataType type, rp_dtype *out_dtype) {
    for (rp_dtype dtype = RP_BOOL; dtype < RP_DTYPE_END; dtype++) {
        DLDataType known = dlpack_type(dtype);
        if (type.code == known.code && type.bits == known.bits && type.lanes == known.lanes) {
            *out_dtype = dtype;
            return RP_OK;
        }
    }
    return rp_fail(RP_UNSUPPORTED, "no dtype has the code %d, %d bits and %d lanes", type.code,
                   type.bits, type.lanes);
}

/* For a tensor that has elements. An axis of 1 may have any stride. */
static rp_status require_dense(const DLTensor *tensor) {
    int64_t dense = 1;
    for (int axis = tensor->ndim - 1; tensor->strides && axis >= 0; axis--) {
        if (tensor->shape[axis] > 1 && tensor->strides[axis] != dense) {
            return rp_fail(RP_UNSUPPORTED,
                           "axis %d has a stride of %" PRId64 ", not %" PRId64
                           ": the elements must be dense and row-major",
                           axis, tensor->strides[axis], dense);
        }
        dense *= tensor->shape[axis];
    }
    return RP_OK;
}

/* An empty array has no data. */
static rp_status array_of(const DLTensor *tensor, rp_array *out_array) {
    if (tensor->device.device_type != kDLCPU) {
        return rp_fail(RP_UNSUPPORTED, "the device type is %d, but only host memory can come in",
                       (int)tensor->device.device_type);
    }
    if (tensor->ndim > 0) {
        RP_REQUIRE(tensor->shape);
    }
    *out_array = (rp_array){.shape = rp_shape_of(tensor->ndim, tensor->shape)};
    size_t size = 0;
    RP_TRY(find_dtype(tensor->dtype, &out_array->dtype));
    RP_TRY(rp_array_measure(out_array->dtype, out_array->shape, &size));
    if (size == 0) {
        return RP_OK;
    }
    RP_REQUIRE(tensor->data);
    out_array->data = (char *)tensor->data + tensor->byte_offset;
    return require_dense(tensor);
}

static void call_deleter(void *context) {
    DLManagedTensor *managed = context;
    if (managed->deleter) {
        managed->deleter(managed);
    }
}

/* Tells whether the device has taken over `managed`. */
static rp_status import(rp_device *device, DLManagedTensor *managed, rp_dlpack_access access,
                        bool *out_lent, rp_tensor **out_tensor) {
    RP_REQUIRE(device);
    RP_REQUIRE(out_tensor);
    if (access != RP_DLPACK_READ_ONLY && access != RP_DLPACK_WRITABLE) {
        return rp_fail(RP_INVALID_ARGUMENT, "%u is not a kind of access", (unsigned)access);
    }
    rp_host_memory memory = {
        .writable = access == RP_DLPACK_WRITABLE, .give_back = call_deleter, .context = managed};
    RP_TRY(array_of(&managed->dl_tensor, &memory.array));
    if (!memory.array.data) {
        return rp_tensor_upload(device, &memory.array, out_tensor);
    }
    RP_TRY(rp_device_submit(device));
    const rp_content content = {
        device, rp_device_take_id(device), {memory.array.dtype, memory.array.shape}};
    rp_status status = device->client->api->borrow(device->client, content.id, &memory);
    if (rp_status_code(status) == RP_UNSUPPORTED && !memory.writable) {
        rp_status_free(status);
        return rp_tensor_upload(device, &memory.array, out_tensor);
    }
    *out_lent = !status;
    return status ? status : rp_tensor_adopt(content, out_tensor);
}

rp_status rp_tensor_from_dlpack(rp_device *device, DLManagedTensor *managed,
                                rp_dlpack_access access, rp_tensor **out_tensor) {
    RP_REQUIRE(managed);
    bool lent = false;
    rp_status status = import(device, managed, access, &lent, out_tensor);
    if (!lent) {
        call_deleter(managed);
    }
    return rp_status_prefix(status, "a DLPack tensor");
}

/* Going out */

typedef struct exported {
    DLManagedTensor managed;
    rp_array array;
    int64_t strides[RP_MAX_RANK];
    rp_device *device; /* on which `id` holds the array; NULL if that is a copy */
    rp_tensor_id id;
} exported;

static void delete_exported(DLManagedTensor *managed) {
    exported *export = managed->manager_ctx;
    if (export->device) {
        rp_status_free(export->device->client->api->release(export->device->client, export->id));
        rp_device_release(export->device);
    } else {
        rp_array_release(&export->array);
    }
    free(export);
}

static rp_status share_or_copy(rp_content content, exported *export) {
    RP_TRY(rp_device_submit(content.device));
    rp_client *client = content.device->client;
    export->id = rp_device_take_id(content.device);
    RP_TRY(client->api->alias(client, export->id, content.id));
    rp_status status = client->api->expose(client, export->id, &export->array);
    if (!status) {
        export->device = rp_device_retain(content.device);
        return RP_OK;
    }
    if (rp_status_code(status) == RP_UNSUPPORTED) {
        rp_status_free(status);
        status = client->api->read(client, export->id, &export->array);
    }
    rp_status_free(client->api->release(client, export->id));
    return status;
}

static void describe(exported *export) {
    rp_shape *shape = &export->array.shape;
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        export->strides[axis] = stride;
        stride *= shape->extents[axis];
    }
    const DLTensor tensor = {.data = export->array.data,
                             .device = {.device_type = kDLCPU},
                             .ndim = shape->rank,
                             .dtype = dlpack_type(export->array.dtype),
                             .shape = shape->extents,
                             .strides = export->strides};
    export->managed =
        (DLManagedTensor){.dl_tensor = tensor, .manager_ctx = export, .deleter = delete_exported};
}

rp_status rp_tensor_to_dlpack(rp_tensor *tensor, DLManagedTensor **out_managed) {
    RP_REQUIRE(tensor);
    RP_REQUIRE(out_managed);
    rp_content content;
    RP_TRY(rp_tensor_content(tensor, &content));
    exported *export = calloc(1, sizeof *export);
    if (!export) {
        return rp_out_of_memory();
    }
    rp_status status = share_or_copy(content, export);
    if (status) {
        free(export);
        return status;
    }
    describe(export);
    *out_managed = &export->managed;
    return RP_OK;
}
