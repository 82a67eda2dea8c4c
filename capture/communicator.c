/* One rank's end of a communicator. */
#include "capture/communicator.h"

#include "engine/collective/fabric.h"
#include "engine/options.h"

#include <stdlib.h>

/* Takes over the id. After an error the rank has left. */
static rp_status adopt(rp_device *device, rp_communicator_id id, rp_seat seat,
                       rp_communicator **out_communicator) {
    rp_communicator *communicator = malloc(sizeof *communicator);
    if (!communicator) {
        rp_status_free(device->client->api->leave(device->client, id));
        return rp_out_of_memory();
    }
    *communicator = (rp_communicator){1, rp_device_retain(device), id, seat, false};
    *out_communicator = communicator;
    return RP_OK;
}

rp_status rp_communicator_join(rp_device *device, const rp_invitation *invitation, rp_seat seat,
                               rp_communicator **out_communicator) {
    rp_communicator_id id = rp_device_take_id(device);
    RP_TRY(rp_status_prefix(device->client->api->join(device->client, id, invitation, seat), "%s",
                            device->name));
    return adopt(device, id, seat, out_communicator);
}

rp_status rp_communicator_settle(rp_communicator **communicator) {
    const rp_payload none = {0};
    rp_status status =
        rp_exchange(*communicator, (rp_collective){.kind = RP_BARRIER}, none, none, NULL);
    if (status) {
        rp_communicator_release(*communicator);
        *communicator = NULL;
    }
    return status;
}

rp_communicator *rp_communicator_retain(rp_communicator *communicator) {
    communicator->references++;
    return communicator;
}

/* A device that cannot be reached leaves when the session ends. */
void rp_communicator_leave(rp_communicator *communicator) {
    if (communicator && !atomic_exchange(&communicator->has_left, true)) {
        rp_client *client = communicator->device->client;
        rp_status_free(client->api->leave(client, communicator->id));
    }
}

void rp_communicator_release(rp_communicator *communicator) {
    if (communicator && --communicator->references == 0) {
        rp_communicator_leave(communicator);
        rp_device_release(communicator->device);
        free(communicator);
    }
}

int rp_communicator_rank(const rp_communicator *communicator) {
    return communicator ? communicator->seat.rank : 0;
}

int rp_communicator_size(const rp_communicator *communicator) {
    return communicator ? communicator->seat.size : 0;
}

rp_device *rp_communicator_device(const rp_communicator *communicator) {
    return communicator ? communicator->device : NULL;
}

rp_status rp_communicator_options_read(const rp_communicator_options *given,
                                       rp_communicator_options *out_options) {
    *out_options = (rp_communicator_options){0};
    return given ? rp_sized_struct_read("rp_communicator_options", given, out_options,
                                        sizeof *out_options)
                 : RP_OK;
}

rp_status rp_communicator_split(rp_communicator *parent, int colour, int key,
                                rp_communicator **out_communicator) {
    RP_REQUIRE(parent);
    RP_REQUIRE(out_communicator);
    rp_device *device = parent->device;
    rp_communicator_id id = rp_device_take_id(device);
    rp_seat seat;
    *out_communicator = NULL;
    RP_TRY(device->client->api->split(device->client, id, parent->id, colour, key, &seat));
    if (colour == RP_NO_COLOUR) {
        return RP_OK;
    }
    RP_TRY(adopt(device, id, seat, out_communicator));
    return rp_communicator_settle(out_communicator);
}

rp_status rp_communicator_call(rp_communicator *communicator, int rank, uint32_t number,
                               const void *data, size_t size, rp_array *out_reply) {
    RP_REQUIRE(communicator);
    rp_client *client = communicator->device->client;
    return client->api->call_rank(client, communicator->id, rank, number, data, size, out_reply);
}

/* The world */

rp_status rp_world_rank(int *out_rank, int *out_size) {
    RP_REQUIRE(out_rank);
    RP_REQUIRE(out_size);
    *out_rank = 0;
    *out_size = 1;
    return rp_mpi_has_launched_us() ? rp_mpi_world(out_rank, out_size) : RP_OK;
}

/* A rank that could not invite hands round an invitation to no transport. */
static rp_status hand_round(rp_seat seat, rp_invitation *invitation) {
    const rp_device_options own = {.size = sizeof own, .cache = "off", .separate = true};
    rp_device *messenger = NULL;
    rp_communicator *world = NULL;
    rp_payload payload = rp_on_host(RP_U8, sizeof *invitation, invitation);
    RP_TRY(rp_device_open("reference", &own, &messenger));
    rp_status status = rp_communicator_join(
        messenger, &(rp_invitation){.transport = RP_TRANSPORT_MPI}, seat, &world);
    status =
        status ? status
               : rp_exchange(world, (rp_collective){.kind = RP_BROADCAST}, payload, payload, NULL);
    rp_communicator_release(world);
    rp_device_release(messenger);
    return status;
}

rp_status rp_communicator_join_world(rp_device *device, const rp_communicator_options *options,
                                     rp_communicator **out_communicator) {
    RP_REQUIRE(device);
    RP_REQUIRE(out_communicator);
    rp_communicator_options whole;
    RP_TRY(rp_communicator_options_read(options, &whole));
    rp_seat seat = {.timeout_ms = whole.timeout_ms};
    RP_TRY(rp_world_rank(&seat.rank, &seat.size));
    rp_invitation invitation = {0};
    rp_status status =
        seat.rank > 0 ? RP_OK
                      : device->client->api->invite(device->client, whole.transport, &invitation);
    invitation.transport = status ? RP_TRANSPORT_ANY : invitation.transport;
    rp_status handed = seat.size > 1 ? hand_round(seat, &invitation) : RP_OK;
    RP_TRY(rp_status_first(rp_status_prefix(status, "%s", device->name), handed));
    if (invitation.transport == RP_TRANSPORT_ANY) {
        return rp_fail(RP_UNSUPPORTED, "rank 0 cannot make such a communicator on its device");
    }
    RP_TRY(rp_communicator_join(device, &invitation, seat, out_communicator));
    return rp_communicator_settle(out_communicator);
}
