/* Moving a tensor from one session to another, of this server or of a peer. */
#ifndef RP_SERVER_TRANSFER_H
#define RP_SERVER_TRANSFER_H

#include "server/host.h"
#include "server/packet.h"

/* Sets the tensor's present content aside. */
RP_MUST_USE rp_status rp_transfer_offer(rp_tenant *tenant, rp_tensor_id id,
                                        rp_secret *out_capability);

/* Gives `id` what is on offer, here if `peer` is empty. After an error the id is as it was. */
RP_MUST_USE rp_status rp_transfer_take(rp_tenant *tenant, rp_tensor_id id, rp_bytes peer,
                                       rp_bytes capability);

/* The reply to a peer that has come for an offer. */
RP_MUST_USE rp_status rp_transfer_redeem(rp_host *host, rp_bytes capability, rp_packet **out_reply);

#endif
