/* Recurses until stack.h says to stop, and prints the KiB used: on the main thread, and then on a
 * thread with each number of KiB in the arguments. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(AS_MUSL)
#undef __GLIBC__
#elif defined(AS_UNKNOWN)
#undef __linux__
#elif defined(WITHOUT_PROC)
#define pthread_getattr_np(thread, to) (syscall(SYS_gettid) == getpid() || pthread_getattr_np(thread, to))
#endif

typedef void PyObject;
#include "stack.h"

static uintptr_t descend(void) {
    volatile char frame[1024] = {0};
    if (pf_stack_is_below(PF_STACK_FOR_BUILD)) return (uintptr_t)frame;
    uintptr_t lowest = descend();
    return lowest + frame[0];
}

static void *measure(void *unused) {
    printf("%zu\n", (size_t)((uintptr_t)&unused - descend()) / 1024);
    return NULL;
}

int main(int count, char **sizes) {
    measure(NULL);
    for (int i = 1; i < count; i++) {
        pthread_attr_t attributes;
        pthread_t thread;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, (size_t)atoi(sizes[i]) * 1024);
        if (pthread_create(&thread, &attributes, measure, NULL) != 0) return 1;
        pthread_join(thread, NULL);
    }
}
