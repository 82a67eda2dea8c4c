/* A tensor on a device, and what streams need to know of it. */
#ifndef RP_CAPTURE_HANDLE_H
#define RP_CAPTURE_HANDLE_H

#include "capture/device.h"

#include <sys/queue.h>

/* The content of a scope's value. While it is on loan, its id is that of the lender. Whoever is
 * about to change the lender recalls the loan, which gives it an alias of its own. So queued ops
 * see the content of the time when they were called, at no cost where nothing changes. */
typedef struct rp_loan {
    rp_tensor_id id;
    uint32_t value;
    struct rp_handle *lender; /* NULL if the id was the scope's own from the start */
    atomic_bool recalled;
    LIST_ENTRY(rp_loan) link;
} rp_loan;

/* Everything but `tensor` is guarded by the lock of the device's streams. */
typedef struct rp_handle {
    rp_tensor tensor;
    bool has_content; /* the device knows its id */
    rp_status
        failure;   /* why it has none; NULL while the scope that keeps it has yet to submit it */
    uint32_t nest; /* the serial of the outermost scope that gradients could have passed it in */
    LIST_HEAD(, rp_loan) loans;
    struct rp_companion *companions;
} rp_handle;

static inline rp_handle *rp_handle_of(rp_tensor *tensor) {
    return (rp_handle *)tensor;
}

/* Without content. NULL without memory. */
rp_handle *rp_handle_create(rp_device *device, rp_dtype dtype, const rp_shape *shape);

/* These need the lock. */
RP_MUST_USE rp_status rp_handle_require_content(const rp_handle *handle);
void rp_handle_lend(rp_handle *handle, rp_loan *loan);
void rp_handle_recall_loans(rp_handle *handle);
/* Consumes `failure`. RP_OK says that the device has been given content for it. */
void rp_handle_settle(rp_handle *handle, rp_status failure);
void rp_loan_end(rp_loan *loan, rp_device *device);

/* The tensor of that name that lives as long as `handle`. It starts as zeros of `type`. */
RP_MUST_USE rp_status rp_handle_companion(rp_handle *handle, const char *name,
                                          const rp_tensor_type *type, rp_tensor **out_tensor);

#endif
