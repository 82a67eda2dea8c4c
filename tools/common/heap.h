#ifndef RP_TOOLS_COMMON_HEAP_H
#define RP_TOOLS_COMMON_HEAP_H

/* Lets the first part of the C heap lie on huge pages, where the system has them. Most of a model's
 * tensors are too small for pages of their own, and faulting them in 4 KiB at a time is the largest
 * cost of starting. The heap is the application's, so the library leaves this to the programs. */
void use_huge_pages_for_heap(void);

#endif
