# A memoized function. As a method it keeps no results itself: each instance gets a Memoized of its
# own, which leaves `self` out of its keys.

@cython.trashcan(True)
cdef class Memoized(CacheBase):
    """A function under `memoize`. `__wrapped__` is the original."""

    cdef Vectorcall vectorcall
    cdef object function
    cdef CallSignature signature
    cdef object spec              # The facade's record of the function and its settings.
    cdef object key_function, weigher  # The user's, or None.
    cdef bint copies, is_batched
    cdef bint is_method           # Called through its class, it takes an instance first.
    cdef Memoized method          # For an instance's own: what it was made from.
    cdef dict instance_caches     # For a method: those, weakly.
    cdef dict __dict__

    def __cinit__(self, spec, Memoized method=None):
        settings = spec.settings
        self.vectorcall = <Vectorcall>(call_async_memoized if spec.is_async else call_memoized)
        self.is_batched = settings["batched"]
        if self.is_batched:
            self.vectorcall = <Vectorcall>call_batched
        self.table.policy = LIRS
        self.table.only_attached = True
        self.table.has_extras = any(
            [settings[name] is not None for name in ("max_bytes", "ttl", "weigh")]
        )
        self.function = spec.function
        self.signature = spec.signature if method is None else spec.method_signature
        if self.signature is None:
            raise TypeError("spec has no signature")
        self.spec = spec
        self.key_function, self.weigher = settings["key"], settings["weigh"]
        self.copies = settings["copy"]
        self.is_method = method is None and spec.is_method
        self.method = method
        self.instance_caches = {}
        self._open(
            settings["name"],
            max_count=settings["maxsize"],
            max_bytes=settings["max_bytes"],
            ttl=settings["ttl"],
            listed=method is None,
            share_errors=settings["share_errors"],
        )

    def __call__(self, *args, **kwargs):
        return PyVectorcall_Call(self, args, kwargs)

    def __set_name__(self, owner, _name):
        if self.method is None and self.spec.is_defined_in(owner):
            self.is_method = True

    def __get__(self, instance, _owner):
        if instance is None:
            return self
        # Before Python 3.13, classmethod comes this way with a class.
        if self.method is not None or isinstance(instance, type) and not self.is_method:
            return PyMethod_New(self, instance)
        return bind(self, instance)

    @property
    def __class__(self):
        # Only methods need it. torch.compile passes by the cache of whatever has that class.
        return FUNCTOOLS_WRAPPER if self.is_method else Memoized

    def __dir__(self):
        return own_names(self)

    def __del__(self):
        # The method's counts don't go down when an instance dies.
        cdef Counts counts
        if self.table != NULL and self.method is not None:
            read_counts(self.table, &counts)
            add_counts(self.method.table, &counts)

    @cython.final
    cdef inline Memoized cache_of(self, object instance):
        cdef InstanceCaches holder = caches_of_instance(instance)
        if pf_likely(pf_load(<void**>&holder.first_method) == <void*>self):
            return <Memoized>holder.first_cache
        cache = holder.caches.get(self)
        return self.add_cache(holder) if cache is None else <Memoized>cache

    @cython.final
    cdef Memoized add_cache(self, InstanceCaches holder):
        fresh = Memoized(self.spec, self)
        vars(fresh).update(vars(self))
        remember(self.instance_caches, fresh)
        return holder.add(self, fresh)

    def invalidate(self, /, *args, **kwargs):
        """Forget the result of one call, so that the next such call runs the function.

        If that call is running now, its result is not stored.

        Parameters
        ----------
        *args, **kwargs
            The call's arguments. A method reached through its class takes the instance first. A
            batched function forgets each item.

        Returns
        -------
        bool
            Whether a result was stored.

        Examples
        --------
        >>> @memoize
        ... def square(x):
        ...     return x * x
        >>> square(3)
        9
        >>> square.invalidate(3), square.invalidate(3)
        (True, False)
        """
        if self.is_method and args:
            return self.cache_of(args[0]).forget(args, kwargs)
        return self.forget(args, kwargs)

    @cython.final
    cdef bint forget(self, tuple args, dict kwargs) except -1:
        cdef Key key
        if self.method is not None and not args:
            raise no_instance()
        if self.is_batched:
            return BatchedCall(self, args, kwargs).forget()
        values, names = (*args, *kwargs.values()), tuple(kwargs)
        key_init(&key)
        try:
            self.add_call(&key, py_tuple_items(<PyObject*>values), len(args), <PyObject*>names)
            return table_remove(self.table, &key)
        finally:
            key_free(&key)

    @cython.final
    cdef inline int add_call(self, Key* key, PyObject** args, Py_ssize_t count,
                             PyObject* keywords) except -1:
        cdef Py_ssize_t skipped = self.method is not None
        if pf_likely(self.key_function is None):
            return self.signature.add_call(key, args + skipped, count - skipped, keywords)
        chosen = call_through(self.key_function, args, count, keywords, PF_STACK_FOR_BUILD)
        key_own(key)
        return key_add_argument(key, chosen, "what key= returned")

    @cython.final
    cdef inline list arguments_in(self, PyObject** args, Py_ssize_t count, PyObject* keywords):
        cdef Py_ssize_t skipped = self.method is not None
        return self.signature.arguments(args + skipped, count - skipped, keywords)

    @cython.final
    cdef inline object weighed(self, object result, object stored, object instance, Entry* entry,
                               int64_t* weight):
        # Sets the weight of the result's entry, and returns `stored`, which it may seal.
        cdef uint32_t i
        weight[0] = 0
        if self.weigher is not None:
            weight[0] = checked_weight(self.weigher(result), "weigh")
        elif self.table.max_bytes < INT64_MAX:
            weight[0] = entry_bytes(self.table, entry.size)
            parts = [<object>parts_of(entry)[i] for i in range(entry.size)]
            return add_weight(stored, parts, instance, CacheBase, weight)
        return stored

    @cython.final
    cdef inline object instance_in(self, PyObject** args):
        return ABSENT if self.method is None else <object>args[0]

    @cython.final
    cdef inline object for_caller(self, object stored, PyObject** args):
        if self.copies:
            return copy_for_caller(unsealed(stored), self.instance_in(args))
        return unsealed(stored)

    def stats(self):
        """The cache's hits, misses, evictions, entries and bytes at this moment, as a `Stats`.

        On a method reached through its class, they are those of all instances together.
        """
        total = table_stats(self.table)
        for cache in still_alive(self.instance_caches):
            total += cache.stats()
        return total

    def cache_info(self):
        """The cache's `hits`, `misses`, `maxsize` and `currsize`, as functools' named tuple."""
        stats = self.stats()
        return CacheInfo(stats.hits, stats.misses, self.spec.settings["maxsize"], stats.entries)

    def cache_clear(self):
        """Drop all results and zero the counts.

        On a method reached through its class, it does so for all instances.
        """
        table_reset(self.table)
        for cache in still_alive(self.instance_caches):
            cache.cache_clear()

    def __repr__(self):
        return f"<memoized {self.function!r}>"

    def __reduce__(self):
        return self.spec.reduce(self)

    def __copy__(self):
        return self

    def __deepcopy__(self, _memo):
        return self


