/* What the driver and NVRTC both need. They are separate libraries, and share no state. */
#ifndef RP_TESTS_CUDA_SIMULATOR_SUPPORT_H
#define RP_TESTS_CUDA_SIMULATOR_SUPPORT_H

#include "base/bytes.h"

/* A cubin is this text and then three strings, each with its zero byte: the architecture as a
 * number, the header, and the source without the line that includes the header. */
#define SIM_CUBIN_MAGIC "simulated cubin 1\n"

#define SIM_LENGTH(array) (sizeof(array) / sizeof *(array))

RP_PRINTF(1) _Noreturn void sim_violation(const char *format, ...);

/* The simulator's own failures, such as running out of host memory, end the process too. */
void sim_must(rp_status status);
void *sim_resize(void *memory, size_t size);
void *sim_zeroed(size_t size);
RP_PRINTF(1) char *sim_format(const char *format, ...);

typedef struct sim_hash {
    char text[33];
} sim_hash;
sim_hash sim_hash_of(const char *text);

/* Makes the folder and those above it. */
void sim_make_folder(const char *path);

#endif
