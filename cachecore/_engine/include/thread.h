/* What the engine keeps for each thread, and which threads a forked child has lost. */
#ifndef CACHECORE_THREAD_H
#define CACHECORE_THREAD_H

#include "platform.h"

/* One struct for all layers, because finding a thread-local in a shared library costs a call. */
typedef struct {
    uint32_t serial;     /* 0 until asked for. Unlike an OS id, it is not reused after a fork. */
    uintptr_t stack_end; /* The lowest address of its stack, or 0 until asked for. */
    PyObject *step;      /* The innermost call of a captured function, or NULL. */
    int releases;        /* How many releases of leases and tables are under way, one inside the other. */
    PyObject *deferred;  /* A list of the calls that are left to the outermost of those, or NULL. */
    void *awaited;       /* The table that it is using on behalf of a task, or NULL. */
} pf_thread_state;

static PF_THREAD_LOCAL pf_thread_state pf_this_thread;
static uint32_t pf_last_serial;

/* Written only in a new child, while it has one thread. */
static uint32_t pf_forking_thread, pf_last_serial_at_fork;

#define pf_thread() (&pf_this_thread)
#define pf_new_serial() pf_add32(&pf_last_serial, 1)

static inline uint32_t pf_thread_serial(void) {
    pf_thread_state *thread = pf_thread();
    while (!pf_likely(thread->serial)) thread->serial = pf_new_serial();
    return thread->serial;
}

static inline int pf_thread_was_left_in_parent(uint32_t serial) {
    return serial && serial <= pf_last_serial_at_fork && serial != pf_forking_thread;
}

#ifdef _WIN32
#define pf_watch_forks(then) ((void)(then), 0)
#define pf_around_forks(before, in_parent) ((void)(before), (void)(in_parent), 0)
#else
static void pf_enter_child(void) {
    pf_generation++;
    pf_forking_thread = pf_this_thread.serial;
    pf_last_serial_at_fork = pf_last_serial;
}

/* These handlers run before any that Python code registers, and those may use a cache. */
#define pf_watch_forks(then) \
    (pthread_atfork(NULL, NULL, pf_enter_child) || pthread_atfork(NULL, NULL, then))
#define pf_around_forks(before, in_parent) pthread_atfork(before, in_parent, NULL)
#endif

#endif
