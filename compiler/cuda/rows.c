/* Reductions, scans, scatters and sorts: kernels in which several workers share each row. None uses
 * an atomic operation, so the order of every sum is fixed by the description. */
#include "compiler/cuda/printer.h"

#include "compiler/shape.h"
#include "compiler/tiling.h"

/* An f32 sum to which a worker may add more terms than this is kept in an f64, so that it never
 * stalls. */
enum {
    LONG_SUM = 512
};

static uint32_t reduced_axes(const rp_printer *p) {
    return rp_kernel_axes(p->kernel, RP_AXIS_REDUCED);
}

static const char *row_length(const rp_printer *p) {
    return rp_cuda_length(p, reduced_axes(p));
}

static void take_row(rp_printer *p) {
    rp_cuda_take_position(p, rp_kernel_axes(p->kernel, RP_AXIS_PARALLEL), "row");
    rp_cuda_evaluate(p, NULL);
}

/* Threads past the last row must still reach every barrier, so they repeat it and store nothing. */
static void begin_shared_row(rp_printer *p) {
    const rp_grid *grid = &p->grid;
    rp_cuda_begin_kernel(p);
    rp_cuda_take_words(p);
    rp_cuda_line(p, "const int worker = threadIdx.x / %d %% %d;", grid->spacing, grid->workers);
    rp_cuda_line(p, "const i64 task = first + i64(blockIdx.x) * %d + threadIdx.x %s;", grid->tasks,
                 grid->spacing > 1 ? RP_TEXT(p, "%% %d", grid->spacing)
                                   : RP_TEXT(p, "/ %d", grid->workers));
    rp_cuda_line(p, "const bool active = task < end;");
    rp_cuda_line(p, "const i64 row = active ? task : end - 1;");
    take_row(p);
}

static void begin_share(rp_printer *p) {
    rp_cuda_begin(p, "for (i64 at = worker; at < %s; at += %d)", row_length(p), p->grid.workers);
    rp_cuda_take_position(p, reduced_axes(p), "at");
}

/* Those that are made for each element, or else those for each row. */
static void print_stores(rp_printer *p, bool of_elements, const bool *wanted,
                         const char *condition) {
    for (uint32_t i = 0; i < p->kernel->body.count; i++) {
        const rp_instruction *store = rp_kernel_at(p->kernel, i);
        bool is_of_elements =
            p->kernel->kind != RP_KERNEL_REDUCE || (store->axes & reduced_axes(p));
        if (store->kind == RP_DO_STORE && is_of_elements == of_elements && (!wanted || wanted[i])) {
            rp_cuda_store(p, store, condition);
        }
    }
}

/* Accumulators */

static rp_dtype accumulator_type(const rp_printer *p, const rp_instruction *fold) {
    int64_t length = rp_kernel_length(p->kernel, reduced_axes(p));
    bool is_long = length < 0 || length / p->grid.workers > LONG_SUM;
    return is_long && fold->op == RP_OP_ADD && fold->dtype == RP_F32 ? RP_F64 : fold->dtype;
}

static void declare_accumulator(rp_printer *p, uint32_t number) {
    const rp_instruction *fold = rp_kernel_at(p->kernel, number);
    rp_dtype dtype = accumulator_type(p, fold);
    rp_cuda_line(p, "%s total%u = %s;", rp_dtype_name(dtype), number,
                 rp_cuda_constant(p, dtype, rp_combiner_identity(fold->op, dtype)));
}

static const char *term_of(const rp_printer *p, const rp_instruction *fold) {
    rp_dtype dtype = accumulator_type(p, fold);
    const char *term = rp_cuda_value(p, fold->operands[0]);
    return dtype == fold->dtype ? term : RP_TEXT(p, "%s(%s)", rp_dtype_name(dtype), term);
}

static const char *combiner_of(const rp_printer *p, const rp_instruction *fold) {
    rp_dtype dtype = accumulator_type(p, fold);
    const char *type = rp_dtype_name(dtype);
    return RP_TEXT(p, "[](%s a, %s b) -> %s { return %s; }", type, type, type,
                   rp_cuda_apply(p, fold->op, dtype, "a", "b"));
}

/* Reductions */

static void print_sweep(rp_printer *p, const rp_sweeps *sweeps, uint32_t number) {
    const rp_grid *grid = &p->grid;
    rp_indices folds = {0};
    for (uint32_t i = 0; i < p->kernel->body.count; i++) {
        if (rp_kernel_at(p->kernel, i)->kind == RP_DO_REDUCE && sweeps->after[i] == number + 1) {
            RP_PUSH(p->arena, &folds, i);
            declare_accumulator(p, i);
        }
    }
    begin_share(p);
    rp_cuda_evaluate(p, sweeps->needed[number]);
    for (uint32_t i = 0; i < folds.count; i++) {
        const rp_instruction *fold = rp_kernel_at(p->kernel, folds.items[i]);
        const char *total = RP_TEXT(p, "total%u", folds.items[i]);
        rp_cuda_line(
            p, "%s = %s;", total,
            rp_cuda_apply(p, fold->op, accumulator_type(p, fold), total, term_of(p, fold)));
    }
    print_stores(p, true, sweeps->needed[number], "active");
    rp_cuda_end(p);
    for (uint32_t i = 0; i < folds.count; i++) {
        rp_cuda_define(p, folds.items[i],
                       RP_TEXT(p, "fold<%d, %d, %d>(total%u, %s)", grid->threads, grid->workers,
                               grid->spacing, folds.items[i],
                               combiner_of(p, rp_kernel_at(p->kernel, folds.items[i]))));
    }
    rp_cuda_evaluate(p, NULL);
}

