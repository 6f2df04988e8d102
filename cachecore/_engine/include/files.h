/* What a store in a folder needs of the system. Windows has no such store. */
#ifndef CACHECORE_FILES_H
#define CACHECORE_FILES_H

#ifdef _WIN32

#define pf_ends_at(descriptor, offset) 0
#define pf_map(descriptor, size) NULL
#define pf_unmap(start, size) ((void)0)

#else

#include <sys/mman.h>
#include <unistd.h>

/* Whether nothing follows that offset. This is the cheapest call that leaves the position alone. */
static inline int pf_ends_at(int descriptor, int64_t offset) {
    char next;
    return pread(descriptor, &next, 1, (off_t)offset) == 0;
}

/* Read-only, or NULL with errno set. */
static inline void *pf_map(int descriptor, size_t size) {
    void *start = mmap(NULL, size, PROT_READ, MAP_SHARED, descriptor, 0);
    return start == MAP_FAILED ? NULL : start;
}

#define pf_unmap munmap

#endif
#endif
