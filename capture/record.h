/* What ops are written with. They reach a recording only through the functions here, and know
 * nothing of how it is kept.
 *
 * Like the public ops, these take failed tensors and then give failed tensors, so an op checks its
 * arguments and runs straight on. It must only bear in mind that a failed tensor has rank 0.
 *
 * At most one argument of a call may record anything: C leaves their order open, and the GraphId
 * must not depend on the compiler that built the library. */
#ifndef RP_CAPTURE_RECORD_H
#define RP_CAPTURE_RECORD_H

#include "base/arithmetic.h"
#include "capture/tensor.h"
#include "graph/print.h"
#include "reprise/backward.h"

/* Two arguments: an array of tensors, and its length. */
#define RP_TENSORS(...)                                                                            \
    (rp_tensor *const[]){__VA_ARGS__}, sizeof((rp_tensor *const[]){__VA_ARGS__}) / sizeof(void *)

/* The attributes of a primitive, with its extents as dims. */
typedef struct rp_attributes {
    size_t count;
    int64_t items[RP_MAX_ATTRIBUTES];
} rp_attributes;

#define RP_ATTRIBUTES(...)                                                                         \
    ((rp_attributes){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})
#define RP_NO_ATTRIBUTES ((rp_attributes){0})

/* Appends the extents of `shape`. Recording reports a rank that is out of range. */
rp_attributes rp_with_shape(rp_attributes leading, rp_shape shape);

/* Record one primitive, with nothing broadcast or converted. Only a source has no operands. */
rp_tensor *rp_record_with(rp_op op, rp_tensor *const *operands, size_t count,
                          const int64_t *attributes, size_t attribute_count);
static inline rp_tensor *rp_record(rp_op op, rp_tensor *const *operands, size_t count,
                                   rp_attributes attributes) {
    /* NULL spares most ops the clearing of a list. */
    return rp_record_with(op, operands, count, attributes.count ? attributes.items : NULL,
                          attributes.count);
}
rp_tensor *rp_record_source(rp_capture *capture, rp_op op, const int64_t *attributes,
                            size_t attribute_count);

/* `x` as a value of the recording. An op gives this in place of an operand that it leaves
 * unchanged, since a tensor on a device may be assigned to later. */
rp_tensor *rp_present(rp_tensor *x);

/* Makes the constant, or the start of the slice or overwrite, that has just given `x` a slot of a
 * stream's graph. Returns `x`. */
rp_tensor *rp_varying(rp_tensor *x);

/* rp_custom_gradient for a function that only records ops, none of them random, and chooses them
 * by its arguments alone. A scope need not call it if the one before did. `saved` has no padding.
 */
rp_tensor *rp_pure_gradient(rp_tensor *result, rp_tensor *const *inputs, size_t count,
                            rp_backward_function function, const void *saved, size_t saved_size);

/* The number that the next random op takes. */
int64_t rp_next_draw(const rp_capture *capture);

/* State is what a capture declares as such, or in a stream any tensor on the device. */

/* The name of a state, for messages; NULL for any other tensor. */
const char *rp_state_name(const rp_tensor *x);
/* The state, at first all zeros, that is called `name` among those that go with `owner`. With
 * `shared`, all owners in a capture have the same one. */
rp_tensor *rp_state_companion(rp_tensor *owner, const char *name, bool shared, rp_dtype dtype,
                              rp_shape shape);
/* The update of a capture's state if it has one, else the state. */
rp_tensor *rp_state_latest(rp_tensor *state);
/* Sets the update of a state, in place of any that it has. Returns `value`. */
rp_tensor *rp_state_replace(rp_tensor *state, rp_tensor *value);

/* ---- Mistakes. `function` is what the message names, unless rp_located knows better. */

/* Both fail the capture, if nothing has before, and return its failed tensor. */
rp_tensor *rp_capture_fail(rp_capture *capture, const char *function, rp_status status);
RP_PRINTF(3)
rp_tensor *rp_mistake(rp_capture *capture, const char *function, const char *format, ...);

/* For an op with several results: if `result` is failed, so is each of them. Returns `result`. */
rp_tensor *rp_spread_failure(rp_tensor *result, rp_tensor **out_results, size_t count);

