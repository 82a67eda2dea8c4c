#ifndef RP_CAPTURE_BUFFER_H
#define RP_CAPTURE_BUFFER_H

#include "reprise/buffer.h"

/* To its client, a buffer is a u8 tensor whose id never gets new content. */
struct rp_buffer {
    rp_device *device;
    rp_tensor_id id;
    uint64_t size;
};

#endif
