/* How a capture is kept. For the files that implement record.h and rp_grad. */
#ifndef RP_CAPTURE_RECORDING_H
#define RP_CAPTURE_RECORDING_H

#include "capture/record.h"

/* What a capture knows of a value, beyond its node. */
typedef struct rp_recorded {
    rp_tensor *tensor;
    const struct rp_custom *custom; /* its hand-written gradient, if it has one */
    struct rp_backward_pass *pass;  /* if it has been a loss */

    /* In a scope. */
    struct rp_loan *loan;  /* its content on the device, if it has any */
    bool varies;           /* see rp_varying */
    bool pinned;           /* a gradient has been recorded for its present start */
    bool used;             /* by an op, as far as cuts have looked */
    bool passes_gradients; /* it is a float, and no copy */
    bool differentiable;   /* with respect to an input */
    bool severed; /* an input that was computed in another scope, out of a gradient's reach */
    bool stored;
    bool computed;     /* by the cut below, and not given to it */
    uint32_t cut;      /* the latest that it was part of */
    uint32_t position; /* in that */
} rp_recorded;

/* That the label `before` becomes `after` at a place, or, without one, in a gradient. */
typedef struct rp_relabelling {
    const char *function;
    const char *file;
    int line;
    uint32_t before;
    uint32_t after; /* 0 if the entry is unused */
} rp_relabelling;

/* A capture's labels. They outlast a restart, so that a loop adds none. */
typedef struct rp_labels {
    rp_arena arena;
    RP_VECTOR(rp_label) list;
    RP_VECTOR(uint64_t) hashes; /* of their content */
    rp_interner numbers;        /* by hash */
    rp_relabelling *recent;     /* a table by a cheaper hash, made with the first label */
} rp_labels;

typedef struct rp_first_mistake {
    rp_status status; /* what is wrong, without where */
    const char *function;
    const char *scope;
    bool in_statement; /* of a function that gives no tensor, and so is not followed by its place */
    bool placed;
    rp_phrase place;
} rp_first_mistake;

/* The recording that a scope follows, or leaves for the next (precedent.h). */
typedef struct rp_precedent {
    bool leads;
    uint32_t length; /* in nodes; 0 unless the scope follows */
    uint64_t trace;  /* at its end */
    RP_VECTOR(struct rp_shortcut) shortcuts;
    uint32_t shortcuts_taken;
} rp_precedent;

struct rp_capture {
    rp_capture_head head;
    rp_arena arena;
    rp_ir *ir;
    RP_VECTOR(rp_recorded) values;
    uint32_t serial; /* tells its dims from those of other captures */

    rp_tensor failed;
    rp_first_mistake mistake;

    uint32_t label;     /* that new nodes take: the open scope's, or a gradient's */
    rp_indices outer;   /* the labels that rp_capture_leave goes back to */
    uint32_t unlocated; /* the first node that rp_located has not seen */
    bool is_located;    /* rp_located has been called */
    rp_labels labels;

    rp_device *device; /* of a scope (scope.h); NULL for an explicit capture */
    bool has_severed;
    uint64_t trace;
    rp_precedent precedent;
};

/* Makes a capture that is all zero, or has been used, an empty one. False without memory. */
bool rp_capture_restart(rp_capture *capture);
/* Frees all that it holds. */
void rp_capture_clear(rp_capture *capture);

static inline bool rp_capture_has_failed(const rp_capture *capture) {
    return capture->mistake.status || !capture->ir;
}

/* The first mistake of a failed capture, with its place. */
RP_MUST_USE rp_status rp_capture_status(const rp_capture *capture);

/* Runs `body` under the arena's guard and makes its error the capture's. False if that fails, and
 * if the capture is NULL or failed already. The second is for functions that give no tensor. */
bool rp_capture_try(rp_capture *capture, const char *function, rp_status (*body)(void *),
                    void *context);
bool rp_capture_try_statement(rp_capture *capture, const char *function, rp_status (*body)(void *),
                              void *context);

/* Why `x` cannot be an operand in this capture, or RP_OK. */
RP_MUST_USE rp_status rp_capture_admit(const rp_capture *capture, const rp_tensor *x);

/* A mistake that no capture was at hand for waits, with its thread, for the failed tensor that it
 * gave to reach one. */
rp_tensor *rp_stray_mistake(const char *function, const char *problem);
rp_status rp_stray_status(void);

/* These run under the guard. */
/* The value of `x`, which rp_capture_admit has accepted. */
RP_MUST_USE rp_status rp_capture_resolve(rp_capture *capture, rp_tensor *x, rp_value *out_value);
uint32_t rp_capture_label(rp_capture *capture, rp_label label);
uint32_t rp_capture_gradient_label(rp_capture *capture, uint32_t forward);
RP_MUST_USE rp_status rp_capture_append(rp_capture *capture, rp_op op, const rp_value *operands,
                                        uint32_t count, const int64_t *attributes,
                                        size_t attribute_count, rp_tensor **out_tensor);

/* The attribute that rp_varying makes a slot. */
static inline uint32_t rp_varying_attribute(rp_op op) {
    return op == RP_OP_CONSTANT ? 1 : RP_SLICE_START;
}

RP_MUST_USE rp_status rp_extent_of_dim(const rp_capture *capture, rp_dim dim,
                                       rp_extent *out_extent);
rp_dim rp_dim_of_extent(const rp_capture *capture, rp_extent extent);

/* What a function that gives a dim gives for a mistake: neither a number nor a handle. */
#define RP_FAILED_DIM (-(INT64_C(1) << 50))

#endif
