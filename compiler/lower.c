/* Each root is evaluated at a symbolic point of the group's space. A view changes the point on its
 * way down, so views leave nothing behind but the indices and masks of loads.
 *
 * A reshape needs a division wherever it cuts one of the kernel's axes. Then that axis is split and
 * the group is lowered again, until no split would help. */
#include "compiler/lower.h"

#include "base/arithmetic.h"
#include "compiler/fuse_attention.h"
#include "compiler/shape.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    SHORTEST_RUN = 5
};

/* A contraction's depth is the axis of its space after the last. */
typedef struct axis_list {
    int count;
    rp_axis axes[RP_MAX_AXES];
    int origins[RP_MAX_AXES]; /* the axis of the space that each is part of */
} axis_list;

typedef struct lowerer {
    const rp_fusion *fusion;
    const rp_ir *ir;
    uint32_t group;
    rp_body_builder b;
    rp_interner lowered; /* by value, mask and point; a member by value alone */
    rp_accesses accesses;
    rp_indices sources;
} lowerer;

static uint32_t add(lowerer *l, rp_instruction instruction) {
    return rp_body_add(&l->b, instruction);
}

static uint32_t compute(lowerer *l, rp_op op, rp_dtype dtype, uint32_t a, uint32_t b, uint32_t c) {
    return add(l, (rp_instruction){.kind = RP_DO_COMPUTE,
                                   .op = op,
                                   .dtype = dtype,
                                   .operand_count = rp_op_describe(op)->arity,
                                   .operands = {a, b, c}});
}

/* Masks are RP_NONE where they would always be true. */
static uint32_t both(lowerer *l, uint32_t a, uint32_t b) {
    return a == RP_NONE ? b : b == RP_NONE ? a : compute(l, RP_OP_AND, RP_BOOL, a, b, 0);
}

static uint32_t below(lowerer *l, uint32_t index, rp_extent limit) {
    if (rp_index_is_below(&l->b, index, limit)) {
        return RP_NONE;
    }
    return add(l, (rp_instruction){.kind = RP_DO_BELOW,
                                   .dtype = RP_BOOL,
                                   .operand_count = 1,
                                   .operands = {index},
                                   .immediate = limit});
}

static uint32_t constant(lowerer *l, rp_dtype dtype, int64_t bits) {
    return add(l, (rp_instruction){.kind = RP_DO_CONSTANT, .dtype = dtype, .immediate = bits});
}

/* start + step * index */
static uint32_t stepped(lowerer *l, rp_extent start, int64_t step, uint32_t index) {
    return rp_index_add(&l->b, rp_index_constant(&l->b, start), index, step);
}

static rp_access place_of(const lowerer *l, rp_value value) {
    return (rp_access){.value = value, .buffer = l->fusion->values[value].buffer};
}

static rp_access bare_buffer(uint32_t buffer) {
    return (rp_access){.value = RP_NONE, .buffer = buffer};
}

static bool is_same_place(rp_access a, rp_access b) {
    return a.value == b.value && a.buffer == b.buffer && a.byte_offset == b.byte_offset;
}

/* Completes a load or a store. The index's offset moves into the argument, so that kernels which
 * differ only in where their slices start are one kernel. */
static uint32_t add_access(lowerer *l, rp_instruction instruction, rp_access wanted,
                           uint32_t mask) {
    uint32_t *index = &instruction.operands[0];
    rp_extent offset = rp_kernel_at(&l->b.kernel, *index)->immediate;
    *index = rp_index_add(&l->b, *index, rp_index_constant(&l->b, offset), -1);
    wanted.byte_offset =
        rp_extent_mul(l->b.extents, offset, (int64_t)rp_dtype_size(instruction.dtype));
    wanted.written = instruction.kind == RP_DO_STORE;
    uint32_t at = 0;
    while (at < l->accesses.count && !is_same_place(l->accesses.items[at], wanted)) {
        at++;
    }
    if (at == l->accesses.count) {
        RP_PUSH(l->b.arena, &l->accesses, wanted);
    }
    instruction.immediate = at;
    if (mask != RP_NONE) {
        instruction.operands[instruction.operand_count++] = mask;
    }
    return add(l, instruction);
}

