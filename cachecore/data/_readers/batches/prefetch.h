/* Asks the processor to load a cache line, where the compiler has a way to say so. */
#ifdef __GNUC__
#define prefetch_line(address) __builtin_prefetch(address)
#else
#define prefetch_line(address) ((void)0)
#endif
