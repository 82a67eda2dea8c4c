/* A small graph whose results show which rows it was given:
 *
 *     picked = [1, 10, 100, 1000][i]      total += scale * sum(picked)
 *
 * Its outputs are "picked", the new "total", the number of "rows", and random "noise". */
#ifndef RP_TESTS_TOOLS_TALLY_H
#define RP_TESTS_TOOLS_TALLY_H

#include "tests/support/devices.h"

/* Writes tally.rpg and its companions, with a total of 0, a scale of 1 and i = [0, 1]. The input
 * has `rows` rows, or for RP_VARIES the dim "batch", which the example then sets. */
rp_graph_id_text save_tally(rp_dim rows);

#define SAVE_NPY(path, dtype, shape, ...) save_npy(path, dtype, shape, NUMBERS(__VA_ARGS__))
void save_npy(const char *path, rp_dtype dtype, rp_shape shape, number_list numbers);

#endif
