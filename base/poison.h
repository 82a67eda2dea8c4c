/* What AddressSanitizer may know of memory that is kept for reuse. */
#ifndef RP_BASE_POISON_H
#define RP_BASE_POISON_H

#if defined(__SANITIZE_ADDRESS__)
#define RP_ADDRESS_SANITIZER 1
#elif defined(__has_feature)
#define RP_ADDRESS_SANITIZER __has_feature(address_sanitizer)
#else
#define RP_ADDRESS_SANITIZER 0
#endif

/* Memory that is kept for reuse is poisoned, so that a use of it is seen as if it had been freed.
 */
#if RP_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#define RP_POISON(address, size) ASAN_POISON_MEMORY_REGION(address, size)
#define RP_UNPOISON(address, size) ASAN_UNPOISON_MEMORY_REGION(address, size)
#else
#define RP_POISON(address, size) ((void)(address), (void)(size))
#define RP_UNPOISON(address, size) ((void)(address), (void)(size))
#endif

#endif