@cython.final
@cython.trashcan(True)
cdef class MemoizedInClass(Memoized):
    """A method under `memoize`. The interpreter calls it with the instance, without binding it."""


cdef object call_memoized(Memoized self, PyObject** args, size_t count, PyObject* keywords):
    cdef Claim claim
    cdef PyObject* found
    if not pf_likely(not self.is_method and (self.method is None or PyVectorcall_NARGS(count) > 0)):
        return call_unbound_method(self, args, count, keywords)
    claim_init(&claim)
    try:
        found = memoize_steps.find(self, args, count, keywords, &claim)
        if pf_likely(found != NULL):
            result = py_steal(found)
        else:
            if claim.builds:
                try:
                    result = call_through(self.function, args, count, keywords, PF_STACK_FOR_BUILD)
                    if not memoize_steps.store(self, args, count, keywords, &claim, result):
                        return result
                except Exception as error:
                    claim_fail(self.table, &claim, error)
                    raise
            result = <object>claim.entry.value
    finally:
        if claim.entry != NULL:
            claim_drop(self.table, &claim)
    return self.for_caller(result, args)


cdef PyObject* find_or_claim(object memoized, PyObject** args, size_t count, PyObject* keywords,
                             Claim* claim) except? NULL:
    # A new reference to the result, or else a claim.
    cdef Key key
    cdef PyObject* found
    cdef Table* table = (<Memoized>memoized).table
    key_init(&key)
    try:
        (<Memoized>memoized).add_call(&key, args, PyVectorcall_NARGS(count), keywords)
        if pf_likely(table.ttl == INFINITY):
            found = try_hit(table, &key)
        else:
            found = try_fresh_hit(table, &key)
        if not pf_likely(found != NULL) and key.unsure:
            found = try_equal_hit(table, &key)
        if not pf_likely(found != NULL) and not try_claim_new(table, &key, claim, NULL):
            claim_key(table, &key, claim, NULL, FOREVER)
        return found
    finally:
        key_free(&key)


cdef bint store_result(object memoized, PyObject** args, size_t count, PyObject* keywords,
                       Claim* claim, object result) except -1:
    # Returns False if the caller is to have the result as it is: an atom, or one that can't be
    # shared. Those who wait for such a one build their own.
    cdef Memoized self = <Memoized>memoized
    cdef int64_t weight
    stored = result
    if is_atom(result):
        if try_publish_and_drop(self.table, claim, result):
            return False
    else:
        arguments = self.arguments_in(args, PyVectorcall_NARGS(count), keywords)
        stored = protected(result, arguments, self.instance_in(args), self.copies)
        if stored is ABSENT:
            end_build(self.table, claim, False)
            return False
    stored = self.weighed(result, stored, self.instance_in(args), claim.entry, &weight)
    publish(self.table, claim, stored, None, weight)
    return True


# Out of line for the same reason as LruSteps.
cdef struct MemoizeSteps:
    PyObject* (*find)(object, PyObject**, size_t, PyObject*, Claim*) except? NULL
    bint (*store)(object, PyObject**, size_t, PyObject*, Claim*, object) except -1

cdef MemoizeSteps memoize_steps
memoize_steps.find = find_or_claim
memoize_steps.store = store_result


cdef object call_unbound_method(Memoized self, PyObject** args, size_t count, PyObject* keywords):
    if PyVectorcall_NARGS(count) == 0:
        raise no_instance()
    cdef Memoized cache = self.cache_of(<object>args[0])
    return cache.vectorcall(cache, args, count, keywords)


cdef object no_instance():
    return TypeError("a memoized method takes its instance as the first positional argument")


cdef int enable_calls(type kind, unsigned long flags) except -1:
    cdef Memoized sample = kind(
        types.SimpleNamespace(
            function=id, signature=CallSignature((), {}, 0, 0), is_method=False, is_async=False,
            settings=collections.defaultdict(type(None)),
        )
    )
    py_enable_vectorcall(sample, &sample.vectorcall, flags)
    return 0


enable_calls(Memoized, 0)
enable_calls(MemoizedInClass, Py_TPFLAGS_METHOD_DESCRIPTOR)
