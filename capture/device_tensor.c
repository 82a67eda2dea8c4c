#include "base/dtype.h"
#include "base/status.h"
#include "capture/scope.h"
#include "capture/streams.h"

bool rp_tensor_type_equal(const rp_tensor_type *type, rp_dtype dtype, const rp_shape *shape) {
    return type->dtype == dtype && rp_shapes_match(&type->shape, shape);
}

rp_tensor_type rp_tensor_get_type(const rp_tensor *tensor) {
    if (!rp_is_handle(tensor)) {
        return (rp_tensor_type){tensor->dtype, tensor->shape};
    }
    pthread_mutex_lock(&tensor->device->types_lock);
    rp_tensor_type type = {tensor->dtype, tensor->shape};
    pthread_mutex_unlock(&tensor->device->types_lock);
    return type;
}

rp_dtype rp_tensor_dtype(const rp_tensor *tensor) {
    return tensor ? rp_tensor_get_type(tensor).dtype : 0;
}

rp_shape rp_tensor_shape(const rp_tensor *tensor) {
    return tensor ? rp_tensor_get_type(tensor).shape : (rp_shape){0};
}

rp_status rp_tensor_require_handle(const rp_tensor *tensor) {
    if (rp_is_handle(tensor)) {
        return RP_OK;
    }
    if (tensor->device) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "the tensor is a temporary of a scope; rp_keep gives one that lasts");
    }
    if (!tensor->capture || tensor->capture->device) {
        return tensor->capture ? rp_capture_status(tensor->capture) : rp_stray_status();
    }
    return rp_fail(RP_INVALID_ARGUMENT, "the tensor is not on a device: a value of a capture has "
                                        "no content until its graph is replayed");
}

/* Hands the handle out if `status`, of the request that gave its id content, is good. */
static rp_status finish_handle(rp_handle *handle, rp_status status, rp_tensor **out_tensor) {
    if (status) {
        rp_tensor_release(&handle->tensor);
        return status;
    }
    handle->has_content = true;
    *out_tensor = &handle->tensor;
    return RP_OK;
}

rp_status rp_tensor_adopt(rp_content content, rp_tensor **out_tensor) {
    rp_client *client = content.device->client;
    rp_handle *handle = rp_handle_create(content.device, content.type.dtype, &content.type.shape);
    if (!handle) {
        rp_status_free(client->api->release(client, content.id));
        return rp_out_of_memory();
    }
    handle->tensor.id = content.id;
    return finish_handle(handle, RP_OK, out_tensor);
}

/* The client would make a failure of a malformed array, at the cost of the tensor's content. */
static rp_status check_array(const rp_array *array) {
    size_t bytes = 0;
    return rp_array_measure(array->dtype, array->shape, &bytes);
}

rp_status rp_tensor_upload(rp_device *device, const rp_array *array, rp_tensor **out_tensor) {
    RP_REQUIRE(device);
    RP_REQUIRE(array);
    RP_REQUIRE(out_tensor);
    RP_TRY(check_array(array));
    rp_client *client = device->client;
    rp_handle *handle = rp_handle_create(device, array->dtype, &array->shape);
    if (!handle) {
        return rp_out_of_memory();
    }
    return finish_handle(handle, client->api->upload(client, handle->tensor.id, array), out_tensor);
}

rp_status rp_tensor_fill(rp_device *device, const rp_tensor_type *type, uint64_t element,
                         rp_tensor **out_tensor) {
    rp_client *client = device->client;
    rp_handle *handle = rp_handle_create(device, type->dtype, &type->shape);
    if (!handle) {
        return rp_out_of_memory();
    }
    rp_status status =
        client->api->fill(client, handle->tensor.id, type->dtype, &type->shape, element);
    return finish_handle(handle, status, out_tensor);
}

rp_status rp_content_alias(rp_content source, rp_tensor **out_tensor) {
    rp_client *client = source.device->client;
    rp_handle *handle = rp_handle_create(source.device, source.type.dtype, &source.type.shape);
    if (!handle) {
        return rp_out_of_memory();
    }
    return finish_handle(handle, client->api->alias(client, handle->tensor.id, source.id),
                         out_tensor);
}

rp_status rp_tensor_alias(rp_tensor *tensor, rp_tensor **out_tensor) {
    RP_REQUIRE(tensor);
    RP_REQUIRE(out_tensor);
    rp_content content;
    RP_TRY(rp_tensor_content(tensor, &content));
    return rp_content_alias(content, out_tensor);
}

/* Under the lock, so that of two writes at once, the one that leaves its content also leaves its
 * type. */
static rp_status overwrite(rp_tensor *tensor, const rp_array *array) {
    rp_device *device = tensor->device;
    const rp_tensor_type old = {tensor->dtype, tensor->shape};
    bool retyped = !rp_tensor_type_equal(&old, array->dtype, &array->shape);
    RP_TRY(retyped ? check_array(array) : RP_OK);
    rp_handle *handle = rp_handle_of(tensor);
    RP_TRY(handle->failure ? RP_OK : rp_handle_require_content(handle));
    rp_handle_recall_loans(handle);
    RP_TRY(device->client->api->upload(device->client, tensor->id, array));
    rp_handle_settle(handle, RP_OK);
    if (retyped) {
        pthread_mutex_lock(&device->types_lock);
        tensor->dtype = array->dtype;
        tensor->shape = rp_shape_of(array->shape.rank, array->shape.extents);
        atomic_fetch_add(&device->type_changes, 1);
        pthread_mutex_unlock(&device->types_lock);
    }
    return RP_OK;
}

rp_status rp_tensor_write(rp_tensor *tensor, const rp_array *array) {
    RP_REQUIRE(tensor);
    RP_REQUIRE(array);
    RP_TRY(rp_tensor_require_handle(tensor));
    RP_TRY(rp_tensor_submit(tensor));
    rp_streams_lock(tensor->device);
    rp_status status = overwrite(tensor, array);
    rp_streams_unlock(tensor->device);
    return status;
}

rp_status rp_tensor_read(rp_tensor *tensor, rp_array *out_array) {
    RP_REQUIRE(tensor);
    RP_REQUIRE(out_array);
    rp_content content;
    RP_TRY(rp_tensor_content(tensor, &content));
    rp_client *client = content.device->client;
    return client->api->read(client, content.id, out_array);
}

static rp_status require_one_element(const rp_array *array) {
    return rp_array_count(array) == 1
               ? RP_OK
               : rp_fail(RP_INVALID_ARGUMENT, "an item is one element, but the tensor is %s",
                         rp_shape_format(array->dtype, &array->shape).text);
}

rp_status rp_device_read_item(rp_device *device, rp_tensor_id id, const rp_tensor_type *type,
                              double *out_value) {
    rp_array array = {type->dtype, type->shape, NULL};
    RP_TRY(require_one_element(&array));
    RP_TRY(device->client->api->read(device->client, id, &array));
    /* Another thread may have written the tensor meanwhile. */
    rp_status status = require_one_element(&array);
    if (!status) {
        *out_value = rp_array_get(&array, 0);
    }
    rp_array_release(&array);
    return status;
}

rp_status rp_tensor_item(rp_tensor *tensor, double *out_value) {
    RP_REQUIRE(tensor);
    RP_REQUIRE(out_value);
    rp_content content;
    RP_TRY(rp_tensor_content(tensor, &content));
    return rp_device_read_item(content.device, content.id, &content.type, out_value);
}
