#include "engine/backend.h"

#include "reprise/explain.h"

rp_status rp_cpu_open(const rp_device_options *options, rp_cache *cache, rp_backend **out_backend) {
    (void)options, (void)cache, (void)out_backend;
    return rp_fail(RP_UNSUPPORTED, "this build has no CPU back end");
}

rp_status rp_graph_explain(const rp_graph *graph, const char *target, const int64_t *dims,
                           unsigned parts, char **out_text) {
    (void)graph, (void)target, (void)dims, (void)parts, (void)out_text;
    return rp_fail(RP_UNSUPPORTED, "this build has no compiler");
}
