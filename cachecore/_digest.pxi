# Every extension includes this, so that _checkout.py can tell which sources it was built from.

cdef extern from *:
    const char* CACHECORE_SOURCE_DIGEST

_source_digest = <bytes>CACHECORE_SOURCE_DIGEST