static uint32_t load(lowerer *l, rp_access place, rp_dtype dtype, uint32_t index, uint32_t mask) {
    rp_instruction instruction = {
        .kind = RP_DO_LOAD, .dtype = dtype, .operand_count = 1, .operands = {index}};
    return add_access(l, instruction, place, mask);
}

static void store_at(lowerer *l, rp_access place, uint32_t index, uint32_t element, rp_op combiner,
                     uint32_t mask) {
    rp_instruction instruction = {.kind = RP_DO_STORE,
                                  .op = combiner,
                                  .dtype = rp_kernel_at(&l->b.kernel, element)->dtype,
                                  .operand_count = 2,
                                  .operands = {index, element}};
    add_access(l, instruction, place, mask);
}

/* Whether the index is in range even where the masks round it are false. */
static bool is_always_inside(lowerer *l, uint32_t index, rp_extent count) {
    const rp_instruction *sum = rp_kernel_at(&l->b.kernel, index);
    for (uint32_t i = 0; i < sum->term_count; i++) {
        if (rp_kernel_at(&l->b.kernel, sum->terms[i].instruction)->kind != RP_DO_AXIS) {
            return false;
        }
    }
    return rp_index_is_below(&l->b, index, count);
}

/* A root or a given value, seen in the shape `type`. */
static uint32_t fetch(lowerer *l, rp_value value, const rp_type *type, const rp_point *point,
                      uint32_t mask) {
    if (l->fusion->values[value].group == l->group) {
        return rp_interner_find(&l->lowered, &value, sizeof value);
    }
    uint32_t index = rp_point_flatten(&l->b, point, type);
    if (mask != RP_NONE && is_always_inside(l, index, rp_type_count(l->b.extents, type))) {
        mask = RP_NONE;
    }
    return load(l, place_of(l, value), type->dtype, index, mask);
}

static uint32_t lower_node(lowerer *l, const rp_node *node, const rp_point *point, uint32_t mask);

/* The value at a point, which lies inside it wherever `mask` is true. The recursion is bounded by
 * the cost that one root may inline. */
static uint32_t lower(lowerer *l, rp_value value, const rp_point *point, uint32_t mask) {
    const rp_node *node = rp_ir_node(l->ir, value);
    if (l->fusion->values[value].role != RP_ROLE_INLINE) {
        return fetch(l, value, &node->type, point, mask);
    }
    uint32_t key[2 + RP_MAX_RANK] = {value, mask};
    size_t size = (2 + (size_t)node->type.rank) * sizeof key[0];
    memcpy(key + 2, point->at, size - 2 * sizeof key[0]);
    uint32_t known = rp_interner_find(&l->lowered, key, size);
    return known != RP_NONE
               ? known
               : rp_intern(l->b.arena, &l->lowered, key, size, lower_node(l, node, point, mask));
}

static uint32_t lower_view(lowerer *l, const rp_node *node, const rp_point *point, uint32_t mask) {
    rp_value x = node->operands[0];
    const rp_type *type = rp_ir_type(l->ir, x);
    const int64_t *attributes = node->attributes;
    rp_point from = *point;
    if (node->op == RP_OP_RESHAPE) {
        if (l->fusion->values[x].role != RP_ROLE_INLINE) {
            return fetch(l, x, &node->type, point, mask);
        }
        from = rp_point_reshape(&l->b, point, &node->type, type);
    } else if (node->op == RP_OP_PERMUTE) {
        for (int axis = 0; axis < type->rank; axis++) {
            from.at[attributes[axis]] = point->at[axis];
        }
    } else if (node->op == RP_OP_BROADCAST) {
        for (int axis = 0; axis < type->rank; axis++) {
            from.at[axis] = type->shape[axis] == 1 ? rp_index_constant(&l->b, 0) : point->at[axis];
        }
    } else if (node->op == RP_OP_SLICE) {
        uint32_t *at = &from.at[attributes[RP_SLICE_AXIS]];
        *at = stepped(l, attributes[RP_SLICE_START], attributes[RP_SLICE_STEP], *at);
    } else {
        uint32_t *at = &from.at[attributes[RP_WINDOW_AXIS]];
        *at = rp_index_add(&l->b, stepped(l, 0, attributes[RP_WINDOW_STEP], *at),
                           point->at[type->rank], attributes[RP_WINDOW_DILATION]);
    }
    return lower(l, x, &from, mask);
}

