#ifndef RP_CAPTURE_COMMUNICATOR_H
#define RP_CAPTURE_COMMUNICATOR_H

#include "capture/device.h"
#include "reprise/communicator.h"

struct rp_communicator {
    atomic_size_t references;
    rp_device *device;
    rp_communicator_id id;
    rp_seat seat;
    atomic_bool has_left;
};

rp_communicator *rp_communicator_retain(rp_communicator *communicator);

/* Ahead of its release. Accepts NULL. */
void rp_communicator_leave(rp_communicator *communicator);

/* Starts to connect. The first collective waits until all ranks have. */
RP_MUST_USE rp_status rp_communicator_join(rp_device *device, const rp_invitation *invitation,
                                           rp_seat seat, rp_communicator **out_communicator);

/* Waits until they have. After an error the communicator is released, and NULL. */
RP_MUST_USE rp_status rp_communicator_settle(rp_communicator **communicator);

/* `given` may be NULL. */
RP_MUST_USE rp_status rp_communicator_options_read(const rp_communicator_options *given,
                                                   rp_communicator_options *out_options);

#endif
