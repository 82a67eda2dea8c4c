/* Where a server's events go: to its totals, to the log and to the application. */
#ifndef RP_SERVER_TELEMETRY_H
#define RP_SERVER_TELEMETRY_H

#include "server/access.h"

#include <stdatomic.h>

typedef struct rp_telemetry {
    rp_server_observer observe;
    void *context;
    _Atomic uint64_t counts[RP_SERVER_EVENT_KINDS];
    _Atomic uint64_t bytes[RP_SERVER_EVENT_KINDS];
    _Atomic uint64_t durations_ns[RP_SERVER_EVENT_KINDS];
    _Atomic uint64_t runs;
} rp_telemetry;

/* From any thread. The guest fills in who it was. */
void rp_telemetry_report(rp_telemetry *telemetry, const rp_guest *guest, rp_server_event event);
/* A failure, or a refusal if the guest has no session. */
void rp_telemetry_report_error(rp_telemetry *telemetry, const rp_guest *guest, rp_status error);

/* In Prometheus' text format, as is the head of a metric. No label holds a peer's text. */
void rp_telemetry_print(const rp_telemetry *telemetry, rp_writer *text);
void rp_metric_print_head(rp_writer *text, const char *name, const char *type, const char *help);

#endif
