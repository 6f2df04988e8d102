/* Stores a word and gives the one before, in one step. The GIL makes that free. */
#ifdef Py_GIL_DISABLED
/* The engine's forced inlining would double the time that the readers take to compile. */
#pragma push_macro("CYTHON_INLINE")
#include "platform.h"
#pragma pop_macro("CYTHON_INLINE")
#define exchange_word(at, word) ((size_t)pf_exchange((void **)(at), (void *)(size_t)(word)))
#else
static inline size_t exchange_word(size_t *at, size_t word) {
    size_t before = *at;
    *at = word;
    return before;
}
#endif
