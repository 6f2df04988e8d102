# EagerContext.constant. What differs between frameworks comes from an adapter, whose hooks on the
# way to a hit are the framework's own callables: see cachecore/_libraries/constants.

cdef class EagerContext(CacheBase):
    cdef readonly TensorHandleCache cache
    """The TensorHandleCache that holds the constants. Its `clear()` drops them."""
    cdef object adapter
    cdef object convert
    cdef tuple requirements
    cdef tuple modes
    cdef object clone
    cdef object is_spent

    def _attach(self, TensorHandleCache cache not None, adapter, name):
        # The context stands for its cache in `caches()`. Its own table stays empty.
        convert, clone, is_spent = adapter.convert, adapter.clone, adapter.is_spent
        requirements, modes = tuple(adapter.requirements), tuple(adapter.modes)
        self._open(name)
        self.convert, self.clone, self.is_spent = convert, clone, is_spent
        self.requirements, self.modes, self.adapter = requirements, modes, adapter
        self.cache = cache

    def constant(self, value, dtype=None, device=None):
        """Convert a value as `np.asarray`, `torch.tensor` or `jnp.asarray` would, using the cache.

        Parameters
        ----------
        value : object
            Only plain Python and NumPy numbers are cached. Anything else is converted on each call.
        dtype : dtype, optional
            The result's type. By default, the framework chooses.
        device : device, optional
            Where the result lives. By default, the framework chooses.

        Returns
        -------
        array or tensor
            In NumPy and PyTorch it is the caller's own, and writable. In JAX, callers share it.

        Examples
        --------
        >>> ctx = EagerContext("numpy")
        >>> zero = ctx.constant(0.0)
        >>> zero += 5
        >>> ctx.constant(0.0), ctx.stats().hits
        (array(0.), 1)
        """
        cdef PyObject* found
        if self.cache is None:
            raise not_open(UNOPENED)
        if not (self.requirements or self.modes or self.is_spent is not None):
            found = try_constant_hit(self.cache.table, value, dtype, self.adapter, device)
            if pf_likely(found != NULL):
                return self.hand_out(py_steal(found))
        return self.find(value, dtype, device)

    @cython.final
    cdef inline object hand_out(self, object stored):
        if self.clone is not None:
            return self.clone(stored)
        if numpy_in_use() and np_is_plain_array(stored):
            return np_copy(stored)
        return stored

    @cython.final
    cdef object find(self, object value, object dtype, object device):
        cdef Key key
        key_init(&key)
        try:
            if not self.add_request(&key, value, dtype, device):
                return self.convert(value, dtype, device)
            stored = table_get(self.cache.table, &key, None)
            if stored is not None and self.is_spent is not None and self.is_spent(stored):
                table_remove(self.cache.table, &key)
                stored = None
            if stored is None:
                stored, cacheable = self.adapter.convert_for_cache(value, dtype, device)
                if not cacheable:
                    return stored
                table_insert(self.cache.table, &key, stored, None)
            return self.hand_out(stored)
        finally:
            key_free(&key)

    @cython.final
    cdef inline bint add_request(self, Key* key, object value, object dtype,
                                 object device) except -1:
        # Returns False for a request that has to go uncached.
        if not is_plain_number(value):
            return False
        for ask, usual in self.requirements:
            if ask() != usual:
                return False
        key_push_identity(key, self.adapter)
        key_add(key, value, HASHABLE, "value", 0)
        if not (key_add_if_hashable(key, dtype) and key_add_if_hashable(key, device)):
            return False
        for mode in self.modes:
            key_own(key)
            # A program has few modes, so they can share a bucket. Hashing JAX's would be slow.
            key_push(key, mode(), 0)
        return True

    def stats(self):
        """The counts of the context's `cache` at this moment, as a `Stats`."""
        return table_stats(self.table if self.cache is None else self.cache.table)


cdef inline bint is_plain_number(object value) except -1:
    # A subclass can change how it converts.
    kind = type(value)
    if kind is float or kind is int or kind is bool or kind is complex:
        return True
    return (
        not type_of(<PyObject*>value).tp_flags & Py_TPFLAGS_HEAPTYPE
        and numpy_in_use() and np_is_number(value)
    )


cdef inline bint key_add_if_hashable(Key* key, object value) except -1:
    cdef uint64_t hash_
    if pf_likely(atom_hash(value, &hash_)):
        key_push(key, value, hash_)
        return True
    return key_try_add(key, value)


cdef bint key_try_add(Key* key, object value) except -1:
    try:
        key_add(key, value, HASHABLE, "dtype", 0)
    except TypeError:
        return False
    return True
