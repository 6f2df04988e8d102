# A memoized function. As a method it keeps no results itself: each instance gets a Memoized of its
# own, which has in its keys what the method reads of `self`, and not `self`.


@cython.trashcan(True)
cdef class Memoized(CacheBase):
    """A function under `memoize`. `__wrapped__` is the original."""

    cdef Vectorcall vectorcall
    cdef object function
    cdef CallSignature signature
    cdef object spec              # The facade's record of the function and its settings.
    cdef object key_function, weigher  # The user's, or None.
    cdef Copying copying
    cdef bint is_batched
    cdef bint has_job             # A Job runs its function: see outcome.pxi.
    cdef bint has_store           # Then even a method keeps its results itself.
    cdef bint takes_self          # It is such a method.
    cdef Overhead overhead
    cdef bint is_method           # Called through its class, it takes an instance first.
    cdef Memoized method          # For an instance's own: what it was made from.
    cdef dict instance_caches     # For a method: those, weakly.
    cdef PyObject* last_cache     # Borrowed: the one of those that was last used, or NULL.
    cdef object instance          # For an instance's own: a weak reference to that, or None.
    cdef bint may_be_borrowed     # It has that, and has not been recalled: see borrowing.pxi.
    cdef Reads reads              # For an instance's own, unless the method reads nothing.
    cdef dict filled              # Beside it: the values of the lazy attributes.
    cdef uint32_t refills         # How often one of those has changed.
    cdef uint64_t state           # Atomic: the hash of what the method last read.
    cdef bint reads_class         # It is a class method that reads attributes of its class.
    cdef object bound_to          # For `memoize(self.f)`: the instance that it reads, or None.
    cdef bint pins_models         # A result has kept a part of a model, which a twin must not get.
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
        vars(fresh).update(vars(self))
        remember(self.instance_caches, fresh)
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

    @cython.final
    cdef inline int add_call(self, Key* key, PyObject** args, Py_ssize_t count,
                             PyObject* keywords) except -1:
        self.add_state(key, args, count)
        self.add_arguments(key, args, count, keywords)
        key_finish(key)
        return 0

    @cython.final
    cdef inline int add_state(self, Key* key, PyObject** args, Py_ssize_t count) except -1:
        key.hash = 1  # From 0, a run of zeros would have the same hash at any length.
        key.pins_models = self.pins_models
        if pf_likely(self.reads is None and not self.reads_class):
            return 0
        cdef PyObject* instance = <PyObject*>self.bound_to
        if pf_likely(self.bound_to is None):
            if count == 0:
                return 0
            instance = args[0]
        if self.reads is None:
            return self.add_class_state(key, <object>instance)
        self.reads.add(key, <object>instance)
        if pf_likely(pf_load64(&self.state) == key.hash and not self.reads.lazy):
            return 0
        return self.note_state(key, <object>instance)

    @cython.final
    cdef inline int add_arguments(self, Key* key, PyObject** args, Py_ssize_t count,
                                  PyObject* keywords) except -1:
        cdef Py_ssize_t skipped = self.method is not None
        if pf_likely(self.key_function is None):
            return self.signature.add_call(key, args + skipped, count - skipped, keywords)
        chosen = call_through(self.key_function, args, count, keywords, PF_STACK_FOR_BUILD)
        key_own(key)
        return self.signature.add_value(key, chosen, "what key= returned")

    @cython.final
    cdef int add_class_state(self, Key* key, object first) except -1:
        cdef Reads reads = self.spec.reads_of(first) if isinstance(first, type) else None
        if reads is not None:
            reads.add(key, first)
        return key_delimit(key, 0)

    @cython.final
    cdef int note_state(self, Key* key, object instance) except -1:
        if self.reads.lazy:
            if self.reads.refill(instance, self.filled):
                pf_add32(&self.refills, 1)
            key.hash = hash_step(key.hash, pf_load32(&self.refills))
        # A `key` function may mean to keep the results of several states.
        if pf_load64(&self.state) == key.hash or self.key_function is not None:
            return 0
        # No key of another state matches now. This only frees the entries, with what they hold.
        write_lock(self.table)
        if self.state != key.hash:
            pf_store64(&self.state, key.hash)
            clear_locked(self.table)
        return write_unlock(self.table)

    @cython.final
    cdef bint has_changed(self, Key* then, PyObject** args, Py_ssize_t count,
                          PyObject* keywords) except -1:
        # Whether the call has another key by now. `then` may have its caller's mode at the end.
        cdef Key now
        cdef double started = py_monotonic()
        key_init(&now)
        try:
            self.add_call(&now, args, count, keywords)
            return not key_starts_with(then, &now)
        except TypeError:  # It has become something that can't be a key.
            return True
        finally:
            key_free(&now)
            self.overhead.recheck_seconds += py_monotonic() - started

    @cython.final
    cdef inline int note_lookup(self, Key* key, object found, PyObject** args, Py_ssize_t count,
                                PyObject* keywords) except -1:
        # For a key that `has_state` or `is_due`. `found` may be ABSENT.
        if not pf_likely(not key.is_due) and outcome_of(found).take_turn():
            self.spec.refresh(self, [outcome_of(found)], *unpack_call(args, count, keywords))
        if not key.has_state:
            return 0
        return self.note_keying(key, found is not ABSENT, args, count, keywords)

    @cython.final
    cdef inline int note_keying(self, Key* key, bint hit, PyObject** args, Py_ssize_t count,
                                PyObject* keywords) except -1:
        # For a key that `has_state`.
        if pf_likely(hit and self.overhead.misses_in_a_row == 0 and key.seconds < SLOW_KEY_SECONDS):
            return 0
        return note_overhead(self, key.seconds, hit, args, count, keywords)

    @cython.final
    cdef inline bint needs_job(self) except -1:
        return self.has_job or is_diverted() and (is_disabled() or tracking_recorder() is not None)

    @cython.final
    cdef inline object build(self, PyObject** args, size_t count, PyObject* keywords):
        # The function's result or an Outcome, or a coroutine that gives one of those.
        if pf_likely(not self.needs_job()):
            return call_through(self.function, args, count, keywords, PF_STACK_FOR_BUILD)
        positional, named = unpack_call(args, count, keywords)
        return self.run_job(positional, named, None, None)

    @cython.final
    cdef object run_job(self, tuple args, dict kwargs, object place, object batch):
        run = self.spec.job_for(self, args, kwargs, place, batch)
        return call_through(run, NULL, 0, NULL, PF_STACK_FOR_BUILD)

    @cython.final
    cdef object settled(self, Claim* claim, object stored, object built):
        # What to keep of what was built and then protected. If that is an Unstored, its build ends.
        count_outcome(self.table, built)
        stored = with_terms(stored, built)
        reason = (<Outcome>built).reason if type(built) is Outcome else None
        if type(stored) is Unstored:
            end_unstored_build(self.table, claim)
            reason = (<Unstored>stored).reason
        if reason is not None:
            self.spec.advisor.note_unstored(reason, claim.entry.hash)
        return stored

    @cython.final
    cdef inline object protected(self, object result, PyObject** args, Py_ssize_t count,
                                 PyObject* keywords):
        return self.protected_from(
            result, self.arguments_in(args, count, keywords), self.instance_in(args),
            self.copying != SHARE,
        )

    @cython.final
    cdef inline object protected_from(self, object result, list arguments, object instance,
                                      bint copies):
        stored = protected(result, arguments, instance, self.copying, copies)
        if type(stored) is Stored and (<Stored>stored).borrows_model and not self.pins_models:
            self.pins_models = True
            return Unstored("its result keeps a part of a model, so models now go by identity")
        return stored

    @cython.final
    cdef inline list arguments_in(self, PyObject** args, Py_ssize_t count, PyObject* keywords):
        cdef Py_ssize_t skipped = self.method is not None
        return self.signature.arguments(args + skipped, count - skipped, keywords)

    @cython.final
    cdef inline object weighed(self, object result, object stored, object instance, Entry* entry,
                               int64_t* weight):
        # Sets the weight of the result's entry, and returns `stored`, which it may seal.
        cdef Py_ssize_t i, first = 0
        weight[0] = 0
        if self.weigher is not None:
            weight[0] = checked_weight(self.weigher(result), "weigh")
        elif self.table.max_bytes < INT64_MAX:
            weight[0] = entry_bytes(self.table, entry.size)
            if self.reads is not None:  # What the method reads is the instance's.
                first = self.reads.count_parts(parts_of(entry))
            parts = [<object>parts_of(entry)[i] for i in range(first, entry.size)]
            stored = add_weight(stored, parts, instance, CacheBase, weight)
        if not pf_likely(weight[0] <= self.table.max_bytes):
            self.spec.advisor.note_unstored("its result is larger than max_bytes", entry.hash)
        return stored

    @cython.final
    cdef inline object instance_in(self, PyObject** args):
        return ABSENT if self.method is None else <object>args[0]

    @cython.final
    cdef inline object for_caller(self, object stored, object instance):
        if type(stored) is not Stored:
            return stored
        if (<Stored>stored).recipe is None:
            return (<Stored>stored).result
        if (<Stored>stored).recipe.is_quick or self.copying != SAFE:
            return (<Stored>stored).recipe.make(instance)
        return timed_copy(self, (<Stored>stored).recipe, instance)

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
