/* The workloads. jax_peer.py and torch_peer.py define the same ones, with the same names for their
 * weights and inputs. */
#ifndef RP_TOOLS_BENCH_WORKLOADS_H
#define RP_TOOLS_BENCH_WORKLOADS_H

#include <reprise/capture.h>
#include <reprise/replay.h>

struct recording;

/* Its graph has one output, "result": the loss if it trains. */
typedef struct workload {
    const char *name;
    rp_tensor *(*record)(struct recording *into);
    double learning_rate; /* for the scalar "lr"; 0 if it does not train */
    uint32_t classes;     /* integer inputs lie below this */
} workload;

/* NULL if there is none of that name. */
const workload *find_workload(const char *name);

RP_MUST_USE rp_status workload_capture(const workload *chosen, rp_graph **out_graph);
RP_MUST_USE rp_status workload_bind_random(const workload *chosen, const rp_graph *graph,
                                           rp_replay *replay);

#endif
