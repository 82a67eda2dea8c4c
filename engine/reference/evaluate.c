/* Sets up a node's call and hands it to its op. Slots, sources and elementwise ops are here. */
#include "engine/reference/ops.h"

#include <assert.h>

rp_number *rp_load_numbers(const rp_call *call, const rp_array *array) {
    int64_t count = rp_array_count(array);
    rp_number *numbers = RP_NEW(call->scratch, rp_number, (size_t)count);
    for (int64_t i = 0; i < count; i++) {
        numbers[i] = rp_number_load(array, i);
    }
    return numbers;
}

void rp_store_numbers(rp_array *array, const rp_number *numbers) {
    for (int64_t i = 0, count = rp_array_count(array); i < count; i++) {
        rp_number_store(array, i, numbers[i]);
    }
}

void rp_reference_philox(uint64_t key, uint32_t counter[4]) {
    uint32_t key_low = (uint32_t)key;
    uint32_t key_high = (uint32_t)(key >> 32);
    for (int round = 0; round < 10; round++) {
        uint64_t first = UINT64_C(0xD2511F53) * counter[0];
        uint64_t second = UINT64_C(0xCD9E8D57) * counter[2];
        counter[0] = (uint32_t)(second >> 32) ^ counter[1] ^ key_low;
        counter[1] = (uint32_t)second;
        counter[2] = (uint32_t)(first >> 32) ^ counter[3] ^ key_high;
        counter[3] = (uint32_t)first;
        key_low += 0x9E3779B9;
        key_high += 0xBB67AE85;
    }
}

static void copy_all(const rp_call *call, const void *elements) {
    memcpy(call->result->data, elements, rp_array_bytes(call->result));
}

static void set_bits(const rp_call *call, int64_t index, uint64_t bits) {
    rp_bits_store(call->result->dtype, call->result->data, index, bits);
}

static void input(const rp_call *call) {
    copy_all(call, call->run->inputs[call->slot]);
}

static void state(const rp_call *call) {
    copy_all(call, call->run->state[call->slot]);
}

static void scalar(const rp_call *call) {
    set_bits(call, 0, call->run->scalars[call->slot]);
}

static void constant(const rp_call *call) {
    set_bits(call, 0, (uint64_t)call->attributes[1]);
}

static void extent(const rp_call *call) {
    set_bits(call, 0, (uint64_t)call->attributes[0]);
}

static void iota(const rp_call *call) {
    for (int64_t i = 0; i < call->attributes[0]; i++) {
        set_bits(call, i, (uint64_t)i);
    }
}

static void random_bits(const rp_call *call) {
    uint64_t draw = call->run->random.counter + (uint64_t)call->attributes[0];
    for (int64_t i = 0, count = rp_array_count(call->result); i < count; i++) {
        uint32_t words[4] = {(uint32_t)i, (uint32_t)(i >> 32), (uint32_t)draw,
                             (uint32_t)(draw >> 32)};
        rp_reference_philox(call->run->random.seed, words);
        set_bits(call, i, words[0]);
    }
}

static void copy(const rp_call *call) {
    copy_all(call, call->operands[0].data);
}

static void cast(const rp_call *call) {
    const rp_array *x = &call->operands[0];
    for (int64_t i = 0, count = rp_array_count(x); i < count; i++) {
        rp_number_store(call->result, i,
                        rp_number_cast(x->dtype, call->result->dtype, rp_number_load(x, i)));
    }
}

static void where(const rp_call *call) {
    const uint8_t *conditions = call->operands[0].data;
    for (int64_t i = 0, count = rp_array_count(call->result); i < count; i++) {
        rp_move_element(call->result, i, &call->operands[conditions[i] ? 1 : 2], i);
    }
}

static void elementwise(const rp_call *call) {
    const rp_array *first = &call->operands[0];
    const rp_array *last = &call->operands[rp_op_describe(call->op)->arity - 1];
    bool checks_divisor = rp_op_checks_divisor(call->op, first->dtype);
    for (int64_t i = 0, count = rp_array_count(first); i < count; i++) {
        rp_number a = rp_number_load(first, i);
        rp_number b = rp_number_load(last, i);
        if (checks_divisor && b.integer == 0) {
            call->outcome->faulted = true;
        }
        rp_number_store(call->result, i, rp_number_apply(call->op, first->dtype, a, b));
    }
}

