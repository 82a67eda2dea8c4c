#include "compiler/llvm/site.h"

#include "base/arithmetic.h"
#include "compiler/llvm/element.h"

site outermost_site(builder *b) {
    return (site){
        .vector_axis = -1, .lanes = 1, .values = RP_NEW(b->arena, ref, b->kernel->body.count)};
}

site inner_site(builder *b, const site *parent) {
    site s = *parent;
    s.values = rp_arena_copy(b->arena, s.values, b->kernel->body.count, sizeof(ref));
    return s;
}

static bool varies(const site *s, const rp_instruction *instruction) {
    return s->vector_axis >= 0 && rp_has_bit(instruction->axes, s->vector_axis);
}

ref vector_at(builder *b, const site *s, uint32_t instruction) {
    return splat(b, s->values[instruction], s->lanes);
}

/* An index is a scalar part, which has the first lane's position in it, plus a part for each lane.
 */
static ref scalar_part(builder *b, const site *s, const rp_instruction *index, uint32_t ignored) {
    ref sum = extent(b, index->immediate);
    for (const rp_term *term = index->terms; term < index->terms + index->term_count; term++) {
        const rp_instruction *atom = rp_kernel_at(b->kernel, term->instruction);
        if (!(atom->axes & ignored) && (atom->kind == RP_DO_AXIS || !varies(s, atom))) {
            sum =
                plus(b, sum, times(b, s->values[term->instruction], extent(b, term->coefficient)));
        }
    }
    return sum;
}

static ref lane_part(builder *b, const site *s, const rp_instruction *index) {
    ref sum = number(b, 0);
    for (const rp_term *term = index->terms; term < index->terms + index->term_count; term++) {
        const rp_instruction *atom = rp_kernel_at(b->kernel, term->instruction);
        if (varies(s, atom)) {
            ref lanes = atom->kind == RP_DO_AXIS ? lane_numbers(integer_type(b, 64), 0, s->lanes)
                                                 : s->values[term->instruction];
            sum = plus(b, sum, times(b, lanes, extent(b, term->coefficient)));
        }
    }
    return sum;
}

ref index_at(builder *b, const site *s, const rp_instruction *access, uint32_t ignored) {
    return scalar_part(b, s, rp_kernel_at(b->kernel, access->operands[0]), ignored);
}

ref address_at(builder *b, const site *s, const rp_instruction *access) {
    return element_at(b, memory_type(b, access->dtype), b->words[access->immediate],
                      index_at(b, s, access, 0));
}

/* One address if the lanes are neighbours, and else one for each. */
static ref addresses_at(builder *b, const site *s, const rp_instruction *access) {
    ref first = address_at(b, s, access);
    if (!varies(s, access) ||
        rp_kernel_stride(b->kernel, access->operands[0], s->vector_axis) == 1) {
        return first;
    }
    ref offsets = splat(b, lane_part(b, s, rp_kernel_at(b->kernel, access->operands[0])), s->lanes);
    return element_at(b, memory_type(b, access->dtype), first, offsets);
}

static ref zeros(builder *b) {
    ref global = LLVMGetNamedGlobal(b->module, "zeros");
    if (!global) {
        LLVMTypeRef type = LLVMArrayType(integer_type(b, 64), RP_MOST_LANES);
        global = LLVMAddGlobal(b->module, type, "zeros");
        LLVMSetInitializer(global, LLVMConstNull(type));
        LLVMSetGlobalConstant(global, true);
        LLVMSetLinkage(global, LLVMPrivateLinkage);
    }
    return global;
}

static ref both(builder *b, ref x, ref y) {
    return x && y ? binary(b, LLVMAnd, x, y) : x ? x : y;
}

