/* Tells when the C stack is nearly used up. Python 3.11 only counts calls, so under a raised
 * recursion limit a recursive cached function would otherwise run off the end. */
#ifndef CACHECORE_STACK_H
#define CACHECORE_STACK_H

#include "thread.h"

/* Builds stop early enough for the disposers that run as the error unwinds. */
#define PF_STACK_FOR_BUILD (96 * 1024)
#define PF_STACK_FOR_DISPOSE (32 * 1024)

/* The lowest address of this thread's stack, or 1 if we can't tell. */
static PF_COLD uintptr_t pf_find_stack_end(void) {
#if defined(_WIN32)
    ULONG_PTR low, high;
    GetCurrentThreadStackLimits(&low, &high);
    return low;
#elif defined(__APPLE__)
    pthread_t self = pthread_self();
    return (uintptr_t)pthread_get_stackaddr_np(self) - pthread_get_stacksize_np(self);
#elif defined(__GLIBC__) /* musl reports only as much of the main stack as has been touched. */
    pthread_attr_t attributes;
    void *low = (void *)1;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &low, &size);
        pthread_attr_destroy(&attributes);
    }
    return size > 2 * PF_STACK_FOR_BUILD ? (uintptr_t)low : 1;
#else
    return 1;
#endif
}

static inline int pf_stack_is_below(size_t reserve) {
    pf_thread_state *thread = pf_thread();
    char here;
    if (pf_likely(thread->stack_end && (uintptr_t)&here - thread->stack_end >= reserve)) return 0;
    thread->stack_end = pf_find_stack_end(); /* Also when it looks low: the limit can be raised. */
    return (uintptr_t)&here - thread->stack_end < reserve;
}

#endif
