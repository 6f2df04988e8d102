/* One entry of a table. It is in C because Cython has no anonymous unions, and fields that are never
 * needed together have to share their memory for an entry to fit one cache line. */
#ifndef CACHECORE_ENTRY_H
#define CACHECORE_ENTRY_H

#include <stdint.h>

struct Link {
    struct Link *prev, *next;
};

/* The write lock guards every field but `pins` and `merit`, which are atomic. So are stores to
 * `state` and `next_in_bucket`, for the readers of a native table. What a hit reads comes last, beside
 * the key's parts, which follow the struct. */
struct Entry {
    struct Link link; /* On a queue, a parent's list or the retired list. A parent's heads its list. */
    uint32_t holds;
    uint32_t pins;
    union {
        uint32_t builder;   /* Until it has a value: the thread or Builder at work, or 0. */
        uint32_t queued_at; /* While COLD or HOT: the table's clock when it joined that queue. */
    };
    union {
        uint32_t serial; /* The table's count of links when this one was linked. */
        uint32_t cause;  /* Once it is unlinked from a table that reports removals: why. */
        uint32_t found;  /* In a native table, and atomic: a reader may have pinned it. */
    };
    uint32_t size;       /* The number of parts, or in a native table of bytes. */
    uint16_t generation; /* The fork generation that built the value, or until then the entry. */
    uint8_t state;
    union {
        struct {                  /* While BUILDING: */
            uint8_t awaited : 1;  /* Somebody has waited for it. */
            uint8_t failures : 7; /* How many of its builds have come to nothing. It wraps. */
        };
        uint8_t merit; /* Once it has a value: its hits and its cost. See table/eviction.pxi. */
    };
    uint64_t hash;
    union {
        struct Entry *next_in_bucket; /* While linked. */
        struct Entry *next_unlinked;  /* Afterwards, on the released or the garbage stack. */
    };
    PyObject *value; /* Set once. */
};

typedef char entry_fits_a_cache_line[sizeof(struct Entry) <= 64 ? 1 : -1];

#endif