static uint32_t choose(lowerer *l, rp_dtype dtype, uint32_t condition, uint32_t yes, uint32_t no) {
    return condition == RP_NONE ? yes : compute(l, RP_OP_WHERE, dtype, condition, yes, no);
}

static uint32_t lower_overwrite(lowerer *l, const rp_node *node, const rp_point *point,
                                uint32_t mask) {
    rp_extents *table = l->b.extents;
    int64_t axis = node->attributes[RP_SLICE_AXIS];
    int64_t step = node->attributes[RP_SLICE_STEP];
    int64_t sign = step > 0 ? 1 : -1;
    rp_extent length = rp_ir_type(l->ir, node->operands[1])->shape[axis];
    uint32_t distance = stepped(l, rp_extent_mul(table, node->attributes[RP_SLICE_START], -sign),
                                sign, point->at[axis]);
    rp_point inner = *point;
    uint32_t gap = 0;
    rp_index_divide(&l->b, distance, sign * step, &inner.at[axis], &gap);
    uint32_t inside =
        both(l, below(l, distance, rp_extent_mul(table, length, sign * step)), below(l, gap, 1));
    uint32_t patch = lower(l, node->operands[1], &inner, both(l, mask, inside));
    return choose(l, node->type.dtype, inside, patch, lower(l, node->operands[0], point, mask));
}

/* Moves the point to where the indices say, and returns the mask of that being inside operand 0. */
static uint32_t follow_indices(lowerer *l, const rp_node *node, rp_point *point, uint32_t mask) {
    int64_t axis = node->attributes[node->attribute_count - 1];
    point->at[axis] = rp_index_of(&l->b, lower(l, node->operands[1], point, mask));
    return below(l, point->at[axis], rp_ir_type(l->ir, node->operands[0])->shape[axis]);
}

static uint32_t lower_gather(lowerer *l, const rp_node *node, rp_point point, uint32_t mask) {
    uint32_t valid = follow_indices(l, node, &point, mask);
    uint32_t element = lower(l, node->operands[0], &point, both(l, mask, valid));
    return choose(l, node->type.dtype, valid, element, constant(l, node->type.dtype, 0));
}

static uint32_t lower_random(lowerer *l, const rp_node *node, const rp_point *point) {
    rp_instruction random = {.kind = RP_DO_RANDOM,
                             .dtype = RP_U32,
                             .operand_count = 3,
                             .immediate = node->attributes[0]};
    random.operands[0] = rp_point_flatten(&l->b, point, &node->type);
    for (int word = 0; word < 2; word++) {
        random.operands[1 + word] = load(l, bare_buffer(l->fusion->random_buffer), RP_U64,
                                         rp_index_constant(&l->b, word), RP_NONE);
    }
    return add(l, random);
}

/* Constants and views are no work, and one that several ops share bears the name of the first. */
static bool is_work(const rp_node *node) {
    return node->op == RP_OP_RANDOM || node->op == RP_OP_OVERWRITE ||
           (node->operand_count > 0 && rp_op_describe(node->op)->op_class != RP_OP_CLASS_VIEW);
}

