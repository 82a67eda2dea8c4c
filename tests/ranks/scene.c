#include "tests/ranks/scene.h"

#include "base/dtype.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void fail_at(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    flockfile(stderr);
    fprintf(stderr, "%s:%d: ", file, line);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(1);
}

void expect_ok(rp_status status, const char *file, int line) {
    if (status) {
        fail_at(file, line, "%s", rp_status_message(status));
    }
}

void expect_error(rp_status status, rp_code code, const char *const *pieces, const char *file,
                  int line) {
    const char *message = rp_status_message(status);
    if (rp_status_code(status) != code) {
        fail_at(file, line, "code %d, not %d: %s", rp_status_code(status), code, message);
    }
    for (; *pieces; pieces++) {
        if (!strstr(message, *pieces)) {
            fail_at(file, line, "\"%s\" is not in \"%s\"", *pieces, message);
        }
    }
    rp_status_free(status);
}

rp_replay *replay_on(const player *p, rp_capture *capture) {
    rp_graph *graph = NULL;
    rp_replay *replay = NULL;
    EXPECT_OK(rp_capture_end(capture, &graph));
    EXPECT_OK(rp_replay_create(p->device, graph, &replay));
    if (rp_graph_slot_count(graph, RP_SLOT_COMMUNICATOR) > 0) {
        EXPECT_OK(rp_replay_bind_communicator(replay, "ranks", p->ranks));
    }
    rp_graph_release(graph);
    return replay;
}

rp_status run_step(const player *p, rp_replay *replay) {
    RP_TRY(rp_replay_run(replay));
    return rp_device_sync(p->device);
}

double item_of(rp_replay *replay, const char *name) {
    double value = 0;
    EXPECT_OK(rp_replay_item(replay, name, &value));
    return value;
}

rp_array new_array(rp_dtype dtype, rp_shape shape) {
    rp_array array;
    EXPECT_OK(rp_array_create(dtype, shape, &array));
    return array;
}

rp_payload payload_of(const rp_array *array) {
    return rp_on_host(array->dtype, (uint64_t)rp_array_count(array), array->data);
}

rp_status barrier(const player *p) {
    const rp_payload none = {0};
    return rp_exchange(p->ranks, (rp_collective){.kind = RP_BARRIER}, none, none, NULL);
}

void expect_same_on_all(const player *p, const rp_array *array) {
    rp_array first = new_array(array->dtype, array->shape);
    EXPECT_OK(rp_exchange(p->ranks, (rp_collective){.kind = RP_BROADCAST}, payload_of(array),
                          payload_of(&first), NULL));
    size_t size = rp_array_bytes(array);
    EXPECT(memcmp(first.data, array->data, size) == 0, "rank %d differs from rank 0", p->rank);
    rp_array_release(&first);
}
