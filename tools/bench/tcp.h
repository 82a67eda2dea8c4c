/* What a bare TCP connection to another process does on loopback: the yardstick for the server. */
#ifndef RP_TOOLS_BENCH_TCP_H
#define RP_TOOLS_BENCH_TCP_H

#include <reprise/status.h>

#include <sys/types.h>

typedef struct tcp_peer {
    pid_t process;
    int socket;
} tcp_peer;

/* For exchanges of up to `most` bytes each way. Stop the
 * peer whatever happens. */
RP_MUST_USE rp_status tcp_start(size_t most, tcp_peer *out_peer);
void tcp_stop(tcp_peer *peer);

/* Sends so many bytes of the buffer, and then receives so many, at least one, into it. */
RP_MUST_USE rp_status tcp_exchange(const tcp_peer *peer, void *buffer, size_t sent,
                                   size_t received);

#endif
