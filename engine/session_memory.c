#include "engine/session_memory.h"

#include "base/arithmetic.h"
#include "base/dtype.h"
#include "engine/hosting.h"
#include "engine/session.h"
#include "engine/transfer.h"

/* Ends a request that was to give `id` new content. An error claims it. `layout` may be NULL. */
static rp_status conclude_write(rp_session *session, rp_tensor_id id, const rp_layout *layout,
                                rp_status status) {
    if (status) {
        rp_claim *claim = rp_claim_create(&session->failures, status);
        rp_tensor_table_claim(&session->tensors, id, layout, claim);
        rp_claim_release(claim);
    }
    return rp_session_answer(session, RP_OK);
}

/* After an error the layout has no bytes. */
static rp_status measure(rp_dtype dtype, rp_shape shape, rp_layout *out_layout) {
    *out_layout = (rp_layout){dtype, shape, 0};
    return rp_array_measure(dtype, shape, &out_layout->bytes);
}

static rp_medium *medium_of(const rp_session *session) {
    return session->programs->backend->medium;
}

/* Tensors */

rp_status rp_session_upload(rp_client *client, rp_tensor_id id, const rp_array *array) {
    RP_REQUIRE(client);
    RP_REQUIRE(array);
    rp_layout layout;
    rp_status status = measure(array->dtype, array->shape, &layout);
    if (layout.bytes > 0) {
        RP_REQUIRE(array->data);
    }
    rp_session *session = rp_session_enter_to_upload(client);
    rp_stored_tensor *tensor = NULL;
    status = status ? status : rp_tensor_table_renew(&session->tensors, id, &layout, &tensor);
    if (!status && layout.bytes > 0) {
        rp_medium *medium = medium_of(session);
        status = medium->write(medium, rp_stored_tensor_data(tensor), array->data, layout.bytes);
    }
    return conclude_write(session, id, &layout, status);
}

void rp_engine_upload_block(rp_client *session, rp_tensor_id id, const rp_array *array,
                            rp_block *block) {
    const rp_layout layout = {array->dtype, array->shape, block->size};
    rp_session *entered = rp_session_enter_to_upload(session);
    rp_status_free(rp_tensor_table_remove(&entered->tensors, id));
    rp_allocation *allocation = NULL;
    rp_status status = rp_allocation_adopt(&entered->tensors.heap, block, &allocation);
    status = status ? status : rp_tensor_table_put(&entered->tensors, id, allocation, 0, &layout);
    rp_allocation_release(allocation);
    conclude_write(entered, id, &layout, status);
}

void rp_engine_refuse_upload(rp_client *session, rp_tensor_id id, rp_status cause) {
    conclude_write(rp_session_enter(session), id, NULL, cause);
}

static rp_status repeat_element(rp_medium *medium, char *data, const rp_layout *layout,
                                uint64_t element) {
    if (element == 0) {
        return medium->clear(medium, data, layout->bytes);
    }
    uint64_t first = 0;
    size_t done = rp_dtype_size(layout->dtype);
    rp_bits_store(layout->dtype, &first, 0, element);
    RP_TRY(medium->write(medium, data, &first, done));
    for (; done < layout->bytes; done *= 2) {
        size_t left = layout->bytes - done;
        RP_TRY(medium->copy(medium, data + done, data, done < left ? done : left));
    }
    return RP_OK;
}

rp_status rp_session_fill(rp_client *client, rp_tensor_id id, rp_dtype dtype, const rp_shape *shape,
                          uint64_t element) {
    RP_REQUIRE(client);
    RP_REQUIRE(shape);
    rp_layout layout;
    rp_status status = measure(dtype, *shape, &layout);
    rp_session *session = rp_session_enter_to_upload(client);
    rp_stored_tensor *tensor = NULL;
    status = status ? status : rp_tensor_table_renew(&session->tensors, id, &layout, &tensor);
    if (!status && layout.bytes > 0) {
        status =
            repeat_element(medium_of(session), rp_stored_tensor_data(tensor), &layout, element);
    }
    return conclude_write(session, id, &layout, status);
}

rp_status rp_session_alias(rp_client *client, rp_tensor_id id, rp_tensor_id source) {
    RP_REQUIRE(client);
    rp_session *session = rp_session_enter(client);
    return conclude_write(session, id, NULL,
                          rp_tensor_table_view(&session->tensors, id, source, 0, NULL));
}

rp_status rp_session_release(rp_client *client, rp_tensor_id id) {
    RP_REQUIRE(client);
    rp_session *session = rp_session_enter(client);
    return rp_session_conclude(session, rp_tensor_table_remove(&session->tensors, id));
}

/* Buffers */

