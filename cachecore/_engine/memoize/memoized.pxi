# A memoized function as its user sees it. As a method it keeps no results itself: each instance
# gets a Memoized of its own, which has in its keys what the method reads of `self`, and not `self`.


@cython.trashcan(True)
cdef class Memoized(CallSteps):
    """A function under `memoize`. `__wrapped__` is the original."""

    cdef dict __dict__

    def __cinit__(self, spec, Memoized method=None, Memoized sharing=None):
        # With `sharing`, it is another way to that one's results, with a function of its own.
        settings = spec.settings
        self.vectorcall = <Vectorcall>(call_async_memoized if spec.is_async else call_memoized)
        self.is_batched = settings["batched"]
        if self.is_batched:
            self.vectorcall = <Vectorcall>call_batched
        self.function = spec.function
        self.signature = spec.signature if method is None else spec.method_signature
        if self.signature is None:
            raise TypeError("spec has no signature")
        self.spec = spec
        self.key_function, self.weigher = settings["key"], settings["weigh"]
        self.copying = SAFE if settings["copy"] is None else WRITABLE if settings["copy"] else SHARE
        self.has_job, self.has_store = spec.has_job, settings["store"] is not None
        self.reads_class = spec.takes_class and not self.has_store
        self.is_method = method is None and spec.is_method and not self.has_store
        self.takes_self = spec.is_method and self.has_store
        self.method = method
        self.instance_caches = {}
        if method is None and spec.bound_to is not None and not self.has_store:
            self.bound_to, self.reads, self.filled = spec.bound_to, spec.reads_of(spec.bound_to), {}
        if sharing is not None:
            self.owner, self.table, self.name = sharing.owner, sharing.table, sharing.name
            return
        self.table.policy = LIRS
        self.table.has_extras = spec.has_lifetimes or any(
            [settings[name] is not None for name in ("max_bytes", "ttl", "weigh")]
        )
        self._open(
            settings["name"],
            max_count=settings["maxsize"],
            max_bytes=settings["max_bytes"],
            ttl=None if spec.has_lifetimes else settings["ttl"],
            listed=method is None,
            share_errors=settings["share_errors"],
        )

    def __call__(self, *args, **kwargs):
        return PyVectorcall_Call(self, args, kwargs)

    def __getattribute__(self, name):
        if name == "__call__":  # Celery reads the module and signature of that, which a slot lacks.
            return self.spec.as_function(self)
        return PyObject_GenericGetAttr(self, name)

    def __setattr__(self, name, value):
        if name in self.spec.settings:
            raise AttributeError(f"{name} is fixed when a function is memoized, and can't be set")
        PyObject_GenericSetAttr(self, name, value)

    def __delattr__(self, name):
        py_delete_attribute(self, name)

    def __set_name__(self, owner, _name):
        if self.has_store:
            self.takes_self |= <bint>self.spec.is_defined_in(owner)
        elif self.method is None and (self.is_method or self.spec.is_defined_in(owner)):
            # A base without fields may be a mixin for classes that have a `__dict__`.
            if owner.__dictoffset__ == 0 and owner.__basicsize__ > object.__basicsize__:
                raise no_writable_dict(owner)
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
        return FUNCTOOLS_WRAPPER if self.is_method or self.spec.is_in_class else Memoized

    @property
    def _spec(self):
        return self.spec

    def __dir__(self):
        return own_names(self)

    def __del__(self):
        # The method's counts don't go down when an instance dies.
        cdef Counts counts
        if self.table != NULL and self.method is not None:
            recall(self)
            read_counts(self.table, &counts)
            add_counts(self.method.table, &counts)

    @cython.final
    cdef inline Memoized cache_for(self, object instance):
        return self.cache_of(instance) if pf_likely(not self.has_store) else self

    @cython.final
    cdef inline Memoized cache_of(self, object instance):
        # Only the GIL keeps a borrowed pointer good.
        if not PY_FREE_THREADED and pf_likely(
            self.last_cache != NULL and py_refers_to((<Memoized>self.last_cache).instance, instance)
        ):
            return <Memoized>self.last_cache
        cdef InstanceCaches holder = caches_of_instance(instance)
        cdef Memoized cache
        if pf_likely(pf_load(<void**>&holder.first_method) == <void*>self):
            cache = <Memoized>holder.first_cache
        else:
            cache = holder.caches.get(self) or self.add_cache(holder, instance)
        if not PY_FREE_THREADED and cache.may_be_borrowed:
            self.last_cache = <PyObject*>cache
        return cache

    @cython.final
    cdef Memoized add_cache(self, InstanceCaches holder, object instance):
        fresh = Memoized(self.spec, self)
        set_bounds_locked(fresh.table, self.table.max_count, self.table.max_bytes)
        fresh.reads, fresh.filled, fresh.reads_class = self.spec.reads_of(instance), {}, False
        fresh.instance = holder.owner if holder.weakly else None
        fresh.may_be_borrowed = holder.weakly
        _in_turn(vars(fresh).update, vars(self))
        remember(self.instance_caches, id(fresh), fresh)
        if PY_FREE_THREADED:
            forget_last_caches(self, instance)
        return holder.add(self, fresh)

    def invalidate(self, /, *args, **kwargs):
        """Forget the result of one call, so that the next such call runs the function.

        If that call is running now, its result is not stored. A NumPy scalar or a member of an enum
        also stands for the plain number or string, and the other way round.

        Parameters
        ----------
        *args, **kwargs
            The call's arguments. A method reached through its class takes the instance first. A
            batched function forgets each item.

        Returns
        -------
        bool
            Whether a result was stored.

        Raises
        ------
        TypeError
            If the arguments don't fit the function's parameters.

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
        self.spec.check_call(args, kwargs)
        cdef Memoized cache = self.cache_of_call(args)
        if not self.has_store:
            return cache.forget(args, kwargs)
        try:
            return self.spec.forget_stored(cache, args, kwargs)
        finally:
            cache.forget(args, kwargs)

    def invalidate_where(self, /, **arguments):
        """Forget every call that has these arguments, whatever its others are.

        Calls that are running now are not stored. Values match as for `invalidate`. Other threads
        go on while it looks through the entries.

        Parameters
        ----------
        **arguments
            Values by the names of parameters. For that of a batch, a list of the items to forget.

        Returns
        -------
        int
            How many results were stored.

        Raises
        ------
        TypeError
            If none is given, or one is unknown or ignored, or the function has a `key`.

        Examples
        --------
        >>> @memoize
        ... def setting(tenant, name):
        ...     return f"{name} of {tenant}"
        >>> _ = setting("acme", "plan"), setting("acme", "theme"), setting("other", "plan")
        >>> setting.invalidate_where(tenant="acme")
        2
        """
        return self.spec.invalidate_where(self, arguments)

    def explain(self, /, *args, **kwargs):
        """Say whether a call would hit, and if not why. It runs nothing, and counts as no use.

        Parameters
        ----------
        *args, **kwargs
            The call's arguments, as for `invalidate`.

        Returns
        -------
        Explanation
            Its `hit` is a bool, and its `str` the reason. With a store, that also lists what is
            tracked and what is not.

        Examples
        --------
        >>> @memoize
        ... def power(x, n):
        ...     return x**n
        >>> _ = power(3, 2)
        >>> print(power.explain(3, 4))
        power would miss: it differs from a cached call in argument 'n'
        """
        self.spec.check_call(args, kwargs)
        return self.spec.explain(self.cache_of_call(args), args, kwargs)

    @cython.final
    cdef Memoized cache_of_call(self, tuple args):
        if (self.is_method or self.method is not None) and not args:
            raise no_instance()
        return self.cache_of(args[0]) if self.is_method else self

    def _batch_place(self, tuple args not None, dict kwargs not None):
        return BatchedCall(self, args, kwargs).place if self.is_batched else None

    def _holders(self):
        # The caches that have its results.
        return still_alive(self.instance_caches) if self.is_method else [self]

    def _cache_of(self, instance):
        return self.cache_of(instance) if self.is_method else None

    @property
    def _table_id(self):
        return <size_t>self.table

    def _count(self, uint64_t store_failures=0, uint64_t refreshes=0, uint64_t removals=0):
        lock_all(self.table)
        self.table.totals.store_failures += store_failures
        self.table.totals.refreshes += refreshes
        self.table.removals += removals
        unlock_all(self.table)

    @cython.final
    cdef bint forget(self, tuple args, dict kwargs) except -1:
        # It goes by the hash, which calls share if they differ only in the types that `invalidate`
        # overlooks, or in the caller's mode. Forgetting one more by chance does no harm.
        cdef Key key
        if self.is_batched:
            return BatchedCall(self, args, kwargs).forget()
        values, names = (*args, *kwargs.values()), tuple(kwargs)
        key_init(&key)
        try:
            self.add_call(&key, py_tuple_items(<PyObject*>values), len(args), <PyObject*>names)
            return table_remove_by_hash(self.table, key.hash, key.attributes != 0) > 0
        finally:
            key_free(&key)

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
        maxsize = self.cache_parameters()["maxsize"]
        return CacheInfo(stats.hits, stats.misses, maxsize, stats.entries)

    def cache_parameters(self):
        """A new dict of the options that it was made with, and its bounds as they are now."""
        cdef int64_t count = self.table.max_count, weight = self.table.max_bytes
        return self.spec.settings | {
            "maxsize": None if count == INT64_MAX else count,
            "max_bytes": None if weight >= INT64_MAX - 1 else weight,
        }

    def resize(self, maxsize=..., *, max_bytes=...):
        """Change the bounds on its memory, and evict what no longer fits.

        On a method reached through its class, it does so for all instances, and for later ones.

        Parameters
        ----------
        maxsize, max_bytes : int or None, optional
            None lifts a bound. One that is left out stays as it is.

        Raises
        ------
        FailedPreconditionError
            If it is given a `max_bytes`, and was made with neither that nor `weigh`.
        """
        weighs = self.weigher is not None or self.table.max_bytes < INT64_MAX
        table_resize(self.table, maxsize, max_bytes, weighs)
        for cache in still_alive(self.instance_caches):
            cache.resize(maxsize, max_bytes=max_bytes)

    def cache_clear(self):
        """Drop all results, those in its store too, and zero the counts.

        On a method reached through its class, it does so for all instances.
        """
        self._clear_memory()
        if self.has_store:
            self.spec.stored.clear()

    def _clear_memory(self):
        table_reset(self.table)
        memset(&self.overhead, 0, sizeof(Overhead))
        for cache in still_alive(self.instance_caches):
            cache._clear_memory()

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