/* Whether a row's result may replace something that all its workers load. */
static bool may_update_in_place(const rp_printer *p) {
    const rp_instruction *first = p->kernel->body.items;
    const rp_instruction *end = first + p->kernel->body.count;
    for (const rp_instruction *store = first; store < end; store++) {
        bool is_of_rows = store->kind == RP_DO_STORE && !(store->axes & reduced_axes(p));
        for (const rp_instruction *load = first; is_of_rows && load < end; load++) {
            if (load->kind == RP_DO_LOAD && load->operands[0] == store->operands[0] &&
                load->dtype == store->dtype) {
                return true;
            }
        }
    }
    return false;
}

void rp_cuda_print_reduction(rp_printer *p) {
    rp_sweeps sweeps = rp_plan_sweeps(p->kernel, false, p->arena);
    begin_shared_row(p);
    for (uint32_t number = 0; number < sweeps.count; number++) {
        print_sweep(p, &sweeps, number);
    }
    if (p->grid.workers > 1 && may_update_in_place(p)) {
        rp_cuda_line(p, "__syncthreads();");
    }
    print_stores(p, false, NULL, "active && worker == 0");
    rp_cuda_end(p);
}

/* Workers past the end of the row repeat its last element, which only reaches those after them. */
void rp_cuda_print_scan(rp_printer *p) {
    uint32_t number = rp_kernel_find(p->kernel, RP_DO_SCAN);
    const rp_instruction *scan = rp_kernel_at(p->kernel, number);
    const char *length = row_length(p);
    begin_shared_row(p);
    declare_accumulator(p, number);
    rp_cuda_begin(p, "for (i64 start = 0; start < %s; start += %d)", length, p->grid.workers);
    rp_cuda_line(p, "const bool inside = start + worker < %s;", length);
    rp_cuda_line(p, "const i64 at = inside ? start + worker : %s - 1;", length);
    rp_cuda_take_position(p, reduced_axes(p), "at");
    rp_cuda_evaluate(p, NULL);
    rp_cuda_define(p, number,
                   RP_TEXT(p, "scan<%d, %d>(%s, total%u, %s)", p->grid.threads, p->grid.workers,
                           term_of(p, scan), number, combiner_of(p, scan)));
    rp_cuda_evaluate(p, NULL);
    print_stores(p, true, NULL, "active && inside");
    rp_cuda_end(p);
    rp_cuda_end(p);
}

/* Each element of a row belongs to one worker, which applies the updates to it in order. */
void rp_cuda_print_scatter(rp_printer *p) {
    const rp_kernel *kernel = p->kernel;
    uint32_t index = rp_kernel_at(kernel, rp_kernel_find(kernel, RP_DO_STORE))->operands[0];
    const char *rows = rp_cuda_length(p, rp_kernel_axes(kernel, RP_AXIS_PARALLEL));
    int workers = p->grid.workers;
    rp_cuda_begin_kernel(p);
    rp_cuda_line(p, "const i64 task = first + i64(blockIdx.x) * %d + threadIdx.x;",
                 p->grid.threads);
    rp_cuda_line(p, "if (task >= end) return;");
    rp_cuda_take_words(p);
    rp_cuda_line(p, "const i64 row = task%s;",
                 workers > 1 ? RP_TEXT(p, " %% %s, worker = task / %s", rows, rows) : "");
    take_row(p);
    rp_cuda_begin(p, "for (i64 at = 0; at < %s; at++)", row_length(p));
    rp_cuda_take_position(p, reduced_axes(p), "at");
    if (workers > 1) {
        rp_cuda_evaluate(p, rp_kernel_needs(kernel, index, p->arena));
        rp_cuda_line(p, "if (%s %% %d != worker) continue;",
                     rp_cuda_terms(p, rp_kernel_at(kernel, index), reduced_axes(p)), workers);
    }
    rp_cuda_evaluate(p, NULL);
    print_stores(p, true, NULL, NULL);
    rp_cuda_end(p);
    rp_cuda_end(p);
}

void rp_cuda_print_sort(rp_printer *p) {
    uint32_t number = rp_kernel_find(p->kernel, RP_DO_SORT);
    const rp_instruction *sort = rp_kernel_at(p->kernel, number);
    const char *length = row_length(p);
    begin_shared_row(p);
    rp_cuda_line(p, "Keyed *scratch = (Keyed *)words[%u] + 2 * row * %s;",
                 p->kernel->argument_count - 1, length);
    begin_share(p);
    rp_cuda_evaluate(p, rp_kernel_needs(p->kernel, number, p->arena));
    rp_cuda_line(p, "scratch[at] = {%ssort_key(%s), at};", sort->immediate ? "~" : "",
                 rp_cuda_number(p, sort->operands[0]));
    rp_cuda_end(p);
    rp_cuda_line(p, "const Keyed *sorted = merge_sort(scratch, scratch + %s, %s);", length, length);
    begin_share(p);
    rp_cuda_define(p, number, "sorted[at].position");
    rp_cuda_evaluate(p, RP_NEW(p->arena, bool, p->kernel->body.count));
    print_stores(p, true, NULL, NULL);
    rp_cuda_end(p);
    rp_cuda_end(p);
}
