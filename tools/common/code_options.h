/* The options that decide which code a local device runs. */
#ifndef RP_TOOLS_COMMON_CODE_OPTIONS_H
#define RP_TOOLS_COMMON_CODE_OPTIONS_H

#include "common/options.h"

#include <reprise/device.h>

typedef struct code_options {
    text_list bundles;
    bool no_jit;
    bool tf32;
} code_options;

/* Entries for a table of options. */
/* clang-format off */
#define CODE_OPTIONS(code)                                                                         \
    {"--bundle", "F.rpb", "precompiled code, trusted like a shared library", .list = &(code).bundles}, \
    {"--no-jit", NULL, "fail where code would have to be compiled", .flag = &(code).no_jit},       \
    {"--tf32", NULL, "let f32 matmuls on a GPU round their operands to TF32", .flag = &(code).tf32}
/* clang-format on */

/* Exits if any of them is given for a remote device. */
void code_options_require_local(const char *command, const code_options *code, const char *device);
void code_options_release(code_options *code);

/* The result borrows from `code`. */
rp_device_options device_options_of(const code_options *code);

#endif
