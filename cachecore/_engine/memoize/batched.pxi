# One call of a function under `memoize(batched=True)`. Each item of its first argument has an entry
# of its own, whose key is that of the other arguments and then the item.


@cython.final
@cython.internal
cdef class BatchedCall(MemoizedMiss):
    cdef tuple args
    cdef dict kwargs
    cdef object place   # Of the batch: an index of `args`, or a name in `kwargs`.
    cdef object tensor  # The batch if it is an array or a tensor, or else None.
    cdef list items
    cdef bint may_change  # The keys describe something that may change during the call.
    cdef bint has_instances

    def __cinit__(self, Memoized cache not None, tuple args not None, dict kwargs not None):
        cdef CallSignature signature = cache.signature
        self.cache, self.args, self.kwargs = cache, args, kwargs
        # An instance's own signature leaves out `self`, but that of a class method has `cls`.
        cdef Py_ssize_t named = cache.method is None and (
            cache.takes_self or len(args) > 0 and isinstance(args[0], type)
        )
        self.place = named if cache.method is None else 1
        if len(args) > self.place:
            batch = args[self.place]
        elif (
            len(args) == self.place and signature.positional > named
            and signature.names[named] in kwargs
        ):
            self.place = signature.names[named]
            batch = kwargs[self.place]
        else:
            raise TypeError("a batched function takes a list of items as its first argument")
        if type(batch) is not list:
            if is_tensor(batch):
                self.tensor = batch
            elif not is_ordered_batch(batch) or getattr(batch, "ndim", 1) != 1:
                raise wrong_type("a batched function's first argument", "a list of items", batch)
        self.items, self.claims, self.stores_slowly = list(batch), [], cache.weigher is not None

    cdef object call_with(self, object function, object first):
        # The function's result for the same arguments, with `first` in the place of the batch.
        values, names = self.arguments_with(first), tuple(self.kwargs)
        return call_through(
            function, py_tuple_items(<PyObject*>values), len(self.args), <PyObject*>names,
            PF_STACK_FOR_BUILD,
        )

    cdef object build(self, object given):
        if not self.cache.needs_job():
            return self.call_with(self.cache.function, given)
        return self.cache.run_job(self.args, self.kwargs, self.place, given)

    cdef tuple arguments_with(self, object first):
        if type(self.place) is str:
            return (*self.args, *{**self.kwargs, self.place: first}.values())
        return (*self.args[:self.place], first, *self.args[self.place + 1:], *self.kwargs.values())

    cdef list look_up(self, bint keys_only=False):
        # What is stored for each item, and ABSENT for those that get a claim. With `keys_only` it
        # looks at no entry, and gives each item's key as a claim that holds nothing.
        cdef Key key
        cdef Py_ssize_t size, i
        cdef uint64_t hash_, attributes
        cdef PyObject** args
        cdef PyObject* keywords
        cdef PyObject* stored
        cdef list found = [], due = []
        key_init(&key)
        key_own(&key)
        key.is_shared = True
        try:
            values, names = self.arguments_with(None), tuple(self.kwargs)
            args, keywords = py_tuple_items(<PyObject*>values), <PyObject*>names
            self.cache.add_state(&key, args, len(self.args))
            if self.cache.key_function is None:
                self.cache.add_arguments(&key, args, len(self.args), keywords)
            size, hash_, attributes, key.is_shared = key.size, key.hash, key.attributes, False
            for i, item in enumerate(self.items):
                key_rewind(&key, size, hash_)
                key.attributes = attributes
                if self.cache.key_function is None:
                    self.cache.signature.add_value(&key, item, "an item of the batch")
                else:
                    chosen = self.call_with(self.cache.key_function, item)
                    self.cache.signature.add_value(&key, chosen, "what key= returned")
                key_finish(&key)
                self.has_instances |= key.attributes != 0
                if keys_only:
                    found.append(new_claim(self.cache.table, &key))
                else:
                    key.unsure = key.compared = key.is_due = False
                    find_usable_hit(self.cache.table, &key, &stored)
                    found.append(value_or_gap(stored, self.cache.table, &key, item, i, self.claims))
                    if key.is_due and outcome_of(found[i]).take_turn():
                        due.append(i)
            if due:
                self.cache.spec.refresh(
                    self.cache, [outcome_of(found[i]) for i in due], self.args, self.kwargs,
                    self.place, self.batch_of(due),
                )
            if key.has_state and not keys_only:
                self.may_change = True
                hit = len(self.claims) < len(self.items)
                self.cache.note_keying(&key, hit, args, len(self.args), keywords)
        finally:
            key_free(&key)
        return found

    cdef object creator(self, list claims):
        positions = [(<KeyClaim>claim).slot for claim in claims]
        return functools.partial(self.create if self.blocks else self.acreate, positions)

    def create(self, list positions not None):
        given = self.batch_of(positions)
        result = self.build(given)
        is_stale = self.may_change and self.arguments_changed()
        return self.take_apart(result, positions, given, is_stale)

    async def acreate(self, list positions not None):
        # Other tasks may run before the function begins, and do before it ends.
        cdef bint is_stale = self.arguments_changed()
        given = self.batch_of(positions)
        result = await self.build(given)
        return self.take_apart(result, positions, given, is_stale or self.arguments_changed())

    cdef bint starts_eagerly(self) except -1:
        return self.may_change or bool(self.other_arguments()) or (
            self.tensor is None and not all([is_atom(item) for item in self.items])
        )

    cdef object batch_of(self, list positions):
        if self.tensor is None:
            return [self.items[i] for i in positions]
        return self.tensor[numpy.array(positions) if numpy_in_use() else positions]

    cdef bint arguments_changed(self) except -1:
        cdef double started = py_monotonic()
        cdef list keys = self.look_up(True)
        self.cache.overhead.recheck_seconds += py_monotonic() - started
        cdef KeyClaim claim
        cdef Key then, now
        for claim in self.claims:
            claim.view(&then)
            (<KeyClaim>keys[claim.slot]).view(&now)
            if not key_starts_with(&then, &now):
                return True
        return False

    cdef tuple take_apart(self, object batch, list positions, object given, bint is_stale):
        # The results, and what to store for each. That is copied before another task can run, since
        # the function's next call may write to the same buffer.
        cdef list items = [self.items[i] for i in positions]
        cdef list rows = rows_of_batch(batch, items, given)
        if is_stale:
            return rows, [CHANGED_ARGUMENTS] * len(rows)
        others = self.other_arguments()
        return rows, [
            self.protected(result_in(row), item, others) for row, item in zip(rows, items)
        ]

    cdef list store(self, list claims, object results):
        cdef KeyClaim claim
        cdef int64_t weight
        cdef list built, to_store, rows, ready = []
        built, to_store = results
        rows = [result_in(row) for row in built]
        for i, claim in enumerate(claims):
            stored = self.cache.settled(&claim.claim, to_store[i], built[i])
            if type(stored) is not Unstored:
                stored = self.cache.weighed(
                    result_of(stored), stored, self.instance(), claim.claim.entry, &weight
                )
                ready.append((i, stored, weight))
        # Only now, so that a failure stores nothing.
        for i, stored, weight in ready:
            rows[i] = publish_result(self.table, &(<KeyClaim>claims[i]).claim, stored, weight)
        return rows

    cdef list other_arguments(self):
        values, names = self.arguments_with(None), tuple(self.kwargs)
        return self.cache.arguments_in(
            py_tuple_items(<PyObject*>values), len(self.args), <PyObject*>names
        )

    cdef object protected(self, object row, object item, list others):
        # Always as a copy, so that a view doesn't keep the rest of its batch alive.
        if is_atom(row):
            return row
        arguments = others if is_atom(item) else [item, *others]
        return self.cache.protected_from(row, arguments, self.instance(), True)

    cdef inline object instance(self):
        return ABSENT if self.cache.method is None else self.args[0]

    cdef list for_caller(self, list values):
        instance = self.instance()
        return [self.cache.for_caller(stored, instance) for stored in values]

    cdef bint forget(self) except -1:
        cdef KeyClaim claim
        cdef bint had_any = False
        for claim in self.look_up(True):
            had_any |= table_remove_by_hash(self.cache.table, claim.hash, self.has_instances) > 0
        return had_any


cdef object call_batched(Memoized self, PyObject** args, size_t count, PyObject* keywords):
    if self.is_method:
        return call_unbound_method(self, args, count, keywords)
    positional, named = unpack_call(args, count, keywords)
    if self.spec.is_async:
        return _await_batched(self, positional, named)
    cdef BatchedCall call = BatchedCall(self, positional, named)
    cdef list values = call.look_up()
    if call.claims:
        call.run(call.claims, values)
    return call.for_caller(values)


async def _await_batched(Memoized cache, tuple args, dict kwargs):
    cdef BatchedCall call = BatchedCall(cache, args, kwargs)
    cdef list values = call.look_up()
    if call.claims and call.tensor is not None:  # Its owner may write to it while this call waits.
        call.tensor = writable_copy(call.tensor)
        call.items = list(call.tensor)
    if call.claims:
        await call.arun(call.claims, values)
    return call.for_caller(values)
