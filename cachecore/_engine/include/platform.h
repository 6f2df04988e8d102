/* Atomics and the lock word, for GCC, clang and MSVC. */
#ifndef CACHECORE_PLATFORM_H
#define CACHECORE_PLATFORM_H

#include <stdint.h>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <intrin.h>
#include <windows.h>
#else
#include <pthread.h>
#include <sched.h>
#include <time.h>
#endif

/* A hit is fast only if its helpers melt into one function, so `cdef inline` has to mean it. */
#if defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
#endif

/* Loads acquire, stores release, and the rest do both. A load `in_order` is sequentially consistent:
 * it can't pass the taking of a lock. */
#if defined(_MSC_VER) && !defined(__clang__)

#define PF_THREAD_LOCAL __declspec(thread)
#define PF_COLD __declspec(noinline)
#define pf_likely(test) (test)
#define pf_pause() YieldProcessor()
#define pf_fence() MemoryBarrier()
#define pf_prefetch(at) PrefetchForWrite(at)
#define pf_load8(at) ((uint8_t)ReadAcquire8((CHAR volatile *)(at)))
#define pf_store8(at, value) WriteRelease8((CHAR volatile *)(at), (CHAR)(value))
#define pf_load32(at) ((uint32_t)ReadAcquire((LONG volatile *)(at)))
#define pf_store32(at, value) WriteRelease((LONG volatile *)(at), (LONG)(value))
#define pf_add32(at, by) ((uint32_t)InterlockedAdd((LONG volatile *)(at), (LONG)(by)))
#define pf_load64(at) ReadAcquire64((LONG64 volatile *)(at))
#define pf_store64(at, value) WriteRelease64((LONG64 volatile *)(at), (LONG64)(value))
#define pf_load(at) ReadPointerAcquire((PVOID volatile *)(at))
#define pf_store(at, value) WritePointerRelease((PVOID volatile *)(at), (value))
#define pf_exchange(at, value) InterlockedExchangePointer((PVOID volatile *)(at), (value))

/* Its interlocked operations are full barriers. */
#define pf_load_in_order pf_load
#define pf_load8_in_order pf_load8
#define pf_load32_in_order pf_load32

/* Both halves of the whole product, combined. */
#define pf_folded_product(a, b) ((uint64_t)(a) * (b) ^ __umulh(a, b))

static inline int pf_bit_length(uint64_t number) {
    unsigned long highest;
    return _BitScanReverse64(&highest, number) ? (int)highest + 1 : 0;
}

static inline int pf_cas32(uint32_t *at, uint32_t from, uint32_t to) {
    return InterlockedCompareExchange((LONG volatile *)at, (LONG)to, (LONG)from) == (LONG)from;
}

static inline int pf_cas(void **at, void *from, void *to) {
    return InterlockedCompareExchangePointer(at, to, from) == from;
}

#else

#define PF_THREAD_LOCAL __thread
#define PF_COLD __attribute__((noinline, cold))
#define pf_likely(test) __builtin_expect(!!(test), 1)
#define pf_prefetch(at) __builtin_prefetch(at, 1)
#if defined(__x86_64__) || defined(__i386__)
#define pf_pause() __builtin_ia32_pause()
#elif defined(__aarch64__)
#define pf_pause() __asm__ __volatile__("yield")
#else
#define pf_pause() ((void)0)
#endif
#ifdef __SANITIZE_THREAD__ /* It has no fences, but this orders as much on the processors it runs on. */
#define pf_fence() ((void)__atomic_fetch_add(&(volatile int){0}, 0, __ATOMIC_SEQ_CST))
#else
#define pf_fence() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#endif
#define pf_load8(at) __atomic_load_n(at, __ATOMIC_ACQUIRE)
#define pf_store8(at, value) __atomic_store_n(at, value, __ATOMIC_RELEASE)
#define pf_load32 pf_load8
#define pf_store32 pf_store8
#define pf_add32(at, by) __atomic_add_fetch(at, (uint32_t)(by), __ATOMIC_ACQ_REL)
#define pf_load64 pf_load8
#define pf_store64 pf_store8
#define pf_load pf_load8
#define pf_store pf_store8
#define pf_exchange(at, value) __atomic_exchange_n(at, value, __ATOMIC_ACQ_REL)
#define pf_load_in_order(at) __atomic_load_n(at, __ATOMIC_SEQ_CST)
#define pf_load8_in_order pf_load_in_order
#define pf_load32_in_order pf_load_in_order

/* Both halves of the whole product, combined. */
static inline uint64_t pf_folded_product(uint64_t a, uint64_t b) {
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline int pf_bit_length(uint64_t number) {
    return number ? 64 - __builtin_clzll(number) : 0;
}

static inline int pf_cas32(uint32_t *at, uint32_t from, uint32_t to) {
    return __atomic_compare_exchange_n(at, &from, to, 0, __ATOMIC_SEQ_CST, __ATOMIC_ACQUIRE);
}

static inline int pf_cas(void **at, void *from, void *to) {
    return __atomic_compare_exchange_n(at, &from, to, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
}

#endif

#ifdef _WIN32
#define pf_yield() SwitchToThread()
#define pf_nap() Sleep(1)
#else
#define pf_yield() sched_yield()

static void pf_nap(void) {
    struct timespec span = {0, 50000};
    nanosleep(&span, NULL);
}
#endif

/* How many forks lie behind this process, plus one. Written only in a new child, by thread.h. */
static uint32_t pf_generation = 1;

/* ---- The lock word ----
 * 0 when free, else the generation of its holder: a lock taken before a fork reads as free. */

/* Returns once the lock has been seen free, with the word that it had then. */
static inline uint32_t pf_await_unlock(uint32_t *word) {
    for (unsigned tries = 0;; tries += tries < 200) {
        uint32_t seen = pf_load32(word);
        if (seen != pf_generation) return seen;
        /* Holders never block, so a long wait means that the holder needs this core. */
        if (tries < 100) pf_pause();
        else if (tries < 200) pf_yield();
        else pf_nap();
    }
}

static PF_COLD void pf_lock_contended(uint32_t *word) {
    while (!pf_cas32(word, pf_await_unlock(word), pf_generation)) continue;
}

static inline void pf_lock(uint32_t *word) {
    if (!pf_likely(pf_cas32(word, 0, pf_generation))) pf_lock_contended(word);
}

/* For a lock that all threads take on every call. Passing it and its data from core to core costs
 * more than a call, so a thread that finds it taken stays away for the length of many. */
static PF_COLD void pf_lock_after_a_while(uint32_t *word) {
    for (int tries = 0; tries < 8; tries++) {
        for (int i = 0; i < 128; i++) pf_pause();
        if (pf_cas32(word, 0, pf_generation)) return;
    }
    pf_lock_contended(word);
}

static inline void pf_lock_patiently(uint32_t *word) {
    if (!pf_likely(pf_cas32(word, 0, pf_generation))) pf_lock_after_a_while(word);
}

#define pf_unlock(word) pf_store32(word, 0)

#endif
