# Keys are (context, value, dtype, device name), the context by identity.

cdef inline bint is_number(object value) except -1:
    return (
        type(value) is float
        or isinstance(value, (int, float, complex))
        or numpy_in_use() and np_is_number(value)
    )


cdef int key_add_constant(Key* key, object value, object dtype, object ctx,
                          object device_name) except -1:
    if not is_number(value):
        raise wrong_type("value", "a Python or NumPy number or bool", value)
    key_push_identity(key, ctx)
    key_add_hot(key, value, HASHABLE, "value")
    key_add_hot(key, dtype, HASHABLE, "dtype")
    if pf_likely(type(device_name) is str):
        return key_push_text(key, device_name)
    if device_name is None:
        return key_push_identity(key, None)
    key_own(key)
    return key_push_text(key, as_text(device_name, "device_name"))


cdef inline PyObject* try_constant_hit(Table* table, object value, object dtype, object ctx,
                                       object device) noexcept:
    # It needs no checks: what insert would refuse was never stored.
    cdef uint64_t hash_ = hash_step(hash_step(0, <size_t><PyObject*>ctx), likely_hash(value))
    hash_ = hash_step(hash_step(hash_, likely_hash(dtype)), likely_hash(device))
    return try_short_hit(
        table, hash_, 4, <PyObject*>ctx, <PyObject*>value, <PyObject*>dtype, <PyObject*>device,
    )


cdef class TensorHandleCache(CacheBase):
    cdef void* own_layout

    def __cinit__(self):
        self.table.policy = LIRS
        self.table.identity_first = True

    def lookup(self, value, dtype, ctx, device_name):
        """The handle that is stored for a constant, or None if there is none.

        Parameters
        ----------
        value : bool, int, float or complex
            A Python or NumPy number. Type and bits count: `1` is not `1.0`, nor `0.0` `-0.0`.
        dtype : hashable
            The type that the value was converted to.
        ctx : object
            The context that the handle belongs to, matched by identity.
        device_name : str or None
            The device that the handle lives on.

        Raises
        ------
        TypeError
            If `value` is not a number, or `dtype` is not hashable.
        """
        cdef Key key
        key_init(&key)
        try:
            key_add_constant(&key, value, dtype, ctx, device_name)
            return table_get(self.table, &key, None)
        finally:
            key_free(&key)

    def insert(self, value, dtype, ctx, device_name, handle):
        """Store the handle for a constant, unless it has one already: the first insert wins.

        Parameters
        ----------
        value, dtype, ctx, device_name
            The constant, as for `lookup`. The entry keeps `ctx` alive.
        handle : object
            Anything but None.

        Returns
        -------
        object
            The handle to use: the earlier one if there was one, and otherwise `handle`.

        Raises
        ------
        TypeError
            If `handle` is None, `value` is not a number, or `dtype` is not hashable.
        """
        cdef Key key
        if handle is None:
            raise TypeError("handle must not be None, which is what lookup gives for a miss")
        key_init(&key)
        try:
            key_add_constant(&key, value, dtype, ctx, device_name)
            return table_insert(self.table, &key, handle, handle)
        finally:
            key_free(&key)

    def clear(self):
        """Drop every handle."""
        table_clear(self.table)

    def clear_context(self, ctx):
        """Drop the handles of one context, and with them the cache's references to it.

        It looks at every entry of the cache.

        Parameters
        ----------
        ctx : object
            The very object that was given to `insert`.
        """
        write_lock_open(self.table)
        unlink_context_locked(self.table, <PyObject*>ctx)
        write_unlock(self.table)


cdef void unlink_context_locked(Table* table, PyObject* ctx) noexcept nogil:
    cdef Entry* entry = next_entry(table, NULL)
    cdef Entry* following
    while entry != NULL:
        following = next_entry(table, entry)
        if parts_of(entry)[0] == ctx:
            unlink_locked(table, entry)
        entry = following
