/* What stands before every device's client, so that nothing else has to ask whether a call is safe.
 * It refuses the calls that a registered client's table lacks, and those from a custom op. */
#ifndef RP_CAPTURE_GATE_H
#define RP_CAPTURE_GATE_H

#include "reprise/client.h"

typedef struct rp_gate {
    rp_client client; /* closing it closes the session */
    rp_client *session;
    rp_client_api entries; /* the session's, at this release's size */
} rp_gate;

void rp_gate_initialize(rp_gate *gate, rp_client *session);

#endif
