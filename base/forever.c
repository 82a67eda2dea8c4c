#include "base/forever.h"

#include "base/bytes.h"

#include <pthread.h>

void rp_keep_forever(void *memory) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static rp_writer kept;
    pthread_mutex_lock(&lock);
    rp_write(&kept, (const void *)&memory, sizeof memory);
    pthread_mutex_unlock(&lock);
}
