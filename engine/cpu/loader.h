/* Maps kernels' objects into memory. Code from the generator and from the cache takes this one
 * path, and its pages are never writable and executable at once. */
#ifndef RP_ENGINE_CPU_LOADER_H
#define RP_ENGINE_CPU_LOADER_H

#include "compiler/generator.h"

/* All zero is an empty image. */
typedef struct rp_image {
    uint8_t *pages;
    size_t size;
} rp_image;

/* Loads relocatable ELF objects of this machine into one image, and gives each one's function. An
 * object that needs anything but a short list of relocations and C library functions is refused. */
RP_MUST_USE rp_status rp_image_load(const rp_bytes *objects, size_t count, rp_image *out_image,
                                    rp_kernel_function **out_functions);
void rp_image_release(rp_image *image);

#endif
