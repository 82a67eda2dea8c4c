/* The measurements take turns, in short rounds, so that what disturbs one disturbs its yardstick.
 */
#include "bench/measure.h"
#include "bench/study.h"
#include "bench/tcp.h"
#include "bench/workloads.h"
#include "common/report.h"
#include "common/timing.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ROUNDS = 5,
    TENSOR_BYTES = 16 << 20,
};

typedef struct rig {
    pid_t server;
    tcp_peer tcp;
    rp_array array;
    rp_device *local;
    rp_device *remote;
    rp_replay *tiny;
    rp_replay *local_mlp;
    rp_replay *remote_mlp;
    rp_tensor *tensor;
} rig;

static _Noreturn void become_server(const char *program, const char *device, int output) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(output, STDOUT_FILENO);
    execl(program, program, "serve", "--listen", "127.0.0.1:0", "--device", device, NULL);
    _exit(EXIT_FAILURE);
}

static rp_status start_server(rig *r, const study_setup *setup) {
    char own[PATH_MAX] = "";
    char program[PATH_MAX + sizeof "/reprise"];
    const char *slash =
        readlink("/proc/self/exe", own, sizeof own - 1) > 0 ? strrchr(own, '/') : own;
    snprintf(program, sizeof program, "%.*s/reprise", (int)(slash - own), own);
    char text[96];
    if (setup->options->threads) {
        snprintf(text, sizeof text, "%d", setup->options->threads);
        setenv("REPRISE_THREADS", text, 1);
    }
    setenv("REPRISE_CACHE", "off", 1);
    int ends[2];
    r->server = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (r->server < 0) {
        return rp_fail(RP_IO_ERROR, "cannot start %s: %s", program, strerror(errno));
    }
    if (r->server == 0) {
        become_server(program, setup->device_name, ends[1]);
    }
    close(ends[1]);
    memset(text, 0, sizeof text);
    char url[64];
    bool started =
        read(ends[0], text, sizeof text - 1) > 0 && sscanf(text, "listening on %63s", url) == 1;
    close(ends[0]);
    const rp_device_options unpinned = {.size = sizeof unpinned, .server_fingerprint = ""};
    return started ? rp_device_open(url, &unpinned, &r->remote)
                   : rp_fail(RP_UNAVAILABLE, "%s serve has not started", program);
}

static rp_status prepare(const char *name, rp_device *device, rp_replay **out_replay) {
    const workload *chosen = find_workload(name);
    rp_graph *graph = NULL;
    RP_TRY(workload_capture(chosen, &graph));
    rp_status status = rp_replay_create(device, graph, out_replay);
    status = status ? status : workload_bind_random(chosen, graph, *out_replay);
    rp_graph_release(graph);
    RP_TRY(status);
    RP_TRY(rp_replay_run(*out_replay));
    return rp_device_sync(device);
}

static rp_status set_up(rig *r, const study_setup *setup) {
    RP_TRY(tcp_start(TENSOR_BYTES, &r->tcp));
    RP_TRY(start_server(r, setup));
    RP_TRY(prepare("tiny", r->remote, &r->tiny));
    RP_TRY(prepare("mlp", r->remote, &r->remote_mlp));
    RP_TRY(prepare("mlp", r->local, &r->local_mlp));
    RP_TRY(rp_array_create(RP_U8, RP_SHAPE(TENSOR_BYTES), &r->array));
    memset(r->array.data, 1, TENSOR_BYTES);
    return rp_tensor_upload(r->remote, &r->array, &r->tensor);
}

static void tear_down(rig *r) {
    rp_tensor_release(r->tensor);
    rp_replay_release(r->tiny);
    rp_replay_release(r->remote_mlp);
    rp_replay_release(r->local_mlp);
    rp_device_release(r->remote);
    rp_array_release(&r->array);
    if (r->server > 0) {
        kill(r->server, SIGKILL);
        waitpid(r->server, NULL, 0);
    }
    tcp_stop(&r->tcp);
}

static rp_status tcp_round_trip(void *context) {
    rig *r = context;
    return tcp_exchange(&r->tcp, r->array.data, 0, 1);
}

static rp_status tcp_upload(void *context) {
    rig *r = context;
    return tcp_exchange(&r->tcp, r->array.data, TENSOR_BYTES, 1);
}

static rp_status tcp_read(void *context) {
    rig *r = context;
    return tcp_exchange(&r->tcp, r->array.data, 0, TENSOR_BYTES);
}

static rp_status pipelined_tiny(void *context) {
    return rp_replay_run(((rig *)context)->tiny);
}