/* A mask that all lanes share redirects the load, which is cheap on every target. */
static ref emit_load(builder *b, const site *s, const rp_instruction *access, ref mask) {
    int lanes = varies(s, access) ? s->lanes : 1;
    ref address = addresses_at(b, s, access);
    if (mask && lanes_of(mask) == 1 && lanes_of(address) == 1) {
        address = choose(b, mask, address, zeros(b));
        mask = NULL;
    }
    mask = lanes > 1 ? both(b, mask ? splat(b, mask, lanes) : NULL, s->tail) : NULL;
    return from_memory(b, access->dtype,
                       load(b, memory_type(b, access->dtype), lanes, address, mask));
}

static void emit_store(builder *b, const site *s, const rp_instruction *access) {
    ref mask = access->operand_count > 2 ? s->values[access->operands[2]] : NULL;
    bool branches = mask && lanes_of(mask) == 1;
    block guard = branches ? begin_if(b, mask) : (block){0};
    mask = branches ? NULL : mask;
    ref x = vector_at(b, s, access->operands[1]);
    if (access->op != RP_OP_COPY) {
        x = apply_op(b, access->op, access->dtype, emit_load(b, s, access, mask), x);
    }
    store(b, to_memory(b, access->dtype, x), addresses_at(b, s, access), both(b, mask, s->tail));
    if (branches) {
        end_block(b, &guard);
    }
}

void emit_stores(builder *b, const site *s, uint32_t axes, bool depends) {
    for (uint32_t i = 0; i < b->kernel->body.count; i++) {
        const rp_instruction *access = rp_kernel_at(b->kernel, i);
        if (access->kind == RP_DO_STORE && (!s->wanted || s->wanted[i]) &&
            !!(access->axes & axes) == depends) {
            emit_store(b, s, access);
        }
    }
}

static ref emit_compute(builder *b, const rp_instruction *instruction, const ref *operands) {
    rp_dtype from = rp_kernel_at(b->kernel, instruction->operands[0])->dtype;
    if (instruction->op == RP_OP_WHERE) {
        return choose(b, operands[0], operands[1], operands[2]);
    }
    return instruction->op == RP_OP_CAST
               ? cast(b, from, instruction->dtype, operands[0])
               : apply_op(b, instruction->op, from, operands[0], operands[1]);
}

static ref emit_instruction(builder *b, const site *s, const rp_instruction *instruction) {
    ref operands[3] = {NULL};
    for (uint32_t i = 0; i < instruction->operand_count; i++) {
        operands[i] = s->values[instruction->operands[i]];
    }
    ref immediate =
        rp_immediate_is_extent(instruction->kind) ? extent(b, instruction->immediate) : NULL;
    switch (instruction->kind) {
    case RP_DO_AXIS:
        return s->positions[instruction->immediate];
    case RP_DO_AFFINE:
        return plus(b, scalar_part(b, s, instruction, 0), lane_part(b, s, instruction));
    case RP_DO_QUOTIENT:
        return binary(b, LLVMUDiv, operands[0], at_least_one(b, immediate));
    case RP_DO_REMAINDER:
        return binary(b, LLVMURem, operands[0], at_least_one(b, immediate));
    case RP_DO_BELOW:
        return compare(b, LLVMIntULT, operands[0], immediate);
    case RP_DO_CONSTANT:
        return constant_of(b, instruction->dtype, (uint64_t)instruction->immediate);
    case RP_DO_LOAD:
        return emit_load(b, s, instruction, operands[1]);
    case RP_DO_COMPUTE:
        return emit_compute(b, instruction, operands);
    case RP_DO_RANDOM:
        return random_bits(b, operands[0], operands[1], plus(b, operands[2], immediate));
    default:
        return NULL;
    }
}

void evaluate(builder *b, site *s) {
    for (uint32_t i = 0; i < b->kernel->body.count; i++) {
        const rp_instruction *instruction = rp_kernel_at(b->kernel, i);
        bool ready = !s->values[i] && (!s->wanted || s->wanted[i]);
        for (uint32_t j = 0; ready && j < rp_input_count(instruction); j++) {
            ready = s->values[rp_input(instruction, j)];
        }
        if (ready) {
            s->values[i] = emit_instruction(b, s, instruction);
        }
    }
}
