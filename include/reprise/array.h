/* Element types, shapes, and arrays in host memory. */
#ifndef REPRISE_ARRAY_H
#define REPRISE_ARRAY_H

#include "reprise/status.h"

#include <stdbool.h>
#include <stdint.h>

/* The numbers are stored in files and travel on the wire. */
typedef enum rp_dtype {
    RP_BOOL = 1, /* one byte; any value but 0 is true */
    RP_U8 = 2,
    RP_U16 = 3,
    RP_U32 = 4,
    RP_U64 = 5,
    RP_I8 = 6,
    RP_I16 = 7,
    RP_I32 = 8,
    RP_I64 = 9,
    RP_F16 = 10,
    RP_BF16 = 11,
    RP_F32 = 12,
    RP_F64 = 13,
} rp_dtype;

/* "f32" and so on; "unknown" for a number that is no dtype. */
RP_API const char *rp_dtype_name(rp_dtype dtype);
/* Bytes per element; 0 for a number that is no dtype. */
RP_API size_t rp_dtype_size(rp_dtype dtype);
RP_API bool rp_dtype_is_float(rp_dtype dtype);

#define RP_MAX_RANK 8

/* An extent: a plain number, or, inside a capture, the handle of an expression over its dims.
 * Handles are combined with rp_dim_add and its kin, never with C's operators. */
typedef int64_t rp_dim;

typedef struct rp_shape {
    int rank;
    rp_dim extents[RP_MAX_RANK];
} rp_shape;

/* A rank above RP_MAX_RANK is kept, without its extents, for the receiver to report. */
RP_API rp_shape rp_shape_of(int rank, const rp_dim *extents);

/* RP_SHAPE(batch, 784); RP_SHAPE() is the shape of a single element. */
#ifdef __cplusplus
template <typename... Extents> inline rp_shape rp_shape_from(Extents... extents) {
    const rp_dim list[] = {0, static_cast<rp_dim>(extents)...};
    return rp_shape_of(static_cast<int>(sizeof...(extents)), list + 1);
}
#define RP_SHAPE(...) rp_shape_from(__VA_ARGS__)
#else
#define RP_SHAPE(...)                                                                              \
    rp_shape_of((int)(sizeof((const rp_dim[]){0, __VA_ARGS__}) / sizeof(rp_dim)) - 1,              \
                (const rp_dim[]){0, __VA_ARGS__} + 1)
#endif

/* Dense, row-major elements in host memory. */
typedef struct rp_array {
    rp_dtype dtype;
    rp_shape shape;
    void *data;
} rp_array;

/* The bytes that such an array takes. Fails on an unknown dtype, a bad rank, a negative extent, or
 * more than 2^48 elements (extents of 0 counting as 1). */
RP_API RP_MUST_USE rp_status rp_array_measure(rp_dtype dtype, rp_shape shape, size_t *out_bytes);

/* The number of elements of an array that rp_array_measure accepts. */
RP_API int64_t rp_array_count(const rp_array *array);

/* Allocates an array of zeros. */
RP_API RP_MUST_USE rp_status rp_array_create(rp_dtype dtype, rp_shape shape, rp_array *out_array);

/* Allocates a copy of `array` in `dtype`: f64 rounded to f32, or integers as other integers. Fails
 * for any other pair of dtypes, and at an element that is out of range. */
RP_API RP_MUST_USE rp_status rp_array_convert(const rp_array *array, rp_dtype dtype,
                                              rp_array *out_array);

/* Frees the data of an array that the library gave out, and clears it. */
RP_API void rp_array_release(rp_array *array);

/* Element `index`, in row-major order, converted as a cast converts it. */
RP_API double rp_array_get(const rp_array *array, int64_t index);
RP_API void rp_array_set(rp_array *array, int64_t index, double value);

#endif
