#ifndef RP_ENGINE_BUNDLE_H
#define RP_ENGINE_BUNDLE_H

#include "cache/bundle_file.h"
#include "engine/listing.h"
#include "reprise/bundle.h"

struct rp_bundle {
    rp_cache_entries entries;
    const rp_listing **listings; /* by graph, dims and target */
    size_t listing_count;
    char path[];
};

bool rp_bundle_has_graph(const rp_bundle *bundle, rp_graph_id id);

/* Fails, with the command that helps, if the bundle has code of another plan ABI. */
RP_MUST_USE rp_status rp_bundle_check_abi(const rp_bundle *bundle);

/* Prints a space and the word, quoted if a shell needs that. */
void rp_print_shell_word(rp_writer *text, const char *word);

#endif