rp_status rp_session_allocate(rp_client *client, rp_tensor_id id, uint64_t size) {
    RP_REQUIRE(client);
    rp_layout layout = {0};
    rp_status status = rp_buffer_size_check(size);
    status = status ? status : measure(RP_U8, RP_SHAPE((rp_dim)size), &layout);
    rp_session *session = rp_session_enter(client);
    rp_stored_tensor *tensor = NULL;
    status = status ? status : rp_tensor_table_renew(&session->tensors, id, &layout, &tensor);
    if (!status) {
        rp_gaps_cover(&tensor->allocation->gaps, size, NULL);
    }
    return conclude_write(session, id, &layout, status);
}

rp_status rp_session_view(rp_client *client, rp_tensor_id id, rp_tensor_id source, uint64_t offset,
                          rp_dtype dtype, const rp_shape *shape) {
    RP_REQUIRE(client);
    RP_REQUIRE(shape);
    rp_layout layout;
    rp_status status = measure(dtype, *shape, &layout);
    rp_session *session = rp_session_enter(client);
    status = status ? status : rp_tensor_table_view(&session->tensors, id, source, offset, &layout);
    return conclude_write(session, id, NULL, status);
}

rp_status rp_session_write_region(rp_client *client, rp_tensor_id id, const rp_region *region,
                                  const void *data) {
    RP_REQUIRE(client);
    RP_REQUIRE(region);
    if (rp_region_bytes(region) > 0) {
        RP_REQUIRE(data);
    }
    rp_session *session = rp_session_enter_to_upload(client);
    rp_stored_tensor *tensor = rp_tensor_table_find(&session->tensors, id);
    if (tensor) {
        rp_tensor_write_region(tensor, region, data, &session->failures);
    }
    return rp_session_conclude(session, tensor ? RP_OK : rp_tensor_missing(id));
}

void rp_engine_refuse_write(rp_client *session, rp_tensor_id id, const rp_region *region,
                            rp_status cause) {
    rp_session *entered = rp_session_enter(session);
    rp_stored_tensor *tensor = rp_tensor_table_find(&entered->tensors, id);
    if (tensor) {
        rp_tensor_fail_write(tensor, region, cause, &entered->failures);
    }
    rp_session_conclude(entered, tensor ? RP_OK : cause);
}

rp_status rp_session_copy(rp_client *client, rp_tensor_id id, rp_tensor_id source) {
    RP_REQUIRE(client);
    rp_session *session = rp_session_enter_to_upload(client);
    rp_stored_tensor *tensor = rp_tensor_table_find(&session->tensors, id);
    const rp_stored_tensor *original = rp_tensor_table_find(&session->tensors, source);
    if (tensor && original) {
        rp_tensor_copy_bytes(tensor, original, &session->failures);
    } else if (tensor) {
        rp_tensor_fail_write(tensor, NULL, rp_tensor_missing(source), &session->failures);
    }
    return rp_session_conclude(session, tensor ? RP_OK : rp_tensor_missing(id));
}

rp_status rp_session_is_exclusive(rp_client *client, rp_tensor_id id, bool *out_exclusive) {
    RP_REQUIRE(client);
    RP_REQUIRE(out_exclusive);
    rp_session *session = rp_session_enter(client);
    const rp_stored_tensor *tensor = rp_tensor_table_find(&session->tensors, id);
    *out_exclusive = tensor && tensor->allocation && rp_allocation_is_exclusive(tensor->allocation);
    return rp_session_answer(session, tensor ? RP_OK : rp_tensor_missing(id));
}

rp_status rp_session_trim(rp_client *client) {
    RP_REQUIRE(client);
    rp_session *session = rp_session_enter(client);
    rp_memory_trim(session->tensors.heap.memory);
    return rp_session_conclude(session, RP_OK);
}

/* Weak references */

rp_status rp_session_weaken(rp_client *client, rp_weak_id weak, rp_tensor_id source) {
    RP_REQUIRE(client);
    rp_session *session = rp_session_enter(client);
    const rp_stored_tensor *tensor = rp_tensor_table_find(&session->tensors, source);
    return rp_session_conclude(session, tensor ? rp_weak_table_add(&session->weak, weak, tensor)
                                               : rp_tensor_missing(source));
}

rp_status rp_session_release_weak(rp_client *client, rp_weak_id weak) {
    RP_REQUIRE(client);
    rp_session *session = rp_session_enter(client);
    return rp_session_conclude(session, rp_weak_table_remove(&session->weak, weak));
}

rp_status rp_session_upgrade(rp_client *client, rp_tensor_id id, rp_weak_id weak, bool *out_alive) {
    RP_REQUIRE(client);
    RP_REQUIRE(out_alive);
    rp_session *session = rp_session_enter(client);
    return rp_session_answer(
        session, rp_weak_table_upgrade(&session->weak, weak, &session->tensors, id, out_alive));
}

/* Reads */

rp_status rp_session_read(rp_client *client, rp_tensor_id id, rp_array *out_array) {
    RP_REQUIRE(client);
    RP_REQUIRE(out_array);
    rp_session *session = rp_session_enter(client);
    return rp_session_answer(session, rp_tensors_read(&session->tensors, &id, 1, out_array));
}

