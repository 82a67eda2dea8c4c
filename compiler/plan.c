/* A plan's bytes. They are only ever read by the compiler that wrote them, since its hash is part
 * of their key. One description of the format serves both directions. */
#include "compiler/plan.h"

#include "graph/collective.h"

#include <string.h>

typedef struct codec {
    rp_writer *writer; /* NULL when reading */
    rp_reader reader;
    rp_arena *arena;
    const rp_ir *ir;
    uint32_t expressions; /* how many an extent may refer to */
    uint32_t collectives; /* in the graph */
} codec;

static uint32_t code_index(codec *c, uint32_t index, uint64_t limit) {
    if (c->writer) {
        rp_write_varint(c->writer, index);
        return index;
    }
    return rp_read_index(&c->reader, limit);
}

/* The same for an index that may be RP_NONE. */
static uint32_t code_optional(codec *c, uint32_t index, uint64_t limit) {
    return code_index(c, index + 1, limit + 1) - 1;
}

static void code_extent(codec *c, rp_extent *extent) {
    if (c->writer) {
        rp_write_signed(c->writer, *extent);
        return;
    }
    *extent = rp_read_signed(&c->reader);
    c->reader.failed |=
        !rp_extent_is_constant(*extent) && *extent >= rp_extent_handle(c->expressions);
}

/* Codes the length, and makes room for the items when reading. */
#define CODE_LENGTH(c, vector)                                                                     \
    do {                                                                                           \
        (vector)->count = code_index(c, (vector)->count, (c)->reader.left);                        \
        if (!(c)->writer) {                                                                        \
            (vector)->items =                                                                      \
                rp_arena_allocate((c)->arena, (vector)->count, sizeof *(vector)->items);           \
        }                                                                                          \
    } while (0)

static uint64_t slot_count(const codec *c, rp_slot_kind kind) {
    return c->ir ? c->ir->slots[kind].count : 0;
}

static void code_expression(codec *c, rp_expression *expression) {
    expression->kind = code_index(c, expression->kind, RP_EXPRESSION_KINDS);
    if (expression->kind <= RP_EXPRESSION_START) {
        rp_slot_kind kind = expression->kind == RP_EXPRESSION_DIM ? RP_SLOT_DIM : RP_SLOT_RANGE;
        expression->left = code_index(c, (uint32_t)expression->left, slot_count(c, kind));
    } else {
        code_extent(c, &expression->left);
        code_extent(c, &expression->right);
    }
    c->expressions++;
}

static void code_key(codec *c, rp_key *key) {
    const uint8_t *bytes = c->writer ? NULL : rp_read(&c->reader, sizeof *key);
    if (c->writer) {
        rp_write(c->writer, key, sizeof *key);
    } else if (bytes) {
        memcpy(key, bytes, sizeof *key);
    }
}

static void code_buffer(codec *c, const rp_plan *plan, rp_plan_buffer *buffer) {
    static const rp_slot_kind kinds[] = {RP_SLOT_INPUT, RP_SLOT_STATE, RP_SLOT_OUTPUT,
                                         RP_SLOT_SCALAR};
    buffer->place = code_index(c, buffer->place, RP_PLACES);
    uint64_t slots = buffer->place <= RP_PLACE_SCALAR ? slot_count(c, kinds[buffer->place])
                     : buffer->place == RP_PLACE_PART ? (uint64_t)(buffer - plan->buffers.items)
                                                      : 1;
    buffer->slot = code_index(c, buffer->slot, slots);
    if (buffer->place == RP_PLACE_PART) {
        code_extent(c, &buffer->offset);
    }
    code_extent(c, &buffer->bytes);
    buffer->last_stage = code_index(c, buffer->last_stage, plan->stage_count + 1);
    buffer->first_stage = code_index(c, buffer->first_stage, buffer->last_stage + 1);
}

static void code_launch(codec *c, const rp_plan *plan, rp_launch *launch) {
    launch->kind = code_index(c, launch->kind, RP_KERNEL_KINDS);
    launch->kernel = code_optional(c, launch->kernel, plan->kernels.count);
    if (launch->kernel == RP_NONE) {
        launch->product = code_index(c, launch->product, plan->products.count);
    }
    launch->stage = code_index(c, launch->stage, plan->stage_count);
    CODE_LENGTH(c, &launch->arguments);
    for (uint32_t i = 0; i < launch->arguments.count; i++) {
        rp_argument *argument = &launch->arguments.items[i];
        argument->buffer = code_index(c, argument->buffer, plan->buffers.count);
        code_extent(c, &argument->byte_offset);
    }
    CODE_LENGTH(c, &launch->parameters);
    for (uint32_t i = 0; i < launch->parameters.count; i++) {
        code_extent(c, &launch->parameters.items[i]);
    }
    code_extent(c, &launch->tasks);
    code_extent(c, &launch->scratch_bytes);
    launch->task_cycles = code_index(c, launch->task_cycles, UINT32_MAX);
    launch->block_threads = code_index(c, launch->block_threads, UINT32_MAX);
    launch->block_tasks = code_index(c, launch->block_tasks, UINT32_MAX);
    code_extent(c, &launch->flops);
    code_extent(c, &launch->bytes);
    CODE_LENGTH(c, &launch->sources);
    for (uint32_t i = 0; i < launch->sources.count; i++) {
        launch->sources.items[i] =
            code_index(c, launch->sources.items[i], c->ir ? c->ir->nodes.count : 0);
    }
}

