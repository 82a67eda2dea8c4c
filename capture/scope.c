/* Beginning and ending scopes. */
#include "capture/scope.h"

#include "capture/precedent.h"
#include "capture/streams.h"
#include "engine/custom.h"
#include "reprise/stream.h"

#include <stdlib.h>

static _Thread_local rp_scope *innermost;

rp_capture *rp_scope_for(const rp_device *device) {
    rp_scope *scope = innermost;
    while (scope && scope->capture.device != device) {
        scope = scope->next;
    }
    return scope ? &scope->capture : NULL;
}

bool rp_scope_is_open(const rp_capture *capture) {
    const rp_scope *scope = innermost;
    while (scope && &scope->capture != capture) {
        scope = scope->next;
    }
    return scope;
}

static void mark(rp_capture *scope, pthread_t served) {
    if (scope && !rp_capture_has_failed(scope)) {
        scope->head.serves = served;
    }
}

void rp_scope_free(rp_scope *scope) {
    rp_capture_clear(&scope->capture);
    free(scope);
}

rp_status rp_device_submit(rp_device *device) {
    RP_TRY(rp_refuse_handlers());
    rp_capture *scope = rp_scope_for(device);
    return scope ? rp_scope_cut(rp_scope_of(scope), RP_NONE) : RP_OK;
}

/* For rp_scope_end to report. */
static rp_capture *failed_scope(rp_status status) {
    rp_capture *capture = rp_capture_begin();
    rp_capture_fail(capture, "scope_begin", status);
    return capture;
}

rp_capture *rp_scope_begin(rp_device *device) {
    rp_status refusal =
        device ? rp_refuse_handlers() : rp_fail(RP_INVALID_ARGUMENT, "the device is NULL");
    if (refusal) {
        return failed_scope(refusal);
    }
    rp_capture *outer = rp_scope_for(device);
    rp_status outer_failure = rp_device_submit(device);
    const void *site = __builtin_return_address(0);
    rp_scope *scope = rp_streams_take_scope(device, site);
    if (scope) {
        *scope = (rp_scope){
            .capture = scope->capture, .next = innermost, .site = site, .least_rhythm = UINT64_MAX};
    }
    if (!scope || !rp_capture_restart(&scope->capture)) {
        rp_status_free(outer_failure);
        rp_streams_put_scope(device, scope);
        return failed_scope(rp_out_of_memory());
    }
    scope->capture.device = rp_device_retain(device);
    scope->nest = outer ? rp_scope_of(outer)->nest : scope->capture.serial;
    scope->half_full = device->streams->queue_length / 2;
    innermost = scope;
    mark(outer, 0);
    mark(&scope->capture, pthread_self());
    if (outer_failure) {
        rp_capture_fail(&scope->capture, __func__, outer_failure);
    }
    return &scope->capture;
}

static void settle_debts(rp_scope *scope, rp_status failure) {
    rp_device *device = scope->capture.device;
    rp_streams_lock(device);
    for (uint32_t i = 0; i < scope->loans.count; i++) {
        rp_loan_end(scope->loans.items[i], device);
    }
    for (uint32_t i = 0; failure && i < scope->assigned.count; i++) {
        rp_handle *handle = scope->ties.items[scope->assigned.items[i]].handle;
        if (!handle->has_content) {
            rp_handle_settle(handle, rp_status_copy(failure));
        }
    }
    rp_streams_unlock(device);
    for (uint32_t i = 0; i < scope->ties.count; i++) {
        rp_tensor_release(&scope->ties.items[i].handle->tensor);
    }
}

rp_status rp_scope_end(rp_capture *scope) {
    RP_REQUIRE(scope);
    if (!rp_scope_is_open(scope)) {
        return !scope->device && rp_capture_has_failed(scope)
                   ? rp_capture_end(scope, NULL)
                   : rp_fail(RP_INVALID_ARGUMENT,
                             "rp_scope_end: this is no open scope of the calling thread");
    }
    rp_device *device = scope->device;
    if (rp_scope_for(device) != scope) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "rp_scope_end: a scope that began inside this one is still open");
    }
    rp_scope *ending = rp_scope_of(scope);
    rp_status status = rp_scope_cut_last(ending);
    rp_scope **link = &innermost;
    while (*link != ending) {
        link = &(*link)->next;
    }
    *link = ending->next;
    mark(scope, 0);
    mark(rp_scope_for(device), pthread_self());
    settle_debts(ending, status);
    rp_precedent_conclude(scope, device->streams->queue_length / 2);
    rp_streams_put_scope(device, ending);
    rp_device_release(device);
    return status;
}
