# memoize on an `async def`. A call only makes a coroutine, as the function's own would, and the
# lookup happens when that is awaited.

cdef object call_async_memoized(Memoized self, PyObject** args, size_t count, PyObject* keywords):
    cdef Py_ssize_t positional = PyVectorcall_NARGS(count)
    if not pf_likely(positional > 0 or not self.is_method and self.method is None):
        raise no_instance()
    if self.is_method:
        self = self.cache_of(<object>args[0])
    names = () if keywords == NULL else <tuple>keywords
    return memoized_call(self, py_tuple_of(args, positional + len(names)), names)


async def memoized_call(Memoized self, tuple values, tuple names):
    found = find_for_task(self, values, names)
    if type(found) is not AsyncCall:
        return found
    return await (<AsyncCall>found).run()


cdef object find_for_task(Memoized self, tuple values, tuple names):
    # The result for the caller, or else an AsyncCall. Apart, so that the key is on the stack.
    cdef Key key
    cdef PyObject* found
    cdef PyObject** args = py_tuple_items(<PyObject*>values)
    cdef AsyncCall call
    key_init(&key)
    try:
        self.add_call(&key, args, len(values) - len(names), <PyObject*>names if names else NULL)
        if pf_likely(self.table.ttl == INFINITY):
            found = try_hit(self.table, &key)
        else:
            found = try_fresh_hit(self.table, &key)
        if pf_likely(found != NULL):
            return self.for_caller(py_steal(found), args)
        call = AsyncCall.__new__(AsyncCall)
        call.memoized, call.values, call.names = self, values, names
        call.claim = new_claim(self.table, &key)
        call.key_is_snapshot = key.owns and self.key_function is None
        return call
    finally:
        key_free(&key)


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
        return await PyObject_Vectorcall(
            self.memoized.function, self.args(), self.count(), self.keywords()
        )

    def store(self, KeyClaim claim, result):
        # A caller that was cancelled may have put its arguments to another use.
        cdef void* outer
        if self.is_stale or self.claim.claim.entry == NULL and self.arguments_changed():
            self.is_private = True
            return result
        outer = claim.begin()
        try:
            self.is_private = not memoize_steps.store(
                self.memoized, self.args(), self.count(), self.keywords(), &claim.claim, result
            )
        finally:
            end_awaited(outer)
        return result if self.is_private else claim.value()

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
