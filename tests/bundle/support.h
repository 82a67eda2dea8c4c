/* A small graph with one dim, and bundles of it. */
#ifndef RP_TESTS_BUNDLE_SUPPORT_H
#define RP_TESTS_BUNDLE_SUPPORT_H

#include "engine/bundle.h"
#include "reprise/reprise.h"
#include "tests/support/devices.h"
#include "tests/support/files.h"

/* For a suite's `.init`: enters the scratch folder, and sends the log to the file "log". */
void prepare_folder(void);

/* Since the last call, the log has one line, which holds `text`; for NULL, it has none. */
void check_logged(const char *text);

/* The output "sum" of the input "x", an f32[n]. */
rp_graph *summing_graph(void);

/* Compiles that graph for each `n`, which may be RP_VARIES. */
#define COMPILE_SUMS(path, target, ...) compile_sums(path, target, NUMBERS(__VA_ARGS__))
void compile_sums(const char *path, const char *target, number_list lengths);

/* A "cpu" of its own. `bundle` may be NULL. */
rp_device *open_cpu(const char *bundle, const char *cache, bool no_jit);

/* Sums `n` ones in a new replay, and checks the result if there is one. */
RP_MUST_USE rp_status sum_ones(rp_device *device, int64_t n);

/* Rewrites a bundle, with the right checksums, after `change` has seen each entry. */
void forge(const char *path, void (*change)(rp_cache_entry *entry, uint8_t *content));

#endif
