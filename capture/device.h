/* What replays need of devices and their tensors. */
#ifndef RP_CAPTURE_DEVICE_H
#define RP_CAPTURE_DEVICE_H

#include "capture/gate.h"
#include "capture/tensor.h"

#include <pthread.h>
#include <sys/queue.h>

typedef enum rp_device_kind {
    RP_DEVICE_LOCAL,
    RP_DEVICE_REMOTE,
    RP_DEVICE_REGISTERED,
} rp_device_kind;

struct rp_device {
    atomic_size_t references;
    rp_client *client; /* the gate's */
    struct rp_streams *streams;
    _Atomic uint64_t last_id; /* of tensors and replays alike */

    /* A write from any thread may change a tensor's dtype and shape. The lock guards them, and the
     * count lets a replay see at a glance that none has changed. */
    pthread_mutex_t types_lock;
    _Atomic uint64_t type_changes;

    rp_gate gate;
    rp_device_kind kind;
    rp_device_options options;

    /* Under the lock of the list of open devices. */
    LIST_ENTRY(rp_device) link;
    bool named; /* opening its name gives this device */

    char name[];
};

rp_device *rp_device_retain(rp_device *device);

/* An id that has never been used. */
uint64_t rp_device_take_id(rp_device *device);

typedef struct rp_tensor_type {
    rp_dtype dtype;
    rp_shape shape;
} rp_tensor_type;

bool rp_tensor_type_equal(const rp_tensor_type *type, rp_dtype dtype, const rp_shape *shape);
rp_tensor_type rp_tensor_get_type(const rp_tensor *tensor);

RP_MUST_USE rp_status rp_tensor_require_handle(const rp_tensor *tensor);

/* Submits what the calling thread has queued for the device. Whatever talks to the client on a
 * user's behalf calls this first, so that work takes effect in the order in which it was asked for.
 */
RP_MUST_USE rp_status rp_device_submit(rp_device *device);

/* The same, but only if an assignment to the handle is among it. */
RP_MUST_USE rp_status rp_tensor_submit(rp_tensor *handle);

/* Where a tensor's content is, once all that it waits for has been submitted. */
typedef struct rp_content {
    rp_device *device;
    rp_tensor_id id;
    rp_tensor_type type;
} rp_content;

RP_MUST_USE rp_status rp_tensor_content(rp_tensor *tensor, rp_content *out_content);

/* Takes over an id that has content of that type. After an error the id has been released. */
RP_MUST_USE rp_status rp_tensor_adopt(rp_content content, rp_tensor **out_tensor);

rp_tensor *rp_tensor_retain(rp_tensor *tensor);

RP_MUST_USE rp_status rp_tensor_fill(rp_device *device, const rp_tensor_type *type,
                                     uint64_t element, rp_tensor **out_tensor);

RP_MUST_USE rp_status rp_content_alias(rp_content source, rp_tensor **out_tensor);

/* Reads the id, which has that type, if it has exactly one element. */
RP_MUST_USE rp_status rp_device_read_item(rp_device *device, rp_tensor_id id,
                                          const rp_tensor_type *type, double *out_value);

#endif