static uint32_t lower_node(lowerer *l, const rp_node *node, const rp_point *point, uint32_t mask) {
    if (is_work(node)) {
        RP_PUSH(l->b.arena, &l->sources, node->source);
    }
    switch (node->op) {
    case RP_OP_CONSTANT:
        return constant(l, node->type.dtype, node->attributes[1]);
    case RP_OP_EXTENT:
        return rp_index_constant(&l->b, node->attributes[0]);
    case RP_OP_IOTA:
        return point->at[0];
    case RP_OP_RANDOM:
        return lower_random(l, node, point);
    case RP_OP_COPY:
        return lower(l, node->operands[0], point, mask);
    case RP_OP_OVERWRITE:
        return lower_overwrite(l, node, point, mask);
    case RP_OP_GATHER:
        return lower_gather(l, node, *point, mask);
    default:
        break;
    }
    if (rp_op_describe(node->op)->op_class == RP_OP_CLASS_VIEW) {
        return lower_view(l, node, point, mask);
    }
    uint32_t operands[3] = {0};
    for (uint32_t i = 0; i < node->operand_count; i++) {
        operands[i] = lower(l, node->operands[i], point, mask);
    }
    return compute(l, node->op, node->type.dtype, operands[0], operands[1], operands[2]);
}

static void store(lowerer *l, rp_value value, const rp_point *point, uint32_t element,
                  rp_op combiner, uint32_t mask) {
    const rp_plan *plan = l->fusion->plan;
    rp_access place = place_of(l, value);
    if (plan->guard != RP_NONE && plan->buffers.items[place.buffer].place == RP_PLACE_STATE) {
        uint32_t first = rp_index_constant(&l->b, 0);
        mask = both(l, mask, load(l, bare_buffer(plan->guard), RP_BOOL, first, RP_NONE));
    }
    uint32_t index = rp_point_flatten(&l->b, point, rp_ir_type(l->ir, value));
    store_at(l, place, index, element, combiner, mask);
}

static void lower_patch(lowerer *l, rp_value value, rp_point point) {
    const rp_node *node = rp_ir_node(l->ir, value);
    uint32_t element = lower(l, node->operands[node->operand_count - 1], &point, RP_NONE);
    if (node->op == RP_OP_SCATTER) {
        uint32_t valid = follow_indices(l, node, &point, RP_NONE);
        store(l, value, &point, element, (rp_op)node->attributes[RP_COMBINER], valid);
        return;
    }
    uint32_t *at = &point.at[node->attributes[RP_SLICE_AXIS]];
    *at = stepped(l, node->attributes[RP_SLICE_START], node->attributes[RP_SLICE_STEP], *at);
    store(l, value, &point, element, RP_OP_COPY, RP_NONE);
}

/* Whether more than views and casts are inlined into it. */
static bool is_computed(const lowerer *l, rp_value value) {
    const rp_node *node = rp_ir_node(l->ir, value);
    rp_op_class op_class = rp_op_describe(node->op)->op_class;
    return l->fusion->values[value].role == RP_ROLE_INLINE &&
           (op_class == RP_OP_CLASS_VIEW || node->op == RP_OP_CAST
                ? is_computed(l, node->operands[0])
                : op_class == RP_OP_CLASS_ELEMENTWISE);
}

/* A computed operand is packed, which can better afford a division than the tiles can short runs.
 */
static uint32_t lower_product(lowerer *l, const rp_node *node, const rp_point *point,
                              uint32_t depth) {
    rp_instruction product = {.kind = RP_DO_PRODUCT, .dtype = node->type.dtype, .operand_count = 2};
    if (!rp_target_is_gpu(l->fusion->target) && rp_dtype_is_float(node->type.dtype)) {
        product.immediate = lround((1 - l->fusion->densities[node->operands[0]]) * RP_SHARES);
    }
    for (int i = 0; i < 2; i++) {
        rp_point from = *point;
        from.at[node->type.rank - 1 - i] = depth;
        l->b.shortest_run = is_computed(l, node->operands[i]) ? SHORTEST_RUN : 0;
        product.operands[i] = lower(l, node->operands[i], &from, RP_NONE);
    }
    l->b.shortest_run = 0;
    return add(l, product);
}

