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
        cdef PyObject* keywords = <PyObject*>self.names if named else NULL
        key_init(&key)
        try:
            self.memoized.add_call(&key, args, count, keywords)
            find_usable_hit(table, &key, &found)
            stored = ABSENT if found == NULL else py_steal(found)
            if key.has_state | key.is_due:
                self.memoized.note_lookup(&key, stored, args, count, keywords)
            if pf_likely(found != NULL):
                return self.memoized.for_caller(stored, self.memoized.instance_in(args))
            self.miss = self.call_for(&key).arun([new_claim(table, &key)], [None])
        finally:
            key_free(&key)

    cdef AsyncCall call_for(self, Key* key):
        cdef AsyncCall call = AsyncCall.__new__(AsyncCall)
        call.cache, call.stores_slowly = self.memoized, self.memoized.weigher is not None
        call.arguments = (self.values,) if self.names is None else self.values
        call.names = self.names or ()
        call.key_is_snapshot = key.has_state or key.owns and self.memoized.key_function is None
        return call


py_enable_send(MemoizedLookup, <void*>resume_lookup)


@cython.final
@cython.internal
cdef class AsyncCall(MemoizedMiss):
    cdef tuple arguments
    cdef tuple names
    cdef bint key_is_snapshot  # Of containers or arrays, which may change while the key doesn't.

    cdef object creator(self, list claims):
        return self.create

    cdef bint starts_eagerly(self) except -1:
        return self.key_is_snapshot or bool(
            self.cache.arguments_in(self.args(), self.count(), self.keywords())
        )

    cdef object outcome(self):
        drop_all(self.claims)
        return self.cache.for_caller(self.values[0], self.cache.instance_in(self.args()))

    async def create(self):
        # Other tasks may run before the function begins, and do before it ends.
        cdef bint is_stale = self.arguments_changed()
        built = await self.cache.build(self.args(), self.count(), self.keywords())
        result = result_in(built)
        if is_stale or self.arguments_changed():
            return built, CHANGED_ARGUMENTS
        if is_atom(result):
            return built, result
        # Before another task can run, since the function's next call may write to the same buffer.
        return built, self.cache.protected(result, self.args(), self.count(), self.keywords())

    cdef list store(self, list claims, object results):
        cdef KeyClaim claim = claims[0]
        cdef int64_t weight
        built, stored = results
        result = result_in(built)
        stored = self.cache.settled(&claim.claim, stored, built)
        if type(stored) is Unstored:
            return [result]
        instance = self.cache.instance_in(self.args())
        stored = self.cache.weighed(result, stored, instance, claim.claim.entry, &weight)
        return [publish_result(self.table, &claim.claim, stored, weight)]

    cdef bint arguments_changed(self) except -1:
        cdef Key then
        if not self.key_is_snapshot:
            return False
        (<KeyClaim>self.claims[0]).view(&then)
        return self.cache.has_changed(&then, self.args(), self.count(), self.keywords())

    cdef inline PyObject** args(self) noexcept:
        return py_tuple_items(<PyObject*>self.arguments)

    cdef inline Py_ssize_t count(self) noexcept:
        return size_of(<PyObject*>self.arguments) - size_of(<PyObject*>self.names)

    cdef inline PyObject* keywords(self) noexcept:
        return <PyObject*>self.names if size_of(<PyObject*>self.names) else NULL
