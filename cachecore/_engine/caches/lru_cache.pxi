# functools.lru_cache on our table. Keys match by Python's `==`, and a call with positional
# arguments alone is looked up where they lie, with no key built.

# pydantic and torch.compile know a cached function by this class, and refuse any other. So our
# wrappers give it as their `__class__`, as a proxy does.
cdef object FUNCTOOLS_WRAPPER = type(functools.cache(id))
cdef tuple DECORATORS_PACKAGES = ("cachecore", "cachecore._memoize")


cdef list own_names(object wrapper):
    # `dir` would go by `__class__`.
    return list({*dir(type(wrapper)), *vars(wrapper)})


def defer_if_global(wrapper):
    """Without the GIL, it lets threads use a new wrapper or cache side by side.

    Only the collector can then free it, so this is done only where Python does the same for a plain
    function: when it is made in the body of a module or a class.
    """
    if PY_FREE_THREADED:
        frame = sys._getframe()
        while frame is not None and frame.f_globals.get("__package__") in DECORATORS_PACKAGES:
            frame = frame.f_back
        if frame is not None and not frame.f_code.co_flags & CO_OPTIMIZED:
            py_defer_counting(wrapper)


cdef inline int key_of_positionals(Key* key, PyObject** args, Py_ssize_t count) except -1:
    cdef Py_ssize_t i
    # functools keeps a lone int or str apart from equal values of other types: f(1) from f(1.0).
    cdef uint64_t hash_ = count == 1 and (
        type_of(args[0]) == &PyUnicode_Type or type_of(args[0]) == &PyLong_Type
    )
    for i in range(count):
        hash_ = hash_step(hash_, scrambled(python_hash(args[i])))
    key_view(key, args, count, hash_)
    return 0


cdef int key_add_call(Key* key, PyObject** args, Py_ssize_t count, PyObject* keywords,
                      bint typed) except -1:
    cdef Py_ssize_t named = 0 if keywords == NULL else size_of(keywords), i
    cdef PyObject* name
    for i in range(count + named):
        if i == count:
            key_push_identity(key, KEYWORDS)
        if i >= count:
            name = py_tuple_items(keywords)[i - count]
            key_push(key, <object>name, python_hash(name))
        key_push(key, <object>args[i], scrambled(python_hash(args[i])))
        if typed:
            # A `__hash__` may change an argument's class, and so free the old one.
            if type_of(args[i]).tp_flags & Py_TPFLAGS_HEAPTYPE:
                key_own(key)
            key_push_identity(key, <object>type_of(args[i]))
    return 0


@cython.final
@cython.trashcan(True)
cdef class LruCacheWrapper:
    """A function under `lru_cache` or `cache`. `__wrapped__` is the original."""

    cdef Vectorcall vectorcall
    cdef Table* table
    cdef TableOwner owner
    cdef object function
    cdef object maxsize
    cdef bint typed
    cdef dict __dict__
    cdef object __weakref__

    def __cinit__(self, function, maxsize, bint typed):
        if not py_is_callable(function):
            raise TypeError("the first argument must be callable")
        self.owner = TableOwner.__new__(TableOwner)
        self.table = &self.owner.table
        self.table.policy = LRU
        self.table.loose = True
        table_open(self.table, None, maxsize, None, None)
        self.function = function
        self.maxsize = maxsize
        self.typed = typed
        self.vectorcall = <Vectorcall>(call_uncached if maxsize == 0 else call_lru_cache)

    def __call__(self, *args, **kwargs):
        return PyVectorcall_Call(self, args, kwargs)

    def __get__(self, instance, _owner):
        return self if instance is None else PyMethod_New(self, instance)

    @property
    def __class__(self):
        return FUNCTOOLS_WRAPPER

    def __dir__(self):
        return own_names(self)

    def cache_info(self):
        """The cache's `hits`, `misses`, `maxsize` and `currsize`, as a named tuple."""
        cdef Counts counts
        read_counts(self.table, &counts)
        return CacheInfo(counts.hits, counts.misses, self.maxsize, counts.entries)

    def cache_clear(self):
        """Drop all results and zero the counts."""
        table_reset(self.table)

    def _check_invariants(self):
        check_invariants(self.table)

    def __reduce__(self):
        return self.__qualname__

    def __copy__(self):
        return self

    def __deepcopy__(self, _memo):
        return self


