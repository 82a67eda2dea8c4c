#include "compiler/attention.h"

#include <string.h>

const rp_part_info *rp_part_describe(rp_part part) {
    static const rp_part_info parts[RP_PARTS] = {
        [RP_PART_QUERY] = {"query", RP_AXIS_ROW, RP_AXIS_REDUCED},
        [RP_PART_KEY] = {"key", RP_AXIS_COLUMN, RP_AXIS_REDUCED},
        [RP_PART_VALUE] = {"value", RP_AXIS_COLUMN, RP_AXIS_CARRIED},
        [RP_PART_BIAS] = {"bias", RP_AXIS_ROW, RP_AXIS_COLUMN},
        [RP_PART_OUTPUT] = {"output", RP_AXIS_ROW, RP_AXIS_CARRIED},
        [RP_PART_LOG_SUM] = {"log_sum", RP_AXIS_ROW, RP_AXIS_ROLES},
        [RP_PART_OUTPUT_GRADIENT] = {"output_gradient", RP_AXIS_ROW, RP_AXIS_CARRIED},
        [RP_PART_SCALE] = {"scale", RP_AXIS_ROLES, RP_AXIS_ROLES},
        [RP_PART_CAUSAL] = {"causal", RP_AXIS_ROLES, RP_AXIS_ROLES},
    };
    return &parts[part];
}

rp_attention_parts rp_find_parts(const rp_kernel *kernel) {
    rp_attention_parts parts;
    memset(parts.operands, 0xff, sizeof parts.operands);
    memset(parts.results, 0xff, sizeof parts.results);
    for (uint32_t i = 0; i < kernel->body.count; i++) {
        const rp_instruction *instruction = rp_kernel_at(kernel, i);
        if (instruction->kind == RP_DO_OPERAND) {
            parts.operands[instruction->immediate] = instruction->operands[0];
        } else if (instruction->kind == RP_DO_RESULT) {
            parts.results[instruction->immediate] = i;
        }
    }
    parts.is_gradient = parts.operands[RP_PART_OUTPUT_GRADIENT] != RP_NONE;
    parts.is_causal = rp_kernel_at(kernel, parts.operands[RP_PART_CAUSAL])->immediate;
    return parts;
}
