/* Tells when the C stack is nearly used up. Python 3.11 only counts calls, so under a raised
 * recursion limit a recursive cached function would otherwise run off the end. */
#ifndef CACHECORE_STACK_H
#define CACHECORE_STACK_H

#include "thread.h"

/* Builds stop early enough for the disposers that run as the error unwinds. */
#define PF_STACK_FOR_BUILD (96 * 1024)
#define PF_STACK_FOR_DISPOSE (32 * 1024)

/* On a small stack the reserve would leave no room to work, so builds may use three quarters. */
static inline uintptr_t pf_end_of_stack(uintptr_t low, size_t size) {
    return size > 2 * PF_STACK_FOR_BUILD ? low : low + size / 4 - PF_STACK_FOR_BUILD;
}

/* Each pf_find_stack_end gives the address that this thread's stack grows down to. */
#if defined(_WIN32)

static PF_COLD uintptr_t pf_find_stack_end(void) {
    ULONG_PTR low, high;
    GetCurrentThreadStackLimits(&low, &high);
    return pf_end_of_stack(low, high - low);
}

#elif defined(__APPLE__)

static PF_COLD uintptr_t pf_find_stack_end(void) {
    size_t size = pthread_get_stacksize_np(pthread_self());
    return pf_end_of_stack((uintptr_t)pthread_get_stackaddr_np(pthread_self()) - size, size);
}

#elif defined(__linux__)

#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* 0 unless we are on the process's first stack. The kernel puts the program's name at its top. */
static uintptr_t pf_find_main_stack_end(void) {
    struct rlimit limit;
    uintptr_t top = getauxval(AT_EXECFN), here = (uintptr_t)__builtin_frame_address(0);
    if (syscall(SYS_gettid) != getpid() || getrlimit(RLIMIT_STACK, &limit) != 0) return 0;
    if (top - here >= limit.rlim_cur) return 0; /* The child of another thread's fork. */
    return limit.rlim_cur >= top ? 1 : pf_end_of_stack(top - limit.rlim_cur, limit.rlim_cur);
}

static uintptr_t pf_ask_for_stack_end(void) {
    pthread_attr_t attributes;
    void *low;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 0;
    pthread_attr_getstack(&attributes, &low, &size);
    pthread_attr_destroy(&attributes);
    return pf_end_of_stack((uintptr_t)low, size);
}

static PF_COLD uintptr_t pf_find_stack_end(void) {
    uintptr_t end;
#ifdef __GLIBC__ /* It knows of mappings in the main stack's way, but needs /proc for that. */
    if ((end = pf_ask_for_stack_end()) || (end = pf_find_main_stack_end())) return end;
#else /* musl reports only as much of the main stack as has been touched. */
    if ((end = pf_find_main_stack_end()) || (end = pf_ask_for_stack_end())) return end;
#endif
    return 1;
}

#else

/* With no one to ask, we count on this much below the thread's first call. */
#define PF_ASSUMED_STACK (1024 * 1024)

static PF_COLD uintptr_t pf_find_stack_end(void) {
    uintptr_t known = pf_thread()->stack_end;
    return known ? known : (uintptr_t)&known - PF_ASSUMED_STACK;
}

#endif

static inline int pf_stack_is_below(size_t reserve) {
    pf_thread_state *thread = pf_thread();
    char here;
    if (pf_likely(thread->stack_end && (uintptr_t)&here - thread->stack_end >= reserve)) return 0;
    thread->stack_end = pf_find_stack_end(); /* Also when it looks low: the limit can be raised. */
    return (uintptr_t)&here - thread->stack_end < reserve;
}

#endif