static void code_product(codec *c, rp_product *product) {
    product->dtype = code_index(c, product->dtype, RP_DTYPE_END);
    for (int role = 0; role < RP_PRODUCT_ROLES; role++) {
        code_extent(c, &product->extents[role]);
    }
    for (rp_matrices *operand = product->operands; operand < product->operands + 2; operand++) {
        operand->outer = code_index(c, operand->outer, RP_PRODUCT_ROLES);
        operand->inner = code_index(c, operand->inner, RP_PRODUCT_ROLES);
        code_extent(c, &operand->outer_stride);
        code_extent(c, &operand->batch_stride);
    }
    product->packed = code_index(c, product->packed, 3);
    product->in_pieces = code_index(c, product->in_pieces, 2);
    code_extent(c, &product->piece);
}

static void code_call(codec *c, const rp_plan *plan, rp_call_step *call) {
    call->kind = code_index(c, call->kind, RP_CALL_KINDS);
    call->source = code_index(c, call->source, c->ir ? c->ir->nodes.count : 0);
    call->stage = code_index(c, call->stage, plan->commit);
    CODE_LENGTH(c, &call->buffers);
    for (uint32_t i = 0; i < call->buffers.count; i++) {
        call->buffers.items[i] = code_index(c, call->buffers.items[i], plan->buffers.count);
    }
    call->skip = code_index(c, call->skip, plan->buffers.count);
    call->failed = code_index(c, call->failed, plan->buffers.count);
    if (call->kind != RP_CALL_CUSTOM) {
        call->exchange = code_index(c, call->exchange, c->collectives);
        call->fingerprint = code_index(c, call->fingerprint, UINT64_C(1) << 32);
    }
    if (!c->writer && !c->reader.failed) {
        const rp_node *node = rp_ir_node(c->ir, call->source);
        c->reader.failed = node->operand_count != call->buffers.count ||
                           node->op != (call->kind ? RP_OP_COLLECTIVE : RP_OP_CUSTOM);
    }
}

static void code_plan(codec *c, rp_plan *plan) {
    plan->stage_count = code_index(c, plan->stage_count, c->reader.left);
    plan->commit = code_index(c, plan->commit, plan->stage_count + 1);
    CODE_LENGTH(c, &plan->expressions);
    for (uint32_t i = 0; i < plan->expressions.count; i++) {
        code_expression(c, &plan->expressions.items[i]);
    }
    CODE_LENGTH(c, &plan->kernels);
    for (uint32_t i = 0; i < plan->kernels.count; i++) {
        code_key(c, &plan->kernels.items[i]);
    }
    CODE_LENGTH(c, &plan->buffers);
    for (uint32_t i = 0; i < plan->buffers.count; i++) {
        code_buffer(c, plan, &plan->buffers.items[i]);
    }
    plan->guard = code_optional(c, plan->guard, plan->buffers.count);
    plan->outputs_read_state = code_index(c, plan->outputs_read_state, 2);
    CODE_LENGTH(c, &plan->products);
    for (uint32_t i = 0; i < plan->products.count; i++) {
        code_product(c, &plan->products.items[i]);
    }
    CODE_LENGTH(c, &plan->launches);
    for (uint32_t i = 0; i < plan->launches.count; i++) {
        code_launch(c, plan, &plan->launches.items[i]);
    }
    CODE_LENGTH(c, &plan->calls);
    for (uint32_t i = 0; i < plan->calls.count; i++) {
        code_call(c, plan, &plan->calls.items[i]);
    }
    CODE_LENGTH(c, &plan->checks);
    for (uint32_t i = 0; i < plan->checks.count; i++) {
        rp_check *check = &plan->checks.items[i];
        check->buffer = code_index(c, check->buffer, plan->buffers.count);
        check->source = code_index(c, check->source, c->ir ? c->ir->nodes.count : 0);
        code_extent(c, &check->limit);
    }
}

void rp_plan_write(const rp_plan *plan, rp_writer *bytes) {
    rp_plan same = *plan;
    code_plan(&(codec){.writer = bytes}, &same);
}

bool rp_plan_read(rp_bytes bytes, const rp_ir *ir, rp_arena *arena, rp_plan *out_plan) {
    codec c = {.reader = rp_reader_of(bytes.data, bytes.size),
               .arena = arena,
               .ir = ir,
               .collectives = rp_ir_count_collectives(ir)};
    *out_plan = (rp_plan){0};
    code_plan(&c, out_plan);
    return !c.reader.failed && c.reader.left == 0;
}