static rp_status waited_tiny(void *context) {
    RP_TRY(pipelined_tiny(context));
    return rp_device_sync(((rig *)context)->remote);
}

static rp_status local_mlp(void *context) {
    return rp_replay_run(((rig *)context)->local_mlp);
}

static rp_status remote_mlp(void *context) {
    return rp_replay_run(((rig *)context)->remote_mlp);
}

static rp_status waited_upload(void *context) {
    rig *r = context;
    RP_TRY(rp_tensor_write(r->tensor, &r->array));
    return rp_device_sync(r->remote);
}

static rp_status waited_read(void *context) {
    rp_array array;
    RP_TRY(rp_tensor_read(((rig *)context)->tensor, &array));
    rp_array_release(&array);
    return RP_OK;
}

typedef enum quantity {
    TCP_ROUND_TRIP,
    WAITED_TINY,
    PIPELINED_TINY,
    LOCAL_MLP,
    REMOTE_MLP,
    TCP_UPLOAD,
    UPLOAD,
    TCP_READ,
    READ,
    QUANTITIES
} quantity;

static const struct {
    const char *key;
    rp_status (*call)(void *context);
    bool is_pipelined; /* on the server, which a group of calls must wait for */
} quantities[QUANTITIES] = {
    [TCP_ROUND_TRIP] = {"tcp_round_trip_ms", tcp_round_trip, false},
    [WAITED_TINY] = {"waited_tiny_ms", waited_tiny, false},
    [PIPELINED_TINY] = {"pipelined_tiny_ms", pipelined_tiny, true},
    [LOCAL_MLP] = {"local_mlp_ms", local_mlp, false},
    [REMOTE_MLP] = {"remote_mlp_ms", remote_mlp, true},
    [TCP_UPLOAD] = {"tcp_upload_ms", tcp_upload, false},
    [UPLOAD] = {"upload_ms", waited_upload, false},
    [TCP_READ] = {"tcp_read_ms", tcp_read, false},
    [READ] = {"read_ms", waited_read, false},
};

static rp_status measure(rig *r, double duration_ms, double *out_ms) {
    static samples times[QUANTITIES];
    for (int round = 0; round < ROUNDS; round++) {
        for (quantity q = 0; q < QUANTITIES; q++) {
            double ms = 0;
            RP_TRY(measure_calls(quantities[q].is_pipelined ? r->remote : r->local,
                                 quantities[q].call, r, duration_ms / ROUNDS, &ms));
            samples_add(&times[q], ms);
        }
    }
    for (quantity q = 0; q < QUANTITIES; q++) {
        out_ms[q] = samples_median(&times[q]);
    }
    return RP_OK;
}

static rp_status print_as_json(const double *ms) {
    json_t *result = json_pack("{s:s, s:i}", "workload", "server", "tensor_bytes", TENSOR_BYTES);
    for (quantity q = 0; q < QUANTITIES; q++) {
        if (json_object_set_new(result, quantities[q].key, json_real(ms[q])) != 0) {
            json_decref(result);
            return out_of_memory();
        }
    }
    return print_json(result);
}

static void print_rate(const char *name, double ms, double tcp_ms) {
    printf("%-17s %.2f GB/s, %.0f%% of TCP's %.2f\n", name, TENSOR_BYTES / ms / 1e6,
           100 * tcp_ms / ms, TENSOR_BYTES / tcp_ms / 1e6);
}

static void print_as_text(const double *ms) {
    printf("tiny, waited for  %.1f us, %.2f times a TCP round trip of %.1f\n",
           1e3 * ms[WAITED_TINY], ms[WAITED_TINY] / ms[TCP_ROUND_TRIP], 1e3 * ms[TCP_ROUND_TRIP]);
    printf("tiny, pipelined   %.0f replays a second\n", 1e3 / ms[PIPELINED_TINY]);
    printf("mlp, pipelined    %.3f ms, %.2f times the local %.3f\n", ms[REMOTE_MLP],
           ms[REMOTE_MLP] / ms[LOCAL_MLP], ms[LOCAL_MLP]);
    print_rate("upload of 16 MiB", ms[UPLOAD], ms[TCP_UPLOAD]);
    print_rate("read of 16 MiB", ms[READ], ms[TCP_READ]);
}

rp_status bench_server(const study_setup *setup) {
    rig r = {.local = setup->device};
    double ms[QUANTITIES] = {0};
    rp_status status = set_up(&r, setup);
    status = status ? status : measure(&r, setup->duration_ms, ms);
    tear_down(&r);
    RP_TRY(status);
    if (setup->json) {
        return print_as_json(ms);
    }
    print_as_text(ms);
    return RP_OK;
}
