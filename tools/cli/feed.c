#include "cli/feed.h"

#include <inttypes.h>
#include <stdio.h>

static int64_t row_count(const feed *source) {
    return source->rows.shape.extents[0];
}

static rp_status choose_batch_rows(const rp_graph *graph, const rp_slot_info *input,
                                   const text_list *sets, const rp_archive *example, feed *source) {
    const rp_array *example_input = rp_archive_find(example, input->name);
    size_t dim = 0;
    source->batch_rows = input->shape.extents[0];
    if (dim_of_axis(graph, input, 0, &dim)) {
        source->dim = rp_graph_slot(graph, RP_SLOT_DIM, dim).name;
        RP_TRY(find_dim_value(graph, dim, sets, example, &source->batch_rows));
    } else if (source->batch_rows == RP_VARIES && example_input && example_input->shape.rank > 0) {
        source->batch_rows = example_input->shape.extents[0];
    }
    if (source->batch_rows < 1 && source->dim) {
        return rp_fail(RP_INVALID_ARGUMENT, "input \"%s\" needs a batch size: give --set %s=N",
                       input->name, source->dim);
    }
    if (source->batch_rows < 1) {
        return rp_fail(RP_INVALID_ARGUMENT, "input \"%s\" is %s, and no example gives its rows",
                       input->name, input->type);
    }
    return RP_OK;
}

static rp_status count_batches(feed *source) {
    int64_t left_over = row_count(source) % source->batch_rows;
    source->batch_count = row_count(source) / source->batch_rows + (source->dim && left_over);
    if (source->batch_count == 0) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "%s has %" PRId64 " rows, but a batch of input \"%s\" takes %" PRId64,
                       source->path, row_count(source), source->input, source->batch_rows);
    }
    if (left_over && !source->dim) {
        fprintf(stderr,
                "reprise: warning: %s: the last %" PRId64 " rows are left out, since a batch of "
                "input \"%s\" takes exactly %" PRId64 "\n",
                source->path, left_over, source->input, source->batch_rows);
    }
    return RP_OK;
}

/* All rows at once, so that a value that does not fit stops the run before its first step. */
static rp_status convert_rows(const rp_slot_info *input, feed *source) {
    if (source->rows.dtype == input->dtype) {
        return RP_OK;
    }
    rp_array converted = {0};
    RP_TRY(rp_status_prefix(rp_array_convert(&source->rows, input->dtype, &converted),
                            "cannot feed %s to input \"%s\" (%s)", source->path, input->name,
                            input->type));
    rp_array_release(&source->rows);
    source->rows = converted;
    return RP_OK;
}

rp_status feed_open(const rp_graph *graph, const char *text, const text_list *sets,
                    const rp_archive *example, feed *out_feed) {
    assignment given = assignment_of(text);
    size_t index = 0;
    if (!rp_graph_find_slot(graph, RP_SLOT_INPUT, given.name, &index)) {
        return rp_fail(RP_NOT_FOUND, "the graph has no input named \"%s\" to feed", given.name);
    }
    rp_slot_info input = rp_graph_slot(graph, RP_SLOT_INPUT, index);
    *out_feed = (feed){.path = given.value, .input = input.name};
    RP_TRY(rp_npy_load(given.value, &out_feed->rows));
    if (input.shape.rank == 0 || out_feed->rows.shape.rank == 0) {
        return rp_fail(RP_INVALID_ARGUMENT, "cannot feed %s to input \"%s\" (%s): %s has no rows",
                       given.value, input.name, input.type,
                       input.shape.rank == 0 ? "the input" : "the file");
    }
    RP_TRY(convert_rows(&input, out_feed));
    RP_TRY(choose_batch_rows(graph, &input, sets, example, out_feed));
    return count_batches(out_feed);
}

rp_status feed_check_in_step(const feed *a, const feed *b) {
    if (a->input == b->input) {
        return rp_fail(RP_INVALID_ARGUMENT, "input \"%s\" is fed twice", a->input);
    }
    if (a->batch_count != b->batch_count ||
        (a->batch_rows == b->batch_rows && row_count(a) != row_count(b))) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "the feeds differ in length: %s has %" PRId64 " rows in %" PRId64
                       " batches, but %s has %" PRId64 " in %" PRId64,
                       a->path, row_count(a), a->batch_count, b->path, row_count(b),
                       b->batch_count);
    }
    return RP_OK;
}

rp_status feed_bind(const feed *source, int64_t step, rp_replay *replay) {
    rp_array batch = source->rows;
    int64_t row_bytes =
        rp_array_count(&batch) / row_count(source) * (int64_t)rp_dtype_size(batch.dtype);
    int64_t first = step % source->batch_count * source->batch_rows;
    int64_t left = row_count(source) - first;
    batch.shape.extents[0] = left < source->batch_rows ? left : source->batch_rows;
    batch.data = (char *)batch.data + first * row_bytes;
    if (source->dim) {
        RP_TRY(rp_replay_set_integer(replay, source->dim, batch.shape.extents[0]));
    }
    return rp_status_prefix(rp_replay_write(replay, source->input, &batch), "%s", source->path);
}
