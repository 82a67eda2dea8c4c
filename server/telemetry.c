#include "server/telemetry.h"

#include "base/log.h"

#include <inttypes.h>
#include <string.h>

#define LONGEST_QUOTE 600

static const struct {
    const char *name;
    rp_log_level level;
} kinds[RP_SERVER_EVENT_KINDS] = {
    [RP_SERVER_SESSION_OPENED] = {"session_opened", RP_LOG_INFO},
    [RP_SERVER_SESSION_DETACHED] = {"session_detached", RP_LOG_INFO},
    [RP_SERVER_SESSION_RESUMED] = {"session_resumed", RP_LOG_INFO},
    [RP_SERVER_SESSION_CLOSED] = {"session_closed", RP_LOG_INFO},
    [RP_SERVER_REFUSED] = {"refused", RP_LOG_INFO},
    [RP_SERVER_GRAPH_REGISTERED] = {"graph_registered", RP_LOG_DEBUG},
    [RP_SERVER_GRAPH_EXECUTED] = {"graph_executed", RP_LOG_DEBUG},
    [RP_SERVER_UPLOAD] = {"upload", RP_LOG_DEBUG},
    [RP_SERVER_READ] = {"read", RP_LOG_DEBUG},
    [RP_SERVER_SYNC] = {"sync", RP_LOG_DEBUG},
    [RP_SERVER_TRANSFER_OUT] = {"transfer_out", RP_LOG_DEBUG},
    [RP_SERVER_TRANSFER_IN] = {"transfer_in", RP_LOG_DEBUG},
    [RP_SERVER_FAILURE] = {"failure", RP_LOG_INFO},
};

const char *rp_server_event_name(rp_server_event_kind kind) {
    return (unsigned)kind < RP_SERVER_EVENT_KINDS ? kinds[kind].name : "unknown";
}

/* Only printable ASCII gets through as it is, so no text can end the value or the line. */
static void print_quoted(rp_writer *line, const char *key, const char *text) {
    if (!*text) {
        return;
    }
    rp_print(line, " %s=\"", key);
    size_t end = line->size + LONGEST_QUOTE;
    for (const uint8_t *next = (const uint8_t *)text; *next && line->size < end; next++) {
        bool plain = *next >= ' ' && *next <= '~';
        rp_print(line, !plain ? "\\x%02x" : strchr("\"\\", *next) ? "\\%c" : "%c", *next);
    }
    rp_write_u8(line, '"');
}

static void print_number(rp_writer *line, const char *key, uint64_t number) {
    if (number) {
        rp_print(line, " %s=%" PRIu64, key, number);
    }
}

static void log_event(const rp_server_event *event, const char *key) {
    rp_writer line = {0};
    rp_print(&line, "event=%s", kinds[event->kind].name);
    print_number(&line, "session", event->session);
    rp_print(&line, " device=%" PRIu32 " address=%s", event->device, event->address);
    print_quoted(&line, "name", event->name);
    if (event->kind == RP_SERVER_SESSION_OPENED || event->kind == RP_SERVER_REFUSED) {
        print_quoted(&line, "key", key);
    }
    if (memcmp(&event->graph, &(rp_graph_id){0}, sizeof event->graph) != 0) {
        rp_print(&line, " graph=%s", rp_graph_id_format(event->graph).text);
    }
    print_number(&line, "runs", event->runs);
    print_number(&line, "bytes", event->bytes);
    print_number(&line, "us", (uint64_t)event->duration_ns / 1000);
    print_number(&line, "code", event->code);
    print_quoted(&line, "message", event->message);
    if (!line.failed) {
        rp_log_line(kinds[event->kind].level, "%s", (const char *)line.data);
    }
    rp_writer_release(&line);
}

void rp_telemetry_report(rp_telemetry *telemetry, const rp_guest *guest, rp_server_event event) {
    event.session = guest->session;
    event.device = guest->device;
    event.address = guest->address.text;
    event.name = guest->name;
    event.message = event.message ? event.message : "";
    telemetry->counts[event.kind]++;
    telemetry->bytes[event.kind] += event.bytes;
    telemetry->durations_ns[event.kind] += (uint64_t)event.duration_ns;
    telemetry->runs += event.runs;
    if (rp_log_enabled(kinds[event.kind].level)) {
        log_event(&event, guest->key.text);
    }
    if (telemetry->observe) {
        telemetry->observe(telemetry->context, &event);
    }
}

void rp_telemetry_report_error(rp_telemetry *telemetry, const rp_guest *guest, rp_status error) {
    rp_telemetry_report(
        telemetry, guest,
        (rp_server_event){.kind = guest->session ? RP_SERVER_FAILURE : RP_SERVER_REFUSED,
                          .code = rp_status_code(error),
                          .message = rp_status_message(error)});
}

void rp_metric_print_head(rp_writer *text, const char *name, const char *type, const char *help) {
    rp_print(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

/* Nanoseconds become seconds without printf's %f, which follows the application's locale. */
static void print_by_kind(rp_writer *text, const char *name, const char *help,
                          const _Atomic uint64_t *totals, bool is_time) {
    rp_metric_print_head(text, name, "counter", help);
    for (int kind = 0; kind < RP_SERVER_EVENT_KINDS; kind++) {
        uint64_t total = totals[kind];
        rp_print(text, "%s{event=\"%s\"} ", name, kinds[kind].name);
        if (is_time) {
            rp_print(text, "%" PRIu64 ".%09" PRIu64 "\n", total / 1000000000, total % 1000000000);
        } else {
            rp_print(text, "%" PRIu64 "\n", total);
        }
    }
}

void rp_telemetry_print(const rp_telemetry *telemetry, rp_writer *text) {
    uint64_t closed = telemetry->counts[RP_SERVER_SESSION_CLOSED];
    rp_metric_print_head(text, "reprise_sessions", "gauge", "Sessions that are open.");
    rp_print(text, "reprise_sessions %" PRIu64 "\n",
             telemetry->counts[RP_SERVER_SESSION_OPENED] - closed);
    rp_metric_print_head(text, "reprise_runs_total", "counter", "Runs that have started.");
    rp_print(text, "reprise_runs_total %" PRIu64 "\n", (uint64_t)telemetry->runs);
    print_by_kind(text, "reprise_events_total", "Events.", telemetry->counts, false);
    print_by_kind(text, "reprise_event_bytes_total", "Bytes that events have moved.",
                  telemetry->bytes, false);
    print_by_kind(text, "reprise_event_seconds_total", "Time that events have taken.",
                  telemetry->durations_ns, true);
}