/* `point` is in the root's own space. */
static uint32_t lower_root(lowerer *l, const rp_node *node, const rp_point *point, uint32_t depth) {
    rp_instruction fold = {.dtype = node->type.dtype, .operand_count = 1};
    if (node->op == RP_OP_MATMUL) {
        return lower_product(l, node, point, depth);
    }
    if (rp_op_is_attention(node->op) || node->op == RP_OP_RESULT) {
        return add(l, (rp_instruction){.kind = RP_DO_RESULT,
                                       .dtype = node->type.dtype,
                                       .immediate = rp_result_part(l->ir, node)});
    }
    if (node->op == RP_OP_REDUCE || node->op == RP_OP_SCAN) {
        fold.kind = node->op == RP_OP_REDUCE ? RP_DO_REDUCE : RP_DO_SCAN;
        fold.op = (rp_op)node->attributes[RP_COMBINER];
    } else if (node->op == RP_OP_ARGSORT) {
        fold.kind = RP_DO_SORT;
        fold.immediate = node->attributes[1];
    } else {
        return lower_node(l, node, point, RP_NONE);
    }
    fold.operands[0] = lower(l, node->operands[0], point, RP_NONE);
    return add(l, fold);
}

static void lower_member(lowerer *l, rp_value member, rp_point at, uint32_t depth) {
    const rp_node *node = rp_ir_node(l->ir, member);
    const rp_placement *placed = &l->fusion->values[member];
    RP_PUSH(l->b.arena, &l->sources, node->source);
    if (placed->role == RP_ROLE_PATCH) {
        if (!placed->is_done) {
            lower_patch(l, member, at);
        }
        return;
    }
    uint32_t element = lower_root(l, node, &at, depth);
    rp_intern(l->b.arena, &l->lowered, &member, sizeof member, element);
    if (placed->buffer != RP_NONE) {
        store(l, member, &at, element, RP_OP_COPY, RP_NONE);
    }
}

/* `indices` has one for each axis of the space. */
typedef void body_maker(lowerer *l, const void *subject, const uint32_t *indices);

static void lower_members(lowerer *l, const void *subject, const uint32_t *indices) {
    const rp_space *space = subject;
    const rp_group *group = &l->fusion->groups.items[l->group];
    rp_point point;
    memcpy(point.at, indices, sizeof point.at);
    rp_type rows = rp_type_collapse(space->shape, space->reduced);
    for (uint32_t i = 0; i < group->members.count; i++) {
        rp_value member = group->members.items[i];
        const rp_node *node = rp_ir_node(l->ir, member);
        const rp_placement *placed = &l->fusion->values[member];
        rp_space own = rp_space_of(l->fusion, member);
        bool walks_rows = placed->is_row && node->op != RP_OP_REDUCE;
        rp_point at =
            rp_point_reshape(&l->b, &point, walks_rows ? &rows : &space->shape, &own.shape);
        lower_member(l, member, at, indices[space->shape.rank]);
    }
}

static void add_operand(lowerer *l, rp_part part, uint32_t element) {
    const rp_instruction *given = rp_kernel_at(&l->b.kernel, element);
    if (part != RP_PART_BIAS || given->kind != RP_DO_CONSTANT || given->immediate != 0) {
        add(l, (rp_instruction){.kind = RP_DO_OPERAND,
                                .dtype = given->dtype,
                                .operand_count = 1,
                                .operands = {element},
                                .immediate = part});
    }
}

static void lower_attention(lowerer *l, const void *subject, const uint32_t *indices) {
    const rp_node *node = subject;
    for (rp_part part = 0; part < node->operand_count; part++) {
        rp_point at = rp_part_point(&l->b, part, node->type.rank, indices);
        add_operand(l, part, lower(l, node->operands[part], &at, RP_NONE));
    }
    add_operand(l, RP_PART_SCALE, constant(l, RP_F64, node->attributes[0]));
    add_operand(l, RP_PART_CAUSAL, constant(l, RP_BOOL, node->attributes[1]));
    const rp_indices *members = &l->fusion->groups.items[l->group].members;
    for (const rp_value *member = members->items; member < members->items + members->count;
         member++) {
        lower_member(l, *member, rp_carried_point(&l->b, l->ir, *member, indices), RP_NONE);
    }
}

