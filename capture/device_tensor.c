#include "base/dtype.h"
#include "base/status.h"
#include "capture/device.h"

#include <stdlib.h>

bool rp_tensor_type_equal(const rp_tensor_type *type, rp_dtype dtype, const rp_shape *shape) {
    bool equal = type->dtype == dtype && type->shape.rank == shape->rank;
    for (int axis = 0; equal && axis < type->shape.rank; axis++) {
        equal = type->shape.extents[axis] == shape->extents[axis];
    }
    return equal;
}

rp_tensor_type rp_tensor_get_type(const rp_tensor *tensor) {
    if (!tensor->device) {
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

rp_status rp_tensor_require_device(const rp_tensor *tensor) {
    return tensor->device ? RP_OK
                          : rp_fail(RP_INVALID_ARGUMENT,
                                    "the tensor is not on a device: a value of a capture has no "
                                    "content until its graph is replayed");
}

/* A handle with an id that the device does not know yet. NULL without memory. */
static rp_tensor *create_handle(rp_device *device, rp_dtype dtype, const rp_shape *shape) {
    rp_tensor *tensor = malloc(sizeof *tensor);
    if (tensor) {
        *tensor = (rp_tensor){.dtype = dtype,
                              .shape = rp_shape_of(shape->rank, shape->extents),
                              .device = device,
                              .id = rp_device_take_id(device),
                              .references = 1};
    }
    return tensor;
}

/* Hands the handle out if `status`, of the request that gave its id content, is good. */
static rp_status finish_handle(rp_tensor *tensor, rp_status status, rp_tensor **out_tensor) {
    if (status) {
        free(tensor);
        return status;
    }
    rp_device_retain(tensor->device);
    *out_tensor = tensor;
    return RP_OK;
}

rp_status rp_device_submit(rp_device *device) {
    (void)device;
    return RP_OK;
}

rp_status rp_tensor_content(rp_tensor *tensor, rp_content *out_content) {
    RP_TRY(rp_tensor_require_device(tensor));
    *out_content = (rp_content){tensor->device, tensor->id, rp_tensor_get_type(tensor)};
    return RP_OK;
}

rp_status rp_tensor_adopt(rp_content content, rp_tensor **out_tensor) {
    rp_client *client = content.device->client;
    rp_tensor *tensor = create_handle(content.device, content.type.dtype, &content.type.shape);
    if (!tensor) {
        rp_status_free(client->api->release(client, content.id));
        return rp_out_of_memory();
    }
    tensor->id = content.id;
    return finish_handle(tensor, RP_OK, out_tensor);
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
    rp_tensor *tensor = create_handle(device, array->dtype, &array->shape);
    if (!tensor) {
        return rp_out_of_memory();
    }
    return finish_handle(tensor, client->api->upload(client, tensor->id, array), out_tensor);
}

rp_status rp_tensor_fill(rp_device *device, const rp_tensor_type *type, uint64_t element,
                         rp_tensor **out_tensor) {
    rp_client *client = device->client;
    rp_tensor *tensor = create_handle(device, type->dtype, &type->shape);
    if (!tensor) {
        return rp_out_of_memory();
    }
    rp_status status = client->api->fill(client, tensor->id, type->dtype, &type->shape, element);
    return finish_handle(tensor, status, out_tensor);
}

rp_status rp_tensor_alias(rp_device *device, rp_tensor_id source, const rp_tensor_type *type,
                          rp_tensor **out_tensor) {
    rp_client *client = device->client;
    rp_tensor *tensor = create_handle(device, type->dtype, &type->shape);
    if (!tensor) {
        return rp_out_of_memory();
    }
    return finish_handle(tensor, client->api->alias(client, tensor->id, source), out_tensor);
}

rp_status rp_tensor_write(rp_tensor *tensor, const rp_array *array) {
    RP_REQUIRE(tensor);
    RP_REQUIRE(array);
    RP_TRY(rp_tensor_require_device(tensor));
    rp_device *device = tensor->device;
    /* Of two writes at once, the one that leaves its content must also leave its type. */
    pthread_mutex_lock(&device->types_lock);
    const rp_tensor_type old = {tensor->dtype, tensor->shape};
    bool retyped = !rp_tensor_type_equal(&old, array->dtype, &array->shape);
    rp_status status = retyped ? check_array(array) : RP_OK;
    status = status ? status : device->client->api->upload(device->client, tensor->id, array);
    if (!status && retyped) {
        tensor->dtype = array->dtype;
        tensor->shape = rp_shape_of(array->shape.rank, array->shape.extents);
        atomic_fetch_add(&device->type_changes, 1);
    }
    pthread_mutex_unlock(&device->types_lock);
    return status;
}

rp_status rp_tensor_read(rp_tensor *tensor, rp_array *out_array) {
    RP_REQUIRE(tensor);
    RP_REQUIRE(out_array);
    RP_TRY(rp_tensor_require_device(tensor));
    rp_client *client = tensor->device->client;
    return client->api->read(client, tensor->id, out_array);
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
    RP_TRY(rp_tensor_require_device(tensor));
    const rp_tensor_type type = rp_tensor_get_type(tensor);
    return rp_device_read_item(tensor->device, tensor->id, &type, out_value);
}

rp_tensor *rp_tensor_retain(rp_tensor *tensor) {
    atomic_fetch_add(&tensor->references, 1);
    return tensor;
}

void rp_tensor_release(rp_tensor *tensor) {
    if (tensor && tensor->device && atomic_fetch_sub(&tensor->references, 1) == 1) {
        /* A device that cannot be reached frees the tensor when the session ends. */
        rp_client *client = tensor->device->client;
        rp_status_free(client->api->release(client, tensor->id));
        rp_device_release(tensor->device);
        free(tensor);
    }
}
