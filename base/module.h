/* The parts of Reprise that link large or optional libraries, and are loaded on first need. */
#ifndef RP_BASE_MODULE_H
#define RP_BASE_MODULE_H

#include "base/status.h"

#include <limits.h>

typedef struct rp_module_path {
    char text[PATH_MAX + 32];
} rp_module_path;

/* "reprise/NAME.so" beside the library; empty if the library's own file cannot be found. */
rp_module_path rp_module_locate(const char *name);

/* Gives the address of the symbol, or the dynamic linker's error. The module is never unloaded. */
RP_MUST_USE rp_status rp_module_load(const char *name, const char *symbol,
                                     const void **out_address);

#endif