static void insert_axis(axis_list *list, int at, rp_axis axis, int origin) {
    for (int later = list->count++; later > at; later--) {
        list->axes[later] = list->axes[later - 1];
        list->origins[later] = list->origins[later - 1];
    }
    list->axes[at] = axis;
    list->origins[at] = origin;
}

static axis_list list_axes(const rp_fusion *fusion, const rp_group *group, const rp_space *space) {
    axis_list list = {0};
    int rank = space->shape.rank;
    bool contracts = group->kind == RP_KERNEL_CONTRACTION;
    for (int origin = 0; origin < rank; origin++) {
        rp_axis axis = {space->shape.shape[origin],
                        rp_has_bit(space->reduced, origin) ? RP_AXIS_REDUCED : RP_AXIS_PARALLEL};
        if (contracts && origin >= rank - 2) {
            axis.role = origin == rank - 2 ? RP_AXIS_ROW : RP_AXIS_COLUMN;
        }
        if (axis.extent != 1 ||
            (group->kind >= RP_KERNEL_CONTRACTION && axis.role != RP_AXIS_PARALLEL)) {
            insert_axis(&list, list.count, axis, origin);
        }
    }
    if (contracts) {
        const rp_type *left =
            rp_ir_type(fusion->ir, rp_ir_node(fusion->ir, group->anchor)->operands[0]);
        insert_axis(&list, list.count, (rp_axis){left->shape[rank - 1], RP_AXIS_REDUCED}, rank);
    }
    return list;
}

static axis_list list_attention_axes(const rp_ir *ir, const rp_node *node) {
    axis_list list = {0};
    rp_axis axes[RP_ATTENTION_AXES];
    int count = rp_attention_space(ir, node, axes);
    for (int origin = 0; origin < count; origin++) {
        if (axes[origin].extent != 1 || axes[origin].role != RP_AXIS_PARALLEL) {
            insert_axis(&list, list.count, axes[origin], origin);
        }
    }
    return list;
}

