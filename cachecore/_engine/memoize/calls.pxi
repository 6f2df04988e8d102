# A blocking call of a memoized function.

cdef Unstored CHANGED_ARGUMENTS = Unstored(
    "an argument, or an attribute that it reads, changed while it ran"
)

cdef struct CallClaim:
    Claim claim
    bint has_state  # As its key.


cdef object call_memoized(Memoized self, PyObject** args, size_t count, PyObject* keywords):
    cdef CallClaim miss
    cdef PyObject* found
    if not pf_likely(not self.is_method and (self.method is None or PyVectorcall_NARGS(count) > 0)):
        return call_unbound_method(self, args, count, keywords)
    claim_init(&miss.claim)
    try:
        found = memoize_steps.find(self, args, count, keywords, &miss)
        if pf_likely(found != NULL):
            stored = py_steal(found)
        elif pf_likely(not self.table.shares_errors):  # Even an unused `except` takes time.
            stored = build_and_store(self, args, count, keywords, &miss)
        else:
            try:
                stored = build_and_store(self, args, count, keywords, &miss)
            except Exception as error:
                claim_fail(self.table, &miss.claim, error)
                raise
    finally:
        if miss.claim.entry != NULL:
            claim_drop(self.table, &miss.claim)
    return self.for_caller(stored, self.instance_in(args)) if type(stored) is Stored else stored


cdef inline object build_and_store(Memoized self, PyObject** args, size_t count, PyObject* keywords,
                                   CallClaim* miss):
    return memoize_steps.store(self, args, count, keywords, miss, self.build(args, count, keywords))


cdef PyObject* find_or_claim(object memoized, PyObject** args, size_t count, PyObject* keywords,
                             CallClaim* miss) except? NULL:
    # A new reference to what is stored, or else NULL and a claim that builds.
    cdef Key key
    cdef PyObject* found
    cdef Table* table = (<Memoized>memoized).table
    key_init(&key)
    try:
        (<Memoized>memoized).add_call(&key, args, PyVectorcall_NARGS(count), keywords)
        find_usable_hit(table, &key, &found)
        if key.has_state | key.is_due:
            held = ABSENT if found == NULL else py_steal(found)  # In case of a warning that raises.
            (<Memoized>memoized).note_lookup(&key, held, args, PyVectorcall_NARGS(count), keywords)
            if found != NULL:
                incref(found)
        if pf_likely(found != NULL):
            return found
        miss.has_state = key.has_state
        if try_claim_new(table, &key, &miss.claim, NULL):
            return NULL
        return wait_or_claim(table, &key, &miss.claim)
    finally:
        key_free(&key)


cdef PyObject* wait_or_claim(Table* table, Key* key, Claim* claim) except? NULL:
    while True:
        claim_key(table, key, claim, NULL)
        if claim.builds:
            return NULL
        stored = <object>claim.entry.value
        claim_drop(table, claim)
        if not pass_over(table, key, stored):
            incref(<PyObject*>stored)
            return <PyObject*>stored


cdef object store_result(object memoized, PyObject** args, size_t count, PyObject* keywords,
                         CallClaim* miss, object built):
    # Returns what to give `for_caller`.
    cdef Memoized self = <Memoized>memoized
    cdef Claim* claim = &miss.claim
    cdef Key then
    cdef int64_t weight
    stored = result = result_in(built)
    if miss.has_state:
        key_view(&then, parts_of(claim.entry), claim.entry.size, claim.entry.hash)
        if self.has_changed(&then, args, PyVectorcall_NARGS(count), keywords):
            stored = CHANGED_ARGUMENTS
    if stored is built and is_atom(stored):
        if try_publish_and_drop(self.table, claim, result):
            return result
    else:
        if stored is result and not is_atom(result):
            stored = self.protected(result, args, PyVectorcall_NARGS(count), keywords)
        stored = self.settled(claim, stored, built)
        if type(stored) is Unstored:
            return result
    stored = self.weighed(result, stored, self.instance_in(args), claim.entry, &weight)
    return publish_result(self.table, claim, stored, weight)


# Out of line for the same reason as LruSteps.
cdef struct MemoizeSteps:
    PyObject* (*find)(object, PyObject**, size_t, PyObject*, CallClaim*) except? NULL
    object (*store)(object, PyObject**, size_t, PyObject*, CallClaim*, object)

cdef MemoizeSteps memoize_steps
memoize_steps.find = find_or_claim
memoize_steps.store = store_result


cdef tuple unpack_call(PyObject** args, size_t count, PyObject* keywords):
    cdef Py_ssize_t positional = PyVectorcall_NARGS(count), i
    return tuple([<object>args[i] for i in range(positional)]), {
        <object>py_tuple_items(keywords)[i]: <object>args[positional + i]
        for i in range(0 if keywords == NULL else size_of(keywords))
    }


cdef object call_unbound_method(Memoized self, PyObject** args, size_t count, PyObject* keywords):
    if PyVectorcall_NARGS(count) == 0:
        raise no_instance()
    if PY_FREE_THREADED:
        return call_instances_cache(self, args, count, keywords)
    cdef Memoized cache = self.cache_of(<object>args[0])
    return cache.vectorcall(cache, args, count, keywords)


cdef object no_instance():
    return TypeError("a memoized method takes its instance as the first positional argument")


cdef int enable_calls(type kind, unsigned long flags) except -1:
    cdef Memoized sample = kind(
        types.SimpleNamespace(
            function=id, signature=CallSignature((), {}, 0, 0), is_method=False, is_async=False,
            takes_class=False, bound_to=None, has_job=False, has_lifetimes=False,
            settings=collections.defaultdict(type(None)),
        )
    )
    py_enable_vectorcall(sample, &sample.vectorcall, flags)
    return 0


enable_calls(Memoized, 0)
enable_calls(MemoizedInClass, Py_TPFLAGS_METHOD_DESCRIPTOR)
