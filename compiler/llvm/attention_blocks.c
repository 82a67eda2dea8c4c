/* Moving and multiplying the blocks of attention. */
#include "compiler/llvm/attention.h"

#include "base/arithmetic.h"

enum {
    MOST_ROWS = 8,
    MOST_VECTORS = 2
};

matrix area(const attention *a, rp_area which) {
    builder *b = a->b;
    const rp_area_layout *layout = &a->blocking->areas[which];
    ref offset = number(b, layout->offset);
    if (which >= RP_AREA_KEYS) {
        ref blocks = with(b, LLVMUDiv, a->keys.begin, a->blocking->keys);
        offset = plus(b, offset, with(b, LLVMMul, blocks, a->blocking->key_block_size));
    }
    return (matrix){element_at(b, a->element, b->scratch, offset), layout->columns, 1};
}

static matrix from_corner(const attention *a, matrix m, ref row, ref column) {
    builder *b = a->b;
    m.start = element_at(b, a->element, m.start, with(b, LLVMMul, row, m.row_stride));
    m.start = element_at(b, a->element, m.start, with(b, LLVMMul, column, m.column_stride));
    return m;
}

ref read_at(const attention *a, matrix m, ref row, ref column, int count) {
    return load(a->b, a->element, count, from_corner(a, m, row, column).start, NULL);
}

void write_at(const attention *a, matrix m, ref row, ref column, ref x) {
    store(a->b, x, from_corner(a, m, row, column).start, NULL);
}

void fill(const attention *a, rp_area which, double value) {
    builder *b = a->b;
    const rp_area_layout *layout = &a->blocking->areas[which];
    matrix all = area(a, which);
    ref x = splat(b, LLVMConstReal(a->element, value), a->panel);
    FOR(b, at, number(b, 0), number(b, layout->rows * layout->columns), a->panel) {
        write_at(a, all, number(b, 0), at.index, x);
    }
}

static span block_along(const attention *a, rp_axis_role role) {
    return role == RP_AXIS_ROW ? a->queries : role == RP_AXIS_COLUMN ? a->keys : a->all[role];
}

static rp_lanes lanes_along(const attention *a, span columns) {
    return columns.axes ? a->b->tiling->lanes : SCALAR;
}

static ref rounded_up(builder *b, ref x, int power_of_two) {
    return with(b, LLVMAnd, with(b, LLVMAdd, x, power_of_two - 1), -power_of_two);
}

/* Rows past the end are multiplied too, and stale subnormals there would be slow. */
void pack(const attention *a, rp_part operand, rp_area to) {
    builder *b = a->b;
    span rows = block_along(a, rp_part_describe(operand)->rows);
    span columns = block_along(a, rp_part_describe(operand)->columns);
    matrix copy = area(a, to);
    site start = inner_site(b, &a->head);
    start.wanted = rp_kernel_needs(b->kernel, a->parts.operands[operand], b->arena);
    evaluate(b, &start);
    FOR(b, row, number(b, 0), rounded_up(b, length_of(b, rows), a->panel), 1) {
        site line = inner_site(b, &start);
        ref position = plus(b, rows.begin, row.index);
        place(b, &line, rows.axes,
              rows.grain % a->panel ? least(b, position, with(b, LLVMSub, rows.end, 1)) : position);
        WALK(b, strip, &line, columns, lanes_along(a, columns)) {
            ref x = vector_at(b, &strip.site, a->parts.operands[operand]);
            write_at(a, copy, row.index, minus(b, strip.position, columns.begin),
                     strip.site.tail ? choose(b, strip.site.tail, x, real_like(x, 0)) : x);
        }
    }
}

/* The stores that a result goes to, and all that they need. */
static const bool *destinations_of(builder *b, uint32_t result) {
    bool *marked = RP_NEW(b->arena, bool, b->kernel->body.count);
    for (uint32_t i = 0; i < b->kernel->body.count; i++) {
        marked[i] = rp_kernel_at(b->kernel, i)->kind == RP_DO_STORE &&
                    rp_kernel_needs(b->kernel, i, b->arena)[result];
    }
    rp_kernel_mark_inputs(b->kernel, marked);
    return marked;
}