/* NULL if ops can be recorded; else the failed tensor to return. */
rp_tensor *rp_check_capture(const char *function, rp_capture *capture);
rp_tensor *rp_check_any_operands(const char *function, rp_tensor *const *operands, size_t count);
static inline rp_tensor *rp_check_operands(const char *function, rp_tensor *const *operands,
                                           size_t count) {
    const rp_tensor *first = operands && count > 0 ? operands[0] : NULL;
    rp_capture *capture = !first                ? NULL
                          : rp_is_handle(first) ? rp_scope_for(first->device)
                                                : first->capture;
    bool plain = rp_is_current_scope(capture);
    for (size_t i = 1; plain && i < count; i++) {
        plain = operands[i] && (operands[i]->capture == capture ||
                                (!operands[i]->capture && operands[i]->device == first->device));
    }
    return plain ? NULL : rp_check_any_operands(function, operands, count);
}
/* For a list from the caller, which may be NULL if it is empty, in the capture of `known`. */
rp_tensor *rp_check_list(const char *function, rp_tensor *known, rp_tensor *const *list,
                         size_t count);
rp_tensor *rp_check_floats(const char *function, rp_tensor *const *operands, size_t count);
/* The rank is in range, and each extent is a dim of the capture or a number from `least` up. */
rp_tensor *rp_check_shape(const char *function, rp_capture *capture, rp_shape shape, int64_t least);
/* Makes a negative axis count from the front. */
rp_tensor *rp_check_axis(const char *function, rp_tensor *x, int *axis);
rp_tensor *rp_check_axes(const char *function, rp_tensor *x, rp_axes axes, unsigned *out_mask);
/* Copies the caller's options, if any, over the defaults. Both start with their size. */
rp_tensor *rp_check_options(const char *function, rp_capture *capture, const void *options,
                            void *defaults, size_t size);
/* An option with an entry for each of `count` spatial axes. Entries of 0 become `usual`. */
rp_tensor *rp_check_spacing(const char *function, rp_capture *capture, const char *name,
                            int64_t entries[3], int count, int64_t usual);
/* A positive extent for each of the last 1 to 3 axes of `x`. */
rp_tensor *rp_check_space(const char *function, rp_tensor *x, rp_shape space);

/* Each of these returns from the op that uses it, if its check fails. */
#define RP_RETURN_FAILED(check)                                                                    \
    do {                                                                                           \
        rp_tensor *rp_failed = (check);                                                            \
        if (rp_failed) {                                                                           \
            return rp_failed;                                                                      \
        }                                                                                          \
    } while (0)
#define RP_CHECK(what, ...) RP_RETURN_FAILED(rp_check_##what(__func__, __VA_ARGS__))
#define RP_OPERANDS(...) RP_CHECK(operands, RP_TENSORS(__VA_ARGS__))
#define RP_FLOATS(...) RP_CHECK(floats, RP_TENSORS(__VA_ARGS__))
#define RP_EXPECT(capture, condition, ...)                                                         \
    RP_RETURN_FAILED((condition) ? NULL : rp_mistake(capture, __func__, __VA_ARGS__))

/* For messages: "f32[batch, 784]" and "batch". */
rp_phrase rp_tensor_phrase(const rp_tensor *x);
rp_phrase rp_shape_phrase(const rp_capture *capture, rp_dtype dtype, rp_shape shape);
rp_phrase rp_dim_phrase(const rp_capture *capture, rp_dim dim);
#define RP_TYPE_OF(x) (rp_tensor_phrase(x).text)

/* Whether a constant of the dtype can stand for the number. Floats round. */
bool rp_dtype_holds(rp_dtype dtype, double value);

/* ---- Dims and shapes. */

static inline bool rp_dim_is_number(rp_dim dim) {
    return dim >= -RP_MAX_ELEMENTS && dim <= RP_MAX_ELEMENTS;
}

/* Whether they differ at every binding, as far as can be seen at a glance. */
static inline bool rp_dims_clash(rp_dim a, rp_dim b) {
    return a != b && rp_dim_is_number(a) && rp_dim_is_number(b);
}

/* For a division that the caller's op requires to be exact. Where algebra can do it, the quotient
 * has a value even when the divisor is bound to 0. */
rp_dim rp_dim_exact_div(rp_capture *capture, rp_dim a, rp_dim b);

/* The product of the extents on the axes in `mask`. */
rp_dim rp_shape_count(rp_capture *capture, rp_shape shape, unsigned mask);

/* `shape`, with `count` axes from `first` on replaced by those of `middle`. What does not fit gives
 * a rank that recording reports. */
rp_shape rp_shape_splice(rp_shape shape, int first, int count, rp_shape middle);
/* The axes from `first` up to, but without, `end`. */
rp_shape rp_shape_part(rp_shape shape, int first, int end);

static inline unsigned rp_axes_between(int first, int end) {
    return first < end ? (1U << end) - (1U << first) : 0;
}
rp_axes rp_axes_in(unsigned mask);

#endif
