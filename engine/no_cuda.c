/* Takes the place of engine/cuda/ in a build without the CUDA toolkit. */
#include "engine/backend.h"

#ifndef RP_CUDA_MAJOR

rp_status rp_cuda_count(int *out_count) {
    *out_count = 0;
    return rp_fail(RP_UNSUPPORTED, "this build of Reprise has no CUDA support: build it where the "
                                   "CUDA toolkit's headers are installed");
}

rp_status rp_cuda_open(int index, const rp_device_options *options, rp_cache *cache,
                       rp_backend **out_backend) {
    (void)options, (void)cache, (void)out_backend;
    return rp_status_prefix(rp_cuda_count(&(int){0}), "cuda:%d", index);
}

#endif
