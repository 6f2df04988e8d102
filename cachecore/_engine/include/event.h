/* What a thread sleeps on if it may not use Python's locks: making one of those calls an allocator
 * that takes the GIL while tracemalloc is on. A wait uses up the signal that ends it. */
#ifndef CACHECORE_EVENT_H
#define CACHECORE_EVENT_H

#include "platform.h"

#ifdef _WIN32

typedef HANDLE pf_event;

#define pf_event_init(event) ((*(event) = CreateEventW(NULL, FALSE, FALSE, NULL)) != NULL)
#define pf_event_free(event) ((void)CloseHandle(*(event)))
#define pf_event_signal(event) ((void)SetEvent(*(event)))
#define pf_event_wait(event, seconds) ((void)WaitForSingleObject(*(event), (DWORD)((seconds) * 1e3)))

#else

typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    int signalled;
} pf_event;

static inline int pf_event_init(pf_event *event) {
    *event = (pf_event){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};
    return 1;
}

static inline void pf_event_free(pf_event *event) {
    pthread_cond_destroy(&event->changed);
    pthread_mutex_destroy(&event->mutex);
}

static inline void pf_event_signal(pf_event *event) {
    pthread_mutex_lock(&event->mutex);
    event->signalled = 1;
    pthread_mutex_unlock(&event->mutex);
    pthread_cond_signal(&event->changed);
}

/* It may return early. */
static inline void pf_event_wait(pf_event *event, double seconds) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    int64_t nanoseconds = until.tv_nsec + (int64_t)(seconds * 1e9);
    until.tv_sec += nanoseconds / 1000000000;
    until.tv_nsec = nanoseconds % 1000000000;
    pthread_mutex_lock(&event->mutex);
    if (!event->signalled) pthread_cond_timedwait(&event->changed, &event->mutex, &until);
    event->signalled = 0;
    pthread_mutex_unlock(&event->mutex);
}

#endif
#endif