/* Ops without a row are elementwise, and rp_number_apply knows them. */
static void (*const implementations[RP_OP_END])(const rp_call *) = {
    [RP_OP_INPUT] = input,
    [RP_OP_STATE] = state,
    [RP_OP_SCALAR] = scalar,
    [RP_OP_CONSTANT] = constant,
    [RP_OP_EXTENT] = extent,
    [RP_OP_IOTA] = iota,
    [RP_OP_RANDOM] = random_bits,
    [RP_OP_RESULT] = copy,
    [RP_OP_COPY] = copy,
    [RP_OP_CAST] = cast,
    [RP_OP_WHERE] = where,
    [RP_OP_RESHAPE] = copy,
    [RP_OP_PERMUTE] = rp_reference_view,
    [RP_OP_BROADCAST] = rp_reference_view,
    [RP_OP_SLICE] = rp_reference_view,
    [RP_OP_OVERWRITE] = rp_reference_overwrite,
    [RP_OP_WINDOW] = rp_reference_view,
    [RP_OP_REDUCE] = rp_reference_reduce,
    [RP_OP_SCAN] = rp_reference_scan,
    [RP_OP_MATMUL] = rp_reference_matmul,
    [RP_OP_GATHER] = rp_reference_gather,
    [RP_OP_SCATTER] = rp_reference_scatter,
    [RP_OP_ARGSORT] = rp_reference_argsort,
    [RP_OP_CONVOLUTION] = rp_reference_convolution,
    [RP_OP_CONVOLUTION_DX] = rp_reference_convolution,
    [RP_OP_CONVOLUTION_DW] = rp_reference_convolution,
    [RP_OP_ATTENTION] = rp_reference_attention,
    [RP_OP_ATTENTION_GRADIENT] = rp_reference_attention_gradient,
};

static rp_status dispatch(void *context) {
    const rp_call *call = context;
    if (implementations[call->op]) {
        implementations[call->op](call);
    } else {
        assert(rp_op_describe(call->op)->op_class == RP_OP_CLASS_ELEMENTWISE);
        elementwise(call);
    }
    return RP_OK;
}

static rp_status create_results(const rp_ir *ir, const rp_sizes *sizes, const rp_node *node,
                                rp_outcome *outcome) {
    rp_type type = node->type;
    for (int k = 0; k == 0 || rp_ir_result_type(ir, node, k, &type); k++) {
        assert(k < RP_MAX_RESULTS);
        RP_TRY(rp_array_create(type.dtype, rp_sizes_shape(sizes, &type), &outcome->results[k]));
    }
    return RP_OK;
}

/* An empty array may have extents far too long to loop over. A scatter into nothing still has
 * indices to check. */
static bool has_work(const rp_call *call) {
    for (int k = 0; k < RP_MAX_RESULTS; k++) {
        const rp_array *result = &call->outcome->results[k];
        if (result->data && rp_array_count(result) > 0) {
            return true;
        }
    }
    return call->op == RP_OP_SCATTER;
}

rp_status rp_reference_evaluate(const rp_ir *ir, const rp_run *run, rp_value value,
                                const rp_array *operands, rp_outcome *out_outcome) {
    const rp_node *node = rp_ir_node(ir, value);
    rp_arena scratch = {0};
    rp_call call = {.op = node->op,
                    .operands = operands,
                    .result = &out_outcome->results[0],
                    .outcome = out_outcome,
                    .run = run,
                    .slot = node->slot,
                    .scratch = &scratch};
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        call.attributes[i] = rp_op_attribute_is_extent(node->op, i)
                                 ? rp_extent_value(run->sizes->values, node->attributes[i])
                                 : node->attributes[i];
    }
    *out_outcome = (rp_outcome){0};
    rp_status status = create_results(ir, run->sizes, node, out_outcome);
    if (!status && has_work(&call)) {
        status = rp_arena_guard(&scratch, dispatch, &call);
    }
    rp_arena_release(&scratch);
    if (status) {
        rp_outcome_release(out_outcome);
    }
    return status;
}

void rp_find_last_uses(const rp_ir *ir, rp_value *out_last_use) {
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        const rp_node *node = rp_ir_node(ir, value);
        out_last_use[value] = value;
        for (uint32_t i = 0; i < node->operand_count; i++) {
            out_last_use[node->operands[i]] = value;
        }
    }
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_OUTPUT].count; i++) {
        out_last_use[ir->slots[RP_SLOT_OUTPUT].items[i].value] = RP_NONE;
    }
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_STATE].count; i++) {
        rp_value update = ir->slots[RP_SLOT_STATE].items[i].update;
        if (update != RP_NONE) {
            out_last_use[update] = RP_NONE;
        }
    }
}

void rp_outcome_release(rp_outcome *outcome) {
    for (int k = 0; k < RP_MAX_RESULTS; k++) {
        rp_array_release(&outcome->results[k]);
    }
}
