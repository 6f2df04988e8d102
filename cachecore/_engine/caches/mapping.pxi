# The compiled part of Cache. cachecore/mapping.py has the rest of the mapping's methods.


cdef class MappingCache(CacheBase):
    cdef double lifetime  # Of an entry that is given none.
    cdef object weigher
    cdef bint weighs

    def __cinit__(self):
        self.table.policy = LIRS
        self.table.has_extras = self.table.loose = True

    def _start(self, maxsize, max_bytes, weigh, ttl, idle_ttl, on_remove, share_errors, background,
               name):
        # Once, and before the table opens: threads that unpickle one cache may come here together.
        with cython.critical_section(self):
            if self.weigher is None:
                self.weigher = ABSENT if weigh is None else weigh
                self.weighs = weigh is not None or max_bytes is not None
                self.lifetime = INFINITY if ttl is None else ttl
                self.table.idle_ttl = INFINITY if idle_ttl is None else idle_ttl
                self.table.reports_removals = on_remove is not None
        self._open(
            name, dispose=on_remove, max_count=maxsize, max_bytes=max_bytes,
            share_errors=share_errors, background=background,
        )

    @classmethod
    def __class_getitem__(cls, item):
        return types.GenericAlias(cls, item)

    def __getitem__(self, key):
        value = mapping_get(self.table, key, ABSENT)
        if not pf_likely(value is not ABSENT):
            raise KeyError(key)
        return value

    def __setitem__(self, key, value):
        self.put(key, value, self.lifetime, True)

    def __delitem__(self, key):
        if mapping_pop(self.table, key) is ABSENT:
            raise KeyError(key)

    def __contains__(self, key):
        return mapping_peek(self.table, key, ABSENT) is not ABSENT

    def __len__(self):
        write_lock_unexpired(self.table)
        require_open_locked(self.table)
        cdef int64_t count = self.table.entries
        write_unlock(self.table)
        return count

    def __iter__(self):
        return iter(list_entries(self.table, key_of_stored))

    def _items(self):
        return list_entries(self.table, key_of_stored, WITH_VALUE)

    def _peek(self, key, default):
        return mapping_peek(self.table, key, default)

    def get(self, key, default=None):
        """The value for a key, or `default`. It never waits for a build.

        Parameters
        ----------
        key : hashable
            It is matched as in a dict.
        default : object, optional
            What to return if the key has no value.
        """
        return mapping_get(self.table, key, default)

    def set(self, key, value, *, ttl=...):
        """Store a value, as `cache[key] = value` does, with a lifetime of its own.

        Parameters
        ----------
        key : hashable
            It is matched as in a dict.
        value : object
            It is stored as it is.
        ttl : float, timedelta or None, optional
            For how many seconds from now. None is for ever. By default it is the cache's `ttl`.

        Raises
        ------
        InvalidArgumentError
            If `ttl` is negative or NaN.

        Examples
        --------
        >>> cache = Cache(ttl=3600)
        >>> cache.set("token", "abc", ttl=0)
        >>> "token" in cache
        False
        """
        self.put(key, value, self.lifetime_from(ttl), True)

    def setdefault(self, key, default=None):
        """The value for a key. If it has none, `default` is stored and returned, in one step.

        Parameters
        ----------
        key : hashable
            As for `get`.
        default : object, optional
            What to store.
        """
        return self.put(key, default, self.lifetime, False)

    def pop(self, key, default=ABSENT):
        """Remove a key and return its value, in one step. A build of the key is not stored.

        Parameters
        ----------
        key : hashable
            As for `get`.
        default : object, optional
            What to return if the key has no value.

        Raises
        ------
        KeyError
            If it has none, and no `default` is given.
        """
        value = mapping_pop(self.table, key)
        if value is not ABSENT:
            return value
        if default is ABSENT:
            raise KeyError(key)
        return default

    def popitem(self):
        """Remove and return a key and its value, one of the next in line for eviction.

        Raises
        ------
        KeyError
            If the cache is empty.
        """
        item = mapping_pop_any(self.table)
        if item[1] is ABSENT:
            raise KeyError("popitem(): the cache is empty")
        return item

    def clear(self):
        """Remove all values. What is being built is not stored, and the counts go on.

        If `on_remove` raises, the rest are still reported, and then the first error is raised.
        """
        leave_expired_to_background(self.table)
        table_clear(self.table)

    def _scan(self, uint64_t cursor):
        # Some keys, those being built among them, and the next cursor.
        return [parts[0] for _, parts in scan_keys(self.table, &cursor)], cursor

    def _resize(self, maxsize, max_bytes):
        table_resize(self.table, maxsize, max_bytes, self.weighs)

    def get_or_create(self, key, create_fn, *, ttl=...):
        """The value for a key, which is built and stored if it has none.

        Threads and tasks that ask together share one build. If the key is written or deleted
        meanwhile, that stands: the builder still gets its own value, which is not stored.

        Parameters
        ----------
        key : hashable
            As for `get`.
        create_fn : callable
            `create_fn()` builds the value. If it raises, nothing is stored.
        ttl : float, timedelta or None, optional
            The lifetime of a new value, as for `set`.

        Raises
        ------
        InvalidArgumentError
            If `ttl` is negative or NaN.
        FailedPreconditionError
            If `create_fn` returns a coroutine.

        Examples
        --------
        >>> cache = Cache()
        >>> cache.get_or_create("queue", list) is cache.get_or_create("queue", list)
        True
        """
        cdef double lifetime = self.lifetime_from(ttl)
        cdef Claim claim
        check_callable(create_fn, "create_fn")
        claim_init(&claim)
        try:
            found = mapping_steps.find_or_claim(self.table, key, &claim)
            if pf_likely(found is not ABSENT):
                return found
            if claim.builds:
                value = call_through(create_fn, NULL, 0, NULL, PF_STACK_FOR_BUILD)
                refuse_coroutine(value, "create_fn", "aget_or_create")
                weight = self.weight_of(key, value, claim.entry.size)
                mapping_publish(self.table, &claim, key, value, weight, lifetime, None)
            found = <object>claim.entry.value
        except Exception as error:
            claim_fail(self.table, &claim, error)
            raise
        finally:
            if claim.entry != NULL:
                claim_drop(self.table, &claim)
        return found  # Cython would leak it if it were returned before `claim_drop` raised.

    async def aget_or_create(self, key, create_fn, *, ttl=...):
        """`get_or_create` for a task. It never blocks the loop, and a hit does not yield to it.

        Cancelling one caller cancels no other.

        Parameters
        ----------
        key : hashable
            As for `get`.
        create_fn : callable
            `create_fn()` builds the value, or returns a coroutine that does. Unless it is an
            `async def`, it is called on a worker thread.
        ttl : float, timedelta or None, optional
            The lifetime of a new value, as for `set`.

        Examples
        --------
        >>> import asyncio
        >>> async def fetch():
        ...     return "page"
        >>> asyncio.run(Cache().aget_or_create("url", fetch, ttl=60))
        'page'
        """
        cdef double lifetime = self.lifetime_from(ttl)
        check_callable(create_fn, "create_fn")
        claims = []
        found = hit_or_new_claim(self.table, key, 0, claims)
        if not claims:
            return found
        return (await MappingMiss(self, create_fn, lifetime, False).arun(claims, [None]))[0]

    def get_many(self, keys, create_many):
        """A list of the values for some keys. Those that are missing are built in one call.

        Batches that overlap build each key once between them.

        Parameters
        ----------
        keys : iterable of hashables
            They may repeat.
        create_many : callable
            Takes a list of the missing keys, without repeats, and returns their values in that
            order. It is called again for any key that somebody else began to build, and failed.

        Raises
        ------
        InvalidArgumentError
            If it returns too few or too many values. None of them is stored.
        FailedPreconditionError
            If it returns a coroutine.

        Examples
        --------
        >>> cache = Cache()
        >>> cache["b"] = "cached"
        >>> cache.get_many(["a", "b", "a"], lambda missing: [key.upper() for key in missing])
        ['A', 'cached', 'A']
        """
        check_callable(create_many, "create_many")
        cdef list claims = [], values = hits_or_new_claims(self.table, keys, claims)
        if claims:
            MappingMiss(self, create_many, self.lifetime, True).run(claims, values)
        return values

    async def aget_many(self, keys, create_many):
        """`get_many` for a task. It never blocks the loop, and hits alone do not yield to it.

        Parameters
        ----------
        keys : iterable of hashables
            They may repeat.
        create_many : callable
            As for `get_many`, or it returns a coroutine. Unless it is an `async def`, it is called
            on a worker thread.
        """
        check_callable(create_many, "create_many")
        cdef list claims = [], values = hits_or_new_claims(self.table, keys, claims)
        if claims:
            await MappingMiss(self, create_many, self.lifetime, True).arun(claims, values)
        return values

    @cython.final
    cdef inline object put(self, object key, object value, double lifetime, bint replaces):
        cdef Key wanted
        key_init(&wanted)
        try:
            key_add_hashable(&wanted, key)
            if not replaces and self.weighs:  # A value that is not needed is not weighed.
                found = mapping_peek(self.table, key, ABSENT)
                if found is not ABSENT and (found := self.get(key, ABSENT)) is not ABSENT:
                    return found
            return mapping_put(
                self.table, &wanted, key, value, self.weight_of(key, value, wanted.size), lifetime,
                replaces,
            )
        finally:
            key_free(&wanted)

    @cython.final
    cdef inline double lifetime_from(self, object ttl) except -1:
        if ttl is Ellipsis:
            return self.lifetime
        return INFINITY if ttl is None else as_lifetime(ttl)

    @cython.final
    cdef inline int64_t weight_of(self, object key, object value, Py_ssize_t parts) except -1:
        if pf_likely(not self.weighs):
            return 0
        if self.weigher is not ABSENT:
            return checked_weight(self.weigher(value), "weigh")
        cdef Tally tally = new_tally({})
        tally.add([key, value], (*SHARED_BY_ALL, CacheBase))
        return entry_bytes(self.table, parts) + tally.total
