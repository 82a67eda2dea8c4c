#include "graph/verify.h"

#include "graph/print.h"
#include "graph/rules.h"

/* What the rules take for granted. */
static rp_status check_form(const rp_ir *ir, const rp_node *node) {
    const rp_op_info *info = rp_op_describe(node->op);
    if (!info) {
        return rp_fail(RP_UNSUPPORTED, "there is no op %d", (int)node->op);
    }
    if (node->operand_count != info->arity && info->arity != RP_ANY_ARITY) {
        return rp_fail(RP_INVALID_ARGUMENT, "%s takes %u operands, not %u", info->name, info->arity,
                       node->operand_count);
    }
    for (uint32_t i = 0; i < node->operand_count; i++) {
        if (node->operands[i] >= ir->nodes.count) {
            return rp_fail(RP_INVALID_ARGUMENT, "operand %u of %s is not defined", i, info->name);
        }
    }
    if (!rp_op_takes_attributes(node->op, node->attribute_count)) {
        return rp_fail(RP_INVALID_ARGUMENT, "%s does not take %u attributes", info->name,
                       node->attribute_count);
    }
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        if (rp_op_attribute_is_extent(node->op, i) &&
            !rp_extent_is_valid(ir->extents, node->attributes[i])) {
            return rp_fail(RP_INVALID_ARGUMENT, "an extent of %s overflows or divides by zero",
                           info->name);
        }
    }
    return RP_OK;
}

static rp_phrase value_phrase(const rp_ir *ir, rp_value value) {
    return rp_type_phrase(ir, rp_ir_type(ir, value));
}

static rp_status refuse(const rp_ir *ir, const rp_node *node, const rp_problem *problem) {
    const char *name = rp_node_name(node);
    rp_writer text = {0};
    if (node->op == RP_OP_MATMUL) {
        rp_print(&text, "cannot multiply %s by %s", value_phrase(ir, node->operands[0]).text,
                 value_phrase(ir, node->operands[1]).text);
    } else {
        rp_print(&text, node->operand_count ? "cannot apply %s to " : "cannot make this %s", name);
        for (uint32_t i = 0; i < node->operand_count; i++) {
            const char *joint = i == 0 ? "" : i + 1 < node->operand_count ? ", " : " and ";
            rp_print(&text, "%s%s", joint, value_phrase(ir, node->operands[i]).text);
        }
    }
    rp_status status = text.failed ? rp_out_of_memory()
                                   : rp_fail(problem->code, "%s: %s", text.data, problem->text);
    rp_writer_release(&text);
    return status;
}

rp_status rp_verify_node(rp_ir *ir, rp_node *node) {
    RP_TRY(check_form(ir, node));
    rp_problem problem;
    return rp_rules_infer(ir, node, &problem) ? RP_OK : refuse(ir, node, &problem);
}

rp_status rp_verify_update(rp_ir *ir, rp_value state, rp_value value) {
    rp_problem problem;
    if (rp_rules_match(ir, state, value, &problem)) {
        return RP_OK;
    }
    return rp_fail(problem.code, "cannot update %s with %s: %s", value_phrase(ir, state).text,
                   value_phrase(ir, value).text, problem.text);
}
