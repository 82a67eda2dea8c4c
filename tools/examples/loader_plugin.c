/* A data loader that lives beside the device, so that a training step needs no upload at all:
 *
 *     LOADER_FILE=data.safetensors reprise serve --plugin build/lib/loader-plugin.so
 *
 * The file has the tensors "x" and "y", with equally many rows. The op "loader.next" has no inputs,
 * and gives the next rows of both: as many as its results have room for, wrapping round at the end.
 * All sessions draw from the same sequence. */
#include <reprise/custom.h>
#include <reprise/tensor_file.h>

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    COLUMNS = 2
};

static const char *const names[COLUMNS] = {"x", "y"};

typedef struct loader {
    rp_archive *archive;
    const rp_array *columns[COLUMNS];
    uint64_t row_count;
    _Atomic uint64_t rows_given;
} loader;

static bool has_rows_of(const rp_array *batch, const rp_array *column) {
    bool same = batch->dtype == column->dtype && batch->shape.rank == column->shape.rank;
    for (int axis = 1; same && axis < column->shape.rank; axis++) {
        same = batch->shape.extents[axis] == column->shape.extents[axis];
    }
    return same;
}

/* The graph chooses the types of the results, and the graph comes from a client. */
static rp_status check_call(const loader *data, const rp_custom_call *call) {
    if (call->input_count != 0 || call->output_count != COLUMNS) {
        return rp_fail(RP_INVALID_ARGUMENT, "it takes no inputs and gives two results");
    }
    for (int k = 0; k < COLUMNS; k++) {
        if (!has_rows_of(&call->outputs[k], data->columns[k]) ||
            call->outputs[k].shape.extents[0] != call->outputs[0].shape.extents[0]) {
            return rp_fail(RP_INVALID_ARGUMENT, "result %d is not a batch of the %s rows of \"%s\"",
                           k, rp_dtype_name(data->columns[k]->dtype), names[k]);
        }
    }
    return RP_OK;
}

static rp_status next_batch(const rp_custom_call *call) {
    loader *data = call->context;
    RP_TRY(check_call(data, call));
    uint64_t rows = (uint64_t)call->outputs[0].shape.extents[0];
    uint64_t first = atomic_fetch_add(&data->rows_given, rows);
    for (int k = 0; k < COLUMNS; k++) {
        const rp_array *column = data->columns[k];
        size_t size =
            (size_t)rp_array_count(column) / data->row_count * rp_dtype_size(column->dtype);
        for (uint64_t row = 0; size > 0 && row < rows; row++) {
            memcpy((char *)call->outputs[k].data + row * size,
                   (const char *)column->data + (first + row) % data->row_count * size, size);
        }
    }
    return RP_OK;
}

static rp_status open_loader(const char *path, loader *data) {
    RP_TRY(rp_archive_load(path, &data->archive));
    for (int k = 0; k < COLUMNS; k++) {
        const rp_array *column = data->columns[k] = rp_archive_find(data->archive, names[k]);
        if (!column || column->shape.rank == 0 || column->shape.extents[0] == 0) {
            return rp_fail(RP_NOT_FOUND, "%s has no rows named \"%s\"", path, names[k]);
        }
        uint64_t rows = (uint64_t)column->shape.extents[0];
        if (k > 0 && rows != data->row_count) {
            return rp_fail(RP_INVALID_ARGUMENT, "%s: \"%s\" has %" PRIu64 " rows, not %" PRIu64,
                           path, names[k], rows, data->row_count);
        }
        data->row_count = rows;
    }
    return RP_OK;
}

rp_status rp_plugin_initialize(void) {
    static loader data;
    const char *path = getenv("LOADER_FILE");
    if (data.archive) {
        return rp_fail(RP_INVALID_ARGUMENT, "it is loaded already");
    }
    if (!path) {
        return rp_fail(RP_INVALID_ARGUMENT, "LOADER_FILE must name a safetensors file");
    }
    RP_TRY(open_loader(path, &data));
    const rp_custom_definition op = {.size = sizeof op, .handler = next_batch, .context = &data};
    return rp_custom_register("loader.next", &op);
}
