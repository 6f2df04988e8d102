/* What a Turn is made of. exchange_word stores a word and gives the one before, in one step, which
 * the GIL makes free. thread_id tells the running threads apart, and is never 0. */
#ifdef Py_GIL_DISABLED
/* The engine's forced inlining would double the time that the readers take to compile. */
#pragma push_macro("CYTHON_INLINE")
#include "platform.h"
#pragma pop_macro("CYTHON_INLINE")
#define exchange_word(at, word) ((size_t)pf_exchange((void **)(at), (void *)(size_t)(word)))
#define thread_id() ((size_t)_Py_ThreadId())
#else
#define thread_id() ((size_t)PyThread_get_thread_ident())
static inline size_t exchange_word(size_t *at, size_t word) {
    size_t before = *at;
    *at = word;
    return before;
}
#endif
