/* The two kinds of rp_tensor. */
#ifndef RP_CAPTURE_TENSOR_H
#define RP_CAPTURE_TENSOR_H

#include "reprise/device.h"

#include <stdatomic.h>

/* A tensor with neither a capture nor a device is failed. */
struct rp_tensor {
    rp_dtype dtype;
    rp_shape shape; /* as the user sees it */

    /* A value of a capture, in whose arena it lives. */
    struct rp_capture *capture;
    uint32_t value; /* RP_NONE once the capture has failed */

    /* A tensor on a device. */
    rp_device *device;
    rp_tensor_id id;
    atomic_size_t references;
};

#endif
