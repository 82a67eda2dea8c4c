/* How an explicit capture is kept. For the files that implement record.h and rp_grad. */
#ifndef RP_CAPTURE_RECORDING_H
#define RP_CAPTURE_RECORDING_H

#include "capture/record.h"

/* What a capture knows of a value, beyond its node. */
typedef struct rp_recorded {
    rp_tensor *tensor;
    const struct rp_custom *custom; /* its hand-written gradient, if it has one */
    struct rp_backward_pass *pass;  /* if it has been a loss */
} rp_recorded;

typedef struct rp_first_mistake {
    rp_status status; /* what is wrong, without where */
    const char *function;
    const char *scope;
    bool in_statement; /* of a function that gives no tensor, and so is not followed by its place */
    bool placed;
    rp_phrase place;
} rp_first_mistake;

struct rp_capture {
    rp_arena arena;
    rp_ir *ir;
    RP_VECTOR(rp_recorded) values;
    uint32_t serial; /* tells its dims from those of other captures */

    rp_tensor failed;
    rp_first_mistake mistake;

    uint32_t label;      /* that new nodes take: the open scope's, or a gradient's */
    rp_indices outer;    /* the labels that rp_capture_leave goes back to */
    uint32_t unlocated;  /* the first node that rp_located has not seen */
    rp_interner labels;  /* to their index in the graph */
    rp_interner strings; /* to their index in `texts` */
    RP_VECTOR(const char *) texts;
};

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

/* These two run under the guard. */
uint32_t rp_capture_label(rp_capture *capture, rp_label label);
RP_MUST_USE rp_status rp_capture_append(rp_capture *capture, rp_node node,
                                        const rp_attributes *attributes, rp_tensor **out_tensor);

RP_MUST_USE rp_status rp_extent_of_dim(const rp_capture *capture, rp_dim dim,
                                       rp_extent *out_extent);
rp_dim rp_dim_of_extent(const rp_capture *capture, rp_extent extent);

/* What a function that gives a dim gives for a mistake: neither a number nor a handle. */
#define RP_FAILED_DIM (-(INT64_C(1) << 50))

#endif