void unpack(const attention *a, rp_area from, rp_part result) {
    builder *b = a->b;
    uint32_t instruction = a->parts.results[result];
    if (instruction == RP_NONE) {
        return;
    }
    span rows = block_along(a, rp_part_describe(result)->rows);
    span columns = block_along(a, rp_part_describe(result)->columns);
    matrix sums = area(a, from);
    site start = a->head;
    start.wanted = destinations_of(b, instruction);
    WALK(b, row, &start, rows, SCALAR) {
        WALK(b, strip, &row.site, columns, lanes_along(a, columns)) {
            strip.site.values[instruction] = read_at(a, sums, minus(b, row.position, rows.begin),
                                                     strip.position, strip.site.lanes);
            evaluate(b, &strip.site);
            emit_stores(b, &strip.site, 0, false);
        }
    }
}

void turn(const attention *a, rp_area from, rp_area to) {
    builder *b = a->b;
    ref zero = number(b, 0);
    ref columns = from == RP_AREA_BIASES ? length_of(b, a->keys)
                                         : number(b, a->blocking->areas[from].columns);
    FOR(b, row, zero, rounded_up(b, length_of(b, a->queries), a->panel), a->lanes) {
        FOR(b, column, zero, columns, a->lanes) {
            matrix square = from_corner(a, area(a, from), row.index, column.index);
            matrix turned = from_corner(a, area(a, to), column.index, row.index);
            ref vectors[MOST_SQUARE];
            for (int i = 0; i < a->lanes; i++) {
                vectors[i] = read_at(a, square, number(b, i), zero, a->lanes);
            }
            transpose(b, vectors, a->lanes);
            for (int i = 0; i < a->lanes; i++) {
                write_at(a, turned, number(b, i), zero, vectors[i]);
            }
        }
    }
}

/* The tile is summed from 0 and added afterwards, so that a long sum is one of short ones. */
void multiply_tile(const attention *a, const tile *t) {
    builder *b = a->b;
    int rows = a->blocking->tile_rows;
    int vectors = t->columns / a->lanes;
    ref zero = number(b, 0);
    ref sums[MOST_ROWS * MOST_VECTORS];
    for (int i = 0; i < rows * vectors; i++) {
        sums[i] = variable(b, LLVMConstNull(vector_of(a->element, a->lanes)));
    }
    FOR(b, step, t->depth_begin, t->depth_end, 1) {
        matrix left = from_corner(a, t->left, t->row, step.index);
        matrix right = from_corner(a, t->right, step.index, t->column);
        for (int i = 0; i < rows * vectors; i++) {
            ref x = read_at(a, left, number(b, i / vectors), zero, 1);
            ref y = read_at(a, right, zero, number(b, i % vectors * a->lanes), a->lanes);
            set(b, sums[i], multiply_add(b, x, y, get(b, sums[i])));
        }
    }
    matrix corner = from_corner(a, t->sums, t->row, t->column);
    for (int i = 0; i < rows * vectors; i++) {
        ref row = number(b, i / vectors);
        ref column = number(b, i % vectors * a->lanes);
        ref sum = get(b, sums[i]);
        write_at(a, corner, row, column,
                 t->adds ? plus(b, read_at(a, corner, row, column, a->lanes), sum) : sum);
    }
}

void multiply_rows(const attention *a, tile t) {
    builder *b = a->b;
    int64_t width = t.sums.row_stride;
    int64_t in_panels = width - width % a->panel;
    if (in_panels > 0) {
        FOR(b, panel, number(b, 0), number(b, in_panels), a->panel) {
            t.column = panel.index;
            t.columns = a->panel;
            multiply_tile(a, &t);
        }
    }
    if (in_panels < width) {
        t.column = number(b, in_panels);
        t.columns = a->lanes;
        multiply_tile(a, &t);
    }
}
