/* Building graphs for tests, straight through graph/ir.h. Any mistake fails the test.
 *
 *     rp_ir *ir = ir_begin();
 *     rp_value x = ir_input(ir, "x", RP_F32, RP_SHAPE(ir_dim(ir, "n"), 4));
 *     ir_output(ir, "sum", ir_op(ir, RP_OP_REDUCE, LIST(x), LIST(RP_OP_ADD, 1)));
 *     rp_graph *graph = ir_end(ir);
 */
#ifndef RP_TESTS_SUPPORT_BUILDER_H
#define RP_TESTS_SUPPORT_BUILDER_H

#include "graph/graph.h"

#include <stdlib.h>

/* Runs the statements under the arena's guard. rp_arena_guard would need a function and a struct
 * of arguments for each use. */
#define GUARDED(arena, ...)                                                                        \
    do {                                                                                           \
        jmp_buf here;                                                                              \
        (arena)->guard = &here;                                                                    \
        if (_setjmp(here) != 0) {                                                                  \
            abort();                                                                               \
        }                                                                                          \
        __VA_ARGS__;                                                                               \
        (arena)->guard = NULL;                                                                     \
    } while (0)

/* Operands or attributes; LIST() is none. */
typedef struct integer_list {
    uint32_t count;
    const int64_t *items;
} integer_list;
#define LIST(...)                                                                                  \
    ((integer_list){sizeof((const int64_t[]){0, __VA_ARGS__}) / sizeof(int64_t) - 1,               \
                    (const int64_t[]){0, __VA_ARGS__} + 1})

/* An empty graph in an arena of its own, which ir_end or ir_discard frees. */
rp_ir *ir_begin(void);
rp_graph *ir_end(rp_ir *ir);
void ir_discard(rp_ir *ir);

rp_extent ir_dim(rp_ir *ir, const char *name);
rp_extent ir_range(rp_ir *ir, const char *name);
rp_extent ir_extent(rp_ir *ir, rp_expression_kind kind, rp_extent left, rp_extent right);

rp_value ir_input(rp_ir *ir, const char *name, rp_dtype dtype, rp_shape shape);
rp_value ir_state(rp_ir *ir, const char *name, rp_dtype dtype, rp_shape shape);
rp_value ir_scalar(rp_ir *ir, const char *name, rp_dtype dtype);
rp_value ir_constant(rp_ir *ir, rp_dtype dtype, double value);

rp_value ir_op(rp_ir *ir, rp_op op, integer_list operands, integer_list attributes);
RP_MUST_USE rp_status ir_try_op(rp_ir *ir, rp_op op, integer_list operands, integer_list attributes,
                                rp_value *out_value);
/* The first label also goes to the values that get none. Its strings must last until ir_end. */
void ir_label(rp_ir *ir, rp_value value, rp_label label);
/* Broadcasts `value` to the shape of `model`, adding leading axes as needed. */
rp_value ir_broadcast_like(rp_ir *ir, rp_value value, rp_value model);

void ir_output(rp_ir *ir, const char *name, rp_value value);
/* `state` is what ir_state gave. */
void ir_update(rp_ir *ir, rp_value state, rp_value value);

#endif
