#include "engine/kernel_name.h"

#include "graph/custom.h"
#include "graph/print.h"

#include <stdio.h>
#include <string.h>

enum {
    MOST_OPS = 3
};

int rp_op_weight(rp_op op) {
    switch (rp_op_describe(op)->op_class) {
    case RP_OP_CLASS_OTHER:
        return op == RP_OP_RESULT ? 0 : RP_GREATEST_OP_WEIGHT;
    case RP_OP_CLASS_ELEMENTWISE:
        /* Nearly every kernel has some of these. */
        return op == RP_OP_ADD || op == RP_OP_SUB || op == RP_OP_MUL || op == RP_OP_CAST ? 1 : 2;
    default:
        return op == RP_OP_RANDOM || op == RP_OP_OVERWRITE ? 2 : 0;
    }
}

rp_kernel_name rp_launch_name(const rp_ir *ir, const rp_plan *plan, const rp_launch *launch) {
    const char *kind =
        launch->kind == RP_KERNEL_CONTRACTION ? "matmul" : rp_kernel_kind_name(launch->kind);
    bool has_kernel = launch->kernel != RP_NONE;
    rp_kernel_name name;
    snprintf(name.text, sizeof name.text, "%s%u_%s", has_kernel ? "k" : "lib",
             has_kernel ? launch->kernel : (uint32_t)(launch - plan->launches.items), kind);
    bool named[RP_OP_END] = {false};
    int count = 0;
    for (int weight = RP_GREATEST_OP_WEIGHT; weight > 0; weight--) {
        for (uint32_t i = 0; i < launch->sources.count && count < MOST_OPS; i++) {
            rp_op op = rp_ir_node(ir, launch->sources.items[i])->op;
            const char *word = rp_op_describe(op)->name;
            if (!named[op] && rp_op_weight(op) == weight && strcmp(word, kind) != 0) {
                size_t length = strlen(name.text);
                snprintf(name.text + length, sizeof name.text - length, "_%s", word);
                named[op] = true;
                count++;
            }
        }
    }
    return name;
}

rp_kernel_name rp_call_name(const rp_ir *ir, const rp_call_step *call) {
    rp_kernel_name name;
    const rp_node *node = rp_ir_node(ir, call->source);
    if (call->kind == RP_CALL_CUSTOM) {
        snprintf(name.text, sizeof name.text, "custom_%s", rp_custom_id_of(node).text);
    } else {
        snprintf(name.text, sizeof name.text, "%s%u_%s",
                 call->kind == RP_CALL_START ? "start" : "wait", call->exchange,
                 rp_node_name(node));
    }
    return name;
}
