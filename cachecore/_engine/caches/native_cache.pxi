# The Python side of a native table. Its lookups are in api/native.pxi.


cdef class NativeCache(CacheBase):
    cdef void* own_layout

    def __cinit__(self):
        self.table.policy = LIRS
        make_table_native(self.table)

    def __len__(self):
        """How many values are stored."""
        return count_entries(self.table)

    def clear(self):
        """Drop every value, and keep builds that are running from being stored.

        A value is destroyed now or, if it is pinned, when its last pin goes.

        Raises
        ------
        FailedPreconditionError
            If the cache has been closed.
        """
        table_clear(self.table)

    def close(self):
        """Clear the cache for good: `cc_get_or_build` gives `CC_CLOSED` from now on.

        Pins stay valid. Closing again does nothing.
        """
        table_close(self.table, True)