rp_status rp_session_read_region(rp_client *client, rp_tensor_id id, const rp_region *region,
                                 void *out_data) {
    RP_REQUIRE(client);
    RP_REQUIRE(region);
    if (rp_region_bytes(region) > 0) {
        RP_REQUIRE(out_data);
    }
    rp_session *session = rp_session_enter(client);
    const rp_stored_tensor *tensor = rp_tensor_table_find(&session->tensors, id);
    return rp_session_answer(session, tensor ? rp_tensor_read_region(tensor, region, out_data)
                                             : rp_tensor_missing(id));
}

uint64_t rp_engine_measure_read(rp_client *session, const rp_tensor_id *ids, size_t count) {
    rp_session *entered = rp_session_enter(session);
    uint64_t total = 0;
    for (size_t index = 0; index < count; index++) {
        const rp_stored_tensor *tensor = rp_tensor_table_find(&entered->tensors, ids[index]);
        bool has_bytes = tensor && tensor->allocation && tensor->allocation->data;
        if (has_bytes && !rp_checked_add(total, tensor->layout.bytes, &total)) {
            total = UINT64_MAX;
        }
    }
    rp_session_answer(entered, RP_OK);
    return total;
}

/* All earlier work is done by the time a read starts, so the read is done at once too. */
typedef struct finished_read {
    rp_status status;
    size_t count;
    rp_array arrays[];
} finished_read;

rp_status rp_session_start_read(rp_client *client, const rp_tensor_id *ids, size_t count,
                                rp_pending_read **out_read) {
    RP_REQUIRE(client);
    RP_REQUIRE(out_read);
    if (count > 0) {
        RP_REQUIRE(ids);
    }
    RP_TRY(rp_read_count_check(count));
    finished_read *read = malloc(sizeof *read + count * sizeof *read->arrays);
    if (!read) {
        return rp_out_of_memory();
    }
    rp_session *session = rp_session_enter(client);
    read->status = rp_tensors_read(&session->tensors, ids, count, read->arrays);
    read->count = read->status ? 0 : count;
    *out_read = (rp_pending_read *)read;
    return rp_session_answer(session, RP_OK);
}

bool rp_session_poll_read(rp_client *client, rp_pending_read *read) {
    (void)client, (void)read;
    return true;
}

rp_status rp_session_finish_read(rp_client *client, rp_pending_read *read, rp_array *out_arrays) {
    RP_REQUIRE(client);
    RP_REQUIRE(read);
    finished_read *finished = (finished_read *)read;
    for (size_t index = 0; index < finished->count; index++) {
        if (out_arrays) {
            out_arrays[index] = finished->arrays[index];
        } else {
            rp_array_release(&finished->arrays[index]);
        }
    }
    rp_status status = finished->status;
    free(finished);
    return status;
}

/* Host memory */

static rp_status require_host_memory(const rp_client *client) {
    return medium_of((const rp_session *)client)->is_host
               ? RP_OK
               : rp_fail(RP_UNSUPPORTED, "this device cannot share the host's memory");
}

static rp_status put_loan(rp_tensor_table *tensors, rp_tensor_id id, const rp_host_memory *memory,
                          const rp_layout *layout) {
    rp_allocation *allocation = rp_allocation_borrow(&tensors->heap, memory, layout->bytes);
    if (!allocation) {
        return rp_out_of_memory();
    }
    rp_status status = rp_tensor_table_put(tensors, id, allocation, 0, layout);
    if (status) {
        allocation->loan->memory.give_back = NULL;
    }
    rp_allocation_release(allocation);
    return status;
}

rp_status rp_session_borrow(rp_client *client, rp_tensor_id id, const rp_host_memory *memory) {
    RP_REQUIRE(client);
    RP_REQUIRE(memory);
    RP_REQUIRE(memory->array.data);
    RP_TRY(require_host_memory(client));
    rp_layout layout;
    RP_TRY(measure(memory->array.dtype, memory->array.shape, &layout));
    if ((uintptr_t)memory->array.data % rp_dtype_size(layout.dtype) != 0) {
        return rp_fail(RP_INVALID_ARGUMENT, "the address %p is not aligned for elements of %s",
                       memory->array.data, rp_dtype_name(layout.dtype));
    }
    rp_session *session = rp_session_enter(client);
    return rp_session_answer(session, put_loan(&session->tensors, id, memory, &layout));
}

rp_status rp_session_expose(rp_client *client, rp_tensor_id id, rp_array *out_array) {
    RP_REQUIRE(client);
    RP_REQUIRE(out_array);
    RP_TRY(require_host_memory(client));
    rp_session *session = rp_session_enter(client);
    rp_status status = rp_tensors_require_content(&session->tensors, &id, 1);
    if (!status) {
        const rp_stored_tensor *tensor = rp_tensor_table_find(&session->tensors, id);
        *out_array =
            (rp_array){tensor->layout.dtype, tensor->layout.shape, rp_stored_tensor_data(tensor)};
    }
    return rp_session_answer(session, status);
}
