#include "bench/idle.h"

#define IGNORED __attribute__((unused))
#define DROP(entry, ...)                                                                           \
    static rp_status drop_##entry(IGNORED rp_client *client, ##__VA_ARGS__) {                      \
        return RP_OK;                                                                              \
    }

DROP(upload, IGNORED rp_tensor_id id, IGNORED const rp_array *array)
DROP(fill, IGNORED rp_tensor_id id, IGNORED rp_dtype dtype, IGNORED const rp_shape *shape,
     IGNORED uint64_t element)
DROP(alias, IGNORED rp_tensor_id id, IGNORED rp_tensor_id source)
DROP(release, IGNORED uint64_t id)
DROP(register_graph, IGNORED rp_graph *graph)
DROP(release_graph, IGNORED rp_graph_id id)
DROP(execute, IGNORED const rp_execution *execution)
DROP(register_and_execute, IGNORED rp_graph *graph, IGNORED const rp_execution *execution)
DROP(sync)

rp_status open_idle_device(rp_device **out_device) {
    static const rp_client_api api = {
        .size = sizeof api,
        .upload = drop_upload,
        .fill = drop_fill,
        .alias = drop_alias,
        .release = drop_release,
        .register_graph = drop_register_graph,
        .release_graph = drop_release_graph,
        .execute = drop_execute,
        .register_and_execute = drop_register_and_execute,
        .release_replay = drop_release,
        .sync = drop_sync,
    };
    static rp_client client = {&api};
    rp_status status = rp_device_register("idle", &client);
    if (!status) {
        status = rp_device_open("idle", NULL, out_device);
        rp_status_free(rp_device_unregister("idle"));
    }
    return status;
}
