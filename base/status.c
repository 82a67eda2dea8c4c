#define RP_DEFINES_STATUS
#include "base/status.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct rp_error {
    rp_code code;
    const char *message;
};

static struct rp_error out_of_memory = {RP_OUT_OF_MEMORY, "out of memory"};

rp_status rp_out_of_memory(void) {
    return &out_of_memory;
}

/* The message is `format`, then ": " and `cause` if there is one. NULL without memory.
 * It may quote a file or a peer, which must not break its line or control a terminal. */
static rp_status make_error(rp_code code, const char *cause, const char *format, va_list values) {
    char *text = NULL;
    if (vasprintf(&text, format, values) < 0) {
        return NULL;
    }
    rp_make_printable(text, strlen(text));
    size_t size = strlen(text) + (cause ? 2 + strlen(cause) : 0) + 1;
    struct rp_error *error = malloc(sizeof *error + size);
    if (error) {
        char *message = (char *)(error + 1);
        snprintf(message, size, "%s%s%s", text, cause ? ": " : "", cause ? cause : "");
        *error = (struct rp_error){code, message};
    }
    free(text);
    return error;
}

rp_status rp_fail(rp_code code, const char *format, ...) {
    va_list values;
    va_start(values, format);
    rp_status error = make_error(code, NULL, format, values);
    va_end(values);
    return error ? error : &out_of_memory;
}

rp_status rp_status_prefix(rp_status status, const char *format, ...) {
    if (!status) {
        return RP_OK;
    }
    va_list values;
    va_start(values, format);
    rp_status error = make_error(status->code, status->message, format, values);
    va_end(values);
    if (!error) {
        return status;
    }
    rp_status_free(status);
    return error;
}

rp_status rp_status_copy(rp_status status) {
    return status ? rp_fail(status->code, "%s", status->message) : RP_OK;
}

rp_code rp_status_code(rp_status status) {
    return status ? status->code : RP_CODE_OK;
}

const char *rp_status_message(rp_status status) {
    return status ? status->message : "ok";
}

void rp_status_free(rp_status status) {
    if (status != &out_of_memory) {
        free(status);
    }
}

void rp_free(void *memory) {
    free(memory);
}

const char *rp_version(void) {
    return RP_VERSION;
}
