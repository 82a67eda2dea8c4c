/* Telling what a bundle holds. */
#ifndef RP_TOOLS_CLI_BUNDLES_H
#define RP_TOOLS_CLI_BUNDLES_H

#include <reprise/bundle.h>

#include <jansson.h>

/* The index of the first plan of the next graph, or the count of plans. */
size_t bundle_next_graph(const rp_bundle *bundle, size_t plan);

/* The keys `targets`, `plan_abi`, `kernels` and `graphs`, each graph with its `plans`. */
RP_MUST_USE rp_status describe_bundle(const rp_bundle *bundle, json_t **out_description);
RP_MUST_USE rp_status print_bundle(const char *path, const rp_bundle *bundle);

#endif
