#include "engine/kernel_name.h"

#include "graph/custom.h"

#include <stdio.h>
#include <string.h>

enum {
    MOST_OPS = 3
};

bool rp_op_is_work(rp_op op) {
    rp_op_class op_class = rp_op_describe(op)->op_class;
    return op == RP_OP_RANDOM || op == RP_OP_OVERWRITE ||
           (op != RP_OP_RESULT && op != RP_OP_COPY &&
            (op_class == RP_OP_CLASS_ELEMENTWISE || op_class == RP_OP_CLASS_OTHER));
}

/* 0 for an op that is not worth naming. Sums and products are in nearly every kernel. */
static int weight_of(rp_op op) {
    if (!rp_op_is_work(op)) {
        return 0;
    }
    if (rp_op_describe(op)->op_class != RP_OP_CLASS_ELEMENTWISE) {
        return 3;
    }
    return op == RP_OP_ADD || op == RP_OP_SUB || op == RP_OP_MUL || op == RP_OP_CAST ? 1 : 2;
}

rp_kernel_name rp_launch_name(const rp_ir *ir, const rp_plan *plan, const rp_launch *launch) {
    bool has_kernel = launch->kernel != RP_NONE;
    rp_kernel_name name;
    snprintf(name.text, sizeof name.text, "%s%u", has_kernel ? "k" : "lib",
             has_kernel ? launch->kernel : (uint32_t)(launch - plan->launches.items));
    bool named[RP_OP_END] = {false};
    int count = 0;
    for (int weight = 3; weight > 0; weight--) {
        for (uint32_t i = 0; i < launch->sources.count && count < MOST_OPS; i++) {
            rp_op op = rp_ir_node(ir, launch->sources.items[i])->op;
            const char *word = rp_op_describe(op)->name;
            if (!named[op] && weight_of(op) == weight) {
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
    snprintf(name.text, sizeof name.text, "custom_%s",
             rp_custom_id_of(rp_ir_node(ir, call->source)).text);
    return name;
}
