/* A message that a client has received. */
#ifndef RP_SERVER_REPLY_H
#define RP_SERVER_REPLY_H

#include "server/protocol.h"

/* `message` points into the two buffers. */
typedef struct rp_reply {
    rp_message message;
    rp_writer bytes;
    rp_writer lists;
} rp_reply;

void rp_reply_release(rp_reply *reply);

/* The head of a large array is set aside, so that its elements arrive at the start of a buffer that
 * can become the caller's. All zero is ready for a message. */
typedef struct rp_reply_assembly {
    size_t head_size;
    uint8_t head[128];
} rp_reply_assembly;

/* `bytes` has the beginning of a message. */
void rp_reply_begin(rp_reply_assembly *assembly, rp_writer *bytes);
/* Takes over `bytes`, which has the rest. The caller releases the reply, whatever happens. */
RP_MUST_USE rp_status rp_reply_finish(rp_reply_assembly *assembly, rp_writer *bytes,
                                      rp_reply *out_reply);

#endif