cdef object call_uncached(LruCacheWrapper self, PyObject** args, size_t count, PyObject* keywords):
    count_miss(self.table)
    return call_through(self.function, args, count, keywords, PF_STACK_FOR_BUILD)


cdef inline PyObject* try_lru_hit(Table* table, Key* key) noexcept nogil:
    cdef PyObject* value = NULL
    cdef Stripe* stripe = lock_for_lru(table)
    cdef Entry* entry = probe_locked(table, key)
    if pf_likely(entry != NULL):
        stripe.hits += 1
        if table.max_count < INT64_MAX:
            touch_locked(table, entry)
        value = entry.value
        incref(value)
    elif not key.unsure:
        stripe.misses += 1
    pf_unlock(&stripe.lock)
    return value


cdef inline Stripe* lock_for_lru(Table* table) noexcept nogil:
    if table.max_count == INT64_MAX:
        return read_lock_attached(table)
    # A hit reorders the queue, so a table with a bound has no stripe but the home one.
    if PY_FREE_THREADED:
        pf_lock_patiently(&table.home.lock)
    return &table.home


cdef PyObject* find_lru_by_equality(Table* table, Key* key) except? NULL:
    # try_lru_hit for a key whose probe was unsure.
    cdef Key stored
    cdef PyObject* found
    cdef Stripe* stripe = lock_for_lru(table)
    copy_likeliest_key_locked(table, key, &stored)
    pf_unlock(&stripe.lock)
    try:
        if stored.size > 0 and parts_equal(stored.parts, key.parts, key.size, True):
            found = try_lru_hit(table, &stored)
            if found != NULL or not stored.unsure:
                return found
    finally:
        key_free(&stored)
    result = get_by_equality(table, key, ABSENT)
    if result is ABSENT:
        return NULL
    incref(<PyObject*>result)
    return <PyObject*>result


cdef object call_lru_cache(LruCacheWrapper self, PyObject** args, size_t count, PyObject* keywords):
    cdef Entry* fresh = NULL
    cdef PyObject* found = lru_steps.find(self.table, self.typed, args, count, keywords, &fresh)
    if pf_likely(found != NULL):
        return py_steal(found)
    cdef PyObject* result = NULL
    try:
        value = call_through(self.function, args, count, keywords, PF_STACK_FOR_BUILD)
        result = <PyObject*>value
    finally:
        lru_steps.store(self.table, fresh, result)
    return value


cdef PyObject* find_lru_result(Table* table, bint typed, PyObject** args, size_t count,
                               PyObject* keywords, Entry** fresh) except? NULL:
    # A new reference to the result, or else an unlinked entry with the call's key.
    cdef Key key
    cdef PyObject* found
    key_init(&key)
    try:
        if pf_likely(not typed and (keywords == NULL or size_of(keywords) == 0)):
            key_of_positionals(&key, args, PyVectorcall_NARGS(count))
        else:
            key_add_call(&key, args, PyVectorcall_NARGS(count), keywords, typed)
        found = try_lru_hit(table, &key)
        if not pf_likely(found != NULL) and key.unsure:
            found = find_lru_by_equality(table, &key)
        if not pf_likely(found != NULL):
            fresh[0] = entry_new(table, &key, BUILDING)
        return found
    finally:
        key_free(&key)


cdef int store_lru_result(Table* table, Entry* fresh, PyObject* result) except -1:
    # Takes over the entry. `result` is NULL if the function raised.
    cdef Key key
    cdef Entry* entry
    if result == NULL:
        entry_free(table, fresh)
        return 0
    key_view(&key, parts_of(fresh), fresh.size, fresh.hash)
    try:
        if lock_and_link_entry(table, &key, fresh, &entry):
            fill_locked(table, entry, result, UNTIMED)
        return write_unlock(table)
    finally:
        key_free(&key)


# Called through pointers, so that the compiler can't inline them. Their keys would stay on the
# stack while the function runs, and a recursive one could go only half as deep.
cdef struct LruSteps:
    PyObject* (*find)(Table*, bint, PyObject**, size_t, PyObject*, Entry**) except? NULL
    int (*store)(Table*, Entry*, PyObject*) except -1

cdef LruSteps lru_steps
lru_steps.find = find_lru_result
lru_steps.store = store_lru_result

cdef LruCacheWrapper lru_sample = LruCacheWrapper(id, None, False)
py_enable_vectorcall(lru_sample, &lru_sample.vectorcall, Py_TPFLAGS_METHOD_DESCRIPTOR)
