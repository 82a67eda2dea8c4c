/* How every fallible call reports its outcome. */
#ifndef REPRISE_STATUS_H
#define REPRISE_STATUS_H

#include <stddef.h>

#ifdef __cplusplus
#define RP_API extern "C" __attribute__((visibility("default")))
#else
#define RP_API __attribute__((visibility("default")))
#endif
#define RP_MUST_USE __attribute__((warn_unused_result))
#define RP_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* The numbers travel on the wire and never change. */
typedef enum rp_code {
    RP_CODE_OK = 0,
    RP_INVALID_ARGUMENT = 1, /* a wrong shape, dtype, name or option */
    RP_NOT_FOUND = 2,        /* no such file, device, graph, tensor or binding */
    RP_OUT_OF_RANGE = 3,     /* an index in the data lies outside its axis */
    RP_DIVISION_BY_ZERO = 4, /* an integer divisor in the data is zero */
    RP_OUT_OF_MEMORY = 5,
    RP_LIMIT_EXCEEDED = 6,
    RP_CORRUPT = 7,     /* stored bytes are damaged, or not what they claim to be */
    RP_UNSUPPORTED = 8, /* well formed, but beyond this build or this version */
    RP_IO_ERROR = 9,
    RP_UNAVAILABLE = 10, /* the peer cannot be reached, or has gone */
    RP_TIMED_OUT = 11,
    RP_PROTOCOL_ERROR = 12,
    RP_INTERNAL_ERROR = 13, /* a fault in Reprise itself */
    RP_ACCESS_DENIED = 14,  /* a token, key, certificate, capability or peer is not accepted */
} rp_code;

/* RP_OK, or an error that the receiver owns: return it, or free it. */
typedef struct rp_error *rp_status;
#define RP_OK ((rp_status)NULL)

/* Returns from the calling function if `call` fails. */
#define RP_TRY(call)                                                                               \
    do {                                                                                           \
        rp_status rp_tried = (call);                                                               \
        if (rp_tried) {                                                                            \
            return rp_tried;                                                                       \
        }                                                                                          \
    } while (0)

RP_API rp_code rp_status_code(rp_status status);

/* One line of printable UTF-8, valid until the status is freed. "ok" for RP_OK. */
RP_API const char *rp_status_message(rp_status status);

RP_API void rp_status_free(rp_status status);

/* Makes an error. Never returns RP_OK: without memory, it gives RP_OUT_OF_MEMORY. */
RP_API RP_MUST_USE __attribute__((returns_nonnull)) RP_PRINTF(2) rp_status
    rp_fail(rp_code code, const char *format, ...);

/* Consumes `status` and returns it with "<context>: " before its message. RP_OK stays RP_OK. */
RP_API RP_MUST_USE RP_PRINTF(2) rp_status
    rp_status_prefix(rp_status status, const char *format, ...);

/* Frees text or bytes that the library allocated for the caller. */
RP_API void rp_free(void *memory);

/* The release, as "major.minor.patch". */
RP_API const char *rp_version(void);

#endif
