/* The audit's predictions, on a trial's bindings. */
#ifndef RP_TESTS_FUZZ_PREDICT_H
#define RP_TESTS_FUZZ_PREDICT_H

#include "engine/audit/bounds.h"
#include "tests/fuzz/case.h"

#include <math.h>

/* Fills all[value] from the predictions of its operands. */
void predict_node(const rp_ir *ir, const rp_sizes *sizes, const trial *t, rp_value value,
                  rp_prediction *all);

rp_prediction *predict_graph(const rp_ir *ir, const rp_sizes *sizes, const trial *t);
void predictions_release(rp_prediction *all, uint32_t count);

#endif
