/* The tensor ops. Names and results follow PyTorch; docs/ops.md has the rules for edge cases.
 *
 * An op records into the capture of its operands and never returns NULL (see capture.h). Axes may
 * be negative, counting from the last. Operands broadcast as in NumPy, except that a dim never
 * does, even when it is bound to 1. Dtypes do not mix without rp_cast. An op that would change
 * nothing may return its operand. */
#ifndef REPRISE_OPS_H
#define REPRISE_OPS_H

#include "reprise/ops/create.h"
#include "reprise/ops/elementwise.h"
#include "reprise/ops/index.h"
#include "reprise/ops/reduce.h"
#include "reprise/ops/shape.h"

#endif