static int compare_numbers(const void *a, const void *b) {
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

static rp_indices sorted_set(rp_indices numbers) {
    qsort(numbers.items, numbers.count, sizeof *numbers.items, compare_numbers);
    uint32_t kept = 1;
    for (uint32_t i = 1; i < numbers.count; i++) {
        numbers.items[kept] = numbers.items[i];
        kept += numbers.items[kept] != numbers.items[kept - 1];
    }
    numbers.count = kept;
    return numbers;
}

static void make_body(lowerer *l, const axis_list *list, body_maker *make, const void *subject) {
    uint32_t indices[RP_ATTENTION_AXES]; /* no space has more */
    for (size_t i = 0; i < RP_COUNT_OF(indices); i++) {
        indices[i] = rp_index_constant(&l->b, 0);
    }
    for (int axis = 0; axis < list->count; axis++) {
        uint32_t position =
            add(l, (rp_instruction){.kind = RP_DO_AXIS, .dtype = RP_I64, .immediate = axis});
        uint32_t *index = &indices[list->origins[axis]];
        *index = rp_index_add(&l->b, rp_index_of(&l->b, position), *index, list->axes[axis].extent);
    }
    make(l, subject, indices);
}

static rp_lowered lower_kernel(const rp_fusion *fusion, uint32_t group, rp_kernel_kind kind,
                               axis_list list, body_maker *make, const void *subject,
                               rp_arena *arena) {
    for (;;) {
        lowerer l = {.fusion = fusion, .ir = fusion->ir, .group = group};
        l.b = (rp_body_builder){.arena = arena, .extents = fusion->ir->extents, .split_axis = -1};
        l.b.kernel = (rp_kernel){.kind = kind, .axis_count = list.count};
        memcpy(l.b.kernel.axes, list.axes, sizeof list.axes);
        make_body(&l, &list, make, subject);
        int split = l.b.split_axis;
        if (split < 0 || list.count == RP_MAX_AXES || kind == RP_KERNEL_ATTENTION) {
            rp_lowered lowered = {.sources = sorted_set(l.sources)};
            rp_finish_kernel(&l.b, &l.accesses, &lowered);
            return lowered;
        }
        rp_axis *outer = &list.axes[split];
        outer->extent = rp_extent_div(l.b.extents, outer->extent, l.b.split_inner);
        insert_axis(&list, split + 1, (rp_axis){l.b.split_inner, outer->role}, list.origins[split]);
    }
}

rp_lowered rp_lower_group(const rp_fusion *fusion, uint32_t number, rp_arena *arena) {
    const rp_group *group = &fusion->groups.items[number];
    if (group->kind == RP_KERNEL_ATTENTION) {
        const rp_node *node = rp_ir_node(fusion->ir, group->anchor);
        return lower_kernel(fusion, number, group->kind, list_attention_axes(fusion->ir, node),
                            lower_attention, node, arena);
    }
    rp_space space = rp_space_of(fusion, group->anchor);
    return lower_kernel(fusion, number, group->kind, list_axes(fusion, group, &space),
                        lower_members, &space, arena);
}

/* An operand of a matmul, and the axes of it that are stored, the outermost first. */
typedef struct packed_operand {
    const rp_packing *packing;
    const rp_node *matmul;
    axis_list stored;
} packed_operand;

static uint32_t narrow(lowerer *l, uint32_t element, rp_dtype dtype) {
    const rp_instruction *wide = rp_kernel_at(&l->b.kernel, element);
    if (wide->dtype == dtype) {
        return element;
    }
    bool was_narrow = wide->kind == RP_DO_COMPUTE && wide->op == RP_OP_CAST &&
                      rp_kernel_at(&l->b.kernel, wide->operands[0])->dtype == dtype;
    return was_narrow ? wide->operands[0] : compute(l, RP_OP_CAST, dtype, element, 0, 0);
}

static void pack_operand(lowerer *l, const void *subject, const uint32_t *indices) {
    const packed_operand *operand = subject;
    const rp_packing *packing = operand->packing;
    rp_point point;
    memcpy(point.at, indices, sizeof point.at);
    uint32_t element = lower(l, operand->matmul->operands[packing->side], &point, RP_NONE);
    uint32_t index = rp_index_constant(&l->b, 0);
    for (int i = 0; i < operand->stored.count; i++) {
        index = rp_index_add(&l->b, indices[operand->stored.origins[i]], index,
                             operand->stored.axes[i].extent);
    }
    RP_PUSH(l->b.arena, &l->sources, operand->matmul->source);
    store_at(l, bare_buffer(packing->buffer), index, narrow(l, element, packing->dtype), RP_OP_COPY,
             RP_NONE);
}

rp_lowered rp_lower_operand(const rp_fusion *fusion, uint32_t group, const rp_packing *packing,
                            rp_arena *arena) {
    packed_operand operand = {
        packing, rp_ir_node(fusion->ir, fusion->groups.items[group].anchor), {0}};
    rp_type shape = operand.matmul->type;
    int depth = shape.rank - 1 - packing->side;
    int own = shape.rank - 2 + packing->side;
    shape.shape[depth] = rp_ir_type(fusion->ir, operand.matmul->operands[0])->shape[shape.rank - 1];

    int order[RP_MAX_RANK] = {packing->outer == RP_AXIS_REDUCED ? depth : own};
    int count = 1;
    for (int axis = 0; packing->has_batch && axis < shape.rank - 2; axis++) {
        order[count++] = axis;
    }
    order[count++] = depth + own - order[0];
    for (int i = 0; i < count; i++) {
        if (shape.shape[order[i]] != 1) {
            insert_axis(&operand.stored, operand.stored.count,
                        (rp_axis){shape.shape[order[i]], RP_AXIS_PARALLEL}, order[i]);
        }
    }
    return lower_kernel(fusion, group, RP_KERNEL_MAP, operand.stored, pack_operand, &operand,
                        arena);
}
