#ifndef RP_BASE_THREAD_H
#define RP_BASE_THREAD_H

#include <pthread.h>
#include <signal.h>

/* pthread_create, for a thread that leaves the application's signals to the application. */
static inline int rp_thread_start(pthread_t *out_thread, void *(*body)(void *), void *context) {
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGILL);
    sigdelset(&blocked, SIGFPE);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    int error = pthread_create(out_thread, NULL, body, context);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return error;
}

#endif
