# memoize on an `async def`. A call only makes a coroutine, as the function's own would, and the
# lookup happens when that is awaited.

cdef object call_async_memoized(Memoized self, PyObject** args, size_t count, PyObject* keywords):
    cdef Py_ssize_t positional = PyVectorcall_NARGS(count)
    if not pf_likely(positional > 0 or not self.is_method and self.method is None):
        raise no_instance()
    if self.is_method:
        self = self.cache_of(<object>args[0])
    cdef MemoizedLookup lookup = MemoizedLookup.__new__(MemoizedLookup)
    lookup.memoized = self
    if positional == 1 and keywords == NULL:
        lookup.values = <object>args[0]
    else:
        lookup.names = () if keywords == NULL else <tuple>keywords
        lookup.values = py_tuple_of(args, positional + len(lookup.names))
    return lookup


@cython.final
@cython.internal
cdef class MemoizedLookup(AwaitedLookup):
    cdef Memoized memoized
    cdef object values  # A tuple of the arguments, or the only one if `names` is None.
    cdef tuple names

    # Code that takes plain and async functions alike awaits what `inspect.iscoroutine` accepts.

    @property
    def __class__(self):
        return types.CoroutineType

    @property
    def __name__(self):
        return self.memoized.__name__

    @property
    def __qualname__(self):
        return self.memoized.__qualname__

    cdef object look_up(self):
        cdef Key key
        cdef PyObject* found
        cdef PyObject* only = <PyObject*>self.values
        cdef PyObject** args = &only
        cdef Py_ssize_t count = 1, named = 0
        cdef Table* table = self.memoized.table
        if self.names is not None:
            args, named = py_tuple_items(only), len(self.names)
            count = size_of(only) - named
        key_init(&key)
        try:
            self.memoized.add_call(&key, args, count, <PyObject*>self.names if named else NULL)
            found = try_hit(table, &key) if table.ttl == INFINITY else try_fresh_hit(table, &key)
            if pf_likely(found != NULL):
                return self.memoized.for_caller(py_steal(found), args)
            self.miss = self.call_for(&key).run()
        finally:
            key_free(&key)

    cdef AsyncCall call_for(self, Key* key):
        cdef AsyncCall call = AsyncCall.__new__(AsyncCall)
        call.memoized, call.claim = self.memoized, new_claim(self.memoized.table, key)
        call.values = (self.values,) if self.names is None else self.values
        call.names = self.names or ()
        call.key_is_snapshot = key.owns and self.memoized.key_function is None
        return call


py_enable_send(MemoizedLookup, <void*>resume_lookup)


@cython.final
@cython.internal
cdef class AsyncCall:
    # A call that missed.
    cdef Memoized memoized
    cdef tuple values
    cdef tuple names
    cdef KeyClaim claim
    cdef bint key_is_snapshot  # Of containers or arrays, which may change while the key doesn't.
    cdef bint is_stale         # They have, so the result doesn't belong to the key.
    cdef bint is_private       # The result was not stored, and is the caller's alone.

    async def run(self):
        result = await builds().build_one(
            self.claim, self.create, self.store, store_blocks=self.memoized.weigher is not None
        )
        return result if self.is_private else self.memoized.for_caller(result, self.args())

    async def create(self):
        # Other tasks have run since the key was made.
        self.is_stale = self.arguments_changed()
        result = await PyObject_Vectorcall(
            self.memoized.function, self.args(), self.count(), self.keywords()
        )
        if self.is_stale or is_atom(result):
            return result, result
        # Before another task can run, since the function's next call may write to the same buffer.
        arguments = self.memoized.arguments_in(self.args(), self.count(), self.keywords())
        instance = self.memoized.instance_in(self.args())
        return result, protected(result, arguments, instance, self.memoized.copies)

    def store(self, KeyClaim claim, tuple results not None):
        cdef int64_t weight
        result, stored = results
        # A caller that was cancelled may have put its arguments to another use.
        self.is_private = stored is ABSENT or self.is_stale or (
            self.claim.claim.entry == NULL and self.arguments_changed()
        )
        if self.is_private:
            return result
        instance = self.memoized.instance_in(self.args())
        stored = self.memoized.weighed(result, stored, instance, claim.claim.entry, &weight)
        return claim.store(stored, None, weight)

    cdef bint arguments_changed(self) except -1:
        cdef Key now, then
        if not self.key_is_snapshot:
            return False
        self.claim.view(&then)
        key_init(&now)
        try:
            self.memoized.add_call(&now, self.args(), self.count(), self.keywords())
            return now.hash != then.hash or now.size != then.size or (
                not parts_equal(now.parts, then.parts, now.size, False)
            )
        finally:
            key_free(&now)

    cdef inline PyObject** args(self) noexcept:
        return py_tuple_items(<PyObject*>self.values)

    cdef inline Py_ssize_t count(self) noexcept:
        return size_of(<PyObject*>self.values) - size_of(<PyObject*>self.names)

    cdef inline PyObject* keywords(self) noexcept:
        return <PyObject*>self.names if size_of(<PyObject*>self.names) else NULL
