/* Exchanging host memory with other libraries through DLPack (docs/memory.md). */
#ifndef REPRISE_DLPACK_H
#define REPRISE_DLPACK_H

#include "reprise/device.h"

struct DLManagedTensor; /* of <dlpack/dlpack.h> */

typedef enum rp_dlpack_access {
    RP_DLPACK_READ_ONLY = 0, /* a replay copies the tensor before it updates it */
    RP_DLPACK_WRITABLE = 1,  /* a replay updates it in place while it is the only handle */
} rp_dlpack_access;

/* A tensor over `managed`, which must be in host memory, dense, row-major and aligned for its
 * elements. A remote device takes a copy if the access is read-only, and else gives RP_UNSUPPORTED.
 *
 * The call takes over `managed`, also if it fails. The deleter is called exactly once, by whichever
 * thread lets go of the memory last. */
RP_API RP_MUST_USE rp_status rp_tensor_from_dlpack(rp_device *device,
                                                   struct DLManagedTensor *managed,
                                                   rp_dlpack_access access, rp_tensor **out_tensor);

/* Waits for the tensor, and gives its present content in host memory; the receiver calls the
 * deleter once. From a local device this is one more handle on the same bytes, so no replay changes
 * them. From a remote device it is a copy. */
RP_API RP_MUST_USE rp_status rp_tensor_to_dlpack(rp_tensor *tensor,
                                                 struct DLManagedTensor **out_managed);

#endif
