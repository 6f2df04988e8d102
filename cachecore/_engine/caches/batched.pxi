# One call of a function under `memoize(batched=True)`. Each item of its first argument has an entry
# of its own, whose key is that of the other arguments and then the item.


@cython.final
@cython.internal
cdef class BatchedCall:
    cdef Memoized cache
    cdef tuple args
    cdef dict kwargs
    cdef object place   # Of the batch: an index of `args`, or a name in `kwargs`.
    cdef object tensor  # The batch if it is an array or a tensor, or else None.
    cdef list items
    cdef list claims    # For the items that missed. Each one's `item` is its position.
    cdef bint is_stale, caller_left  # As for an AsyncCall.

    def __cinit__(self, Memoized cache not None, tuple args not None, dict kwargs not None):
        cdef CallSignature signature = cache.signature
        self.cache, self.args, self.kwargs = cache, args, kwargs
        # An instance's own signature leaves out `self`, but that of a class method has `cls`.
        cdef Py_ssize_t named = cache.method is None and len(args) > 0 and isinstance(args[0], type)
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
        self.items, self.claims = list(batch), []

    cdef object call_with(self, object function, object first):
        # The function's result for the same arguments, with `first` in the place of the batch.
        values, names = self.arguments_with(first), tuple(self.kwargs)
        return call_through(
            function, py_tuple_items(<PyObject*>values), len(self.args), <PyObject*>names,
            PF_STACK_FOR_BUILD,
        )

    cdef tuple arguments_with(self, object first):
        if type(self.place) is str:
            return (*self.args, *{**self.kwargs, self.place: first}.values())
        return (*self.args[:self.place], first, *self.args[self.place + 1:], *self.kwargs.values())

    cdef list look_up(self, bint keys_only=False):
        # What is stored for each item, and ABSENT for those that get a claim. With `keys_only` it
        # looks at no entry, and gives each item's key as a claim that holds nothing.
        cdef Key key
        cdef Py_ssize_t size, i
        cdef uint64_t hash_
        cdef list found = []
        key_init(&key)
        key_own(&key)
        try:
            if self.cache.key_function is None:
                values, names = self.arguments_with(None), tuple(self.kwargs)
                self.cache.add_call(
                    &key, py_tuple_items(<PyObject*>values), len(self.args), <PyObject*>names
                )
            size, hash_ = key.size, key.hash
            for i, item in enumerate(self.items):
                key_rewind(&key, size, hash_)
                if self.cache.key_function is None:
                    key_add_argument(&key, item, "an item of the batch")
                else:
                    chosen = self.call_with(self.cache.key_function, item)
                    key_add_argument(&key, chosen, "what key= returned")
                if keys_only:
                    found.append(new_claim(self.cache.table, &key))
                else:
                    found.append(hit_or_gap(self.cache.table, &key, i, self.claims))
        finally:
            key_free(&key)
        return found

    def create(self, list positions not None):
        return self.take_apart(self.call_for(positions), positions)

    async def acreate(self, list positions not None):
        # Other tasks have run since the keys were made.
        self.is_stale = self.arguments_changed()
        return self.take_apart(await self.call_for(positions), positions)

    cdef object call_for(self, list positions):
        if self.tensor is None:
            return self.call_with(self.cache.function, [self.items[i] for i in positions])
        chosen = numpy.array(positions) if numpy_in_use() else positions
        return self.call_with(self.cache.function, self.tensor[chosen])

    cdef bint arguments_changed(self) except -1:
        cdef list keys = self.look_up(True)
        cdef KeyClaim then, now
        for then in self.claims:
            now = keys[then.item]
            if now.hash != then.hash or len(now.parts) != len(then.parts) or not parts_equal(
                py_tuple_items(<PyObject*>now.parts), py_tuple_items(<PyObject*>then.parts),
                len(now.parts), False,
            ):
                return True
        return False

    cdef tuple take_apart(self, object batch, list positions):
        # The results, and the indices of those that may be stored. They are copied before another
        # task can run, since the function's next call may write to the same buffer.
        if not (isinstance(batch, list) or is_tensor(batch)):
            if is_coroutine(batch):
                batch.close()
            raise wrong_type("what a batched function returns", "a list, array or tensor", batch)
        cdef list rows = rows_of(batch, len(positions), "the batched function"), storable = []
        others = self.other_arguments()
        for i, position in enumerate(positions):
            stored = self.protected(rows[i], self.items[position], others)
            if stored is not ABSENT:
                rows[i] = stored
                storable.append(i)
        return rows, storable

    def store(self, list claims not None, tuple results not None):
        cdef KeyClaim claim
        cdef int64_t weight
        cdef list rows, storable, ready = []
        rows, storable = results
        if not (self.is_stale or self.caller_left and self.arguments_changed()):
            for i in storable:
                claim = claims[i]
                stored = self.cache.weighed(
                    unsealed(rows[i]), rows[i], self.instance(), claim.claim.entry, &weight
                )
                ready.append((i, stored, weight))
        # Only now, so that a failure stores nothing.
        for i, stored, weight in ready:
            rows[i] = (<KeyClaim>claims[i]).store(stored, None, weight)
        claim = claims[0]
        end_build(claim.table, &claim.claim, False)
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
        if is_tensor(row) and getattr(row, "requires_grad", False):
            return ABSENT  # Its graph has the whole batch.
        return protected(row, others if is_atom(item) else [item, *others], self.instance(), True)

    cdef inline object instance(self):
        return ABSENT if self.cache.method is None else self.args[0]

    cdef list for_caller(self, list values):
        if self.cache.copies:
            return [copy_for_caller(unsealed(stored), self.instance()) for stored in values]
        return [unsealed(stored) for stored in values]

    cdef list run(self):
        cdef list values = self.look_up()
        if self.claims:
            fill_gaps(values, build_many_here(self.claims, self.create, self.store))
        return self.for_caller(values)

    cdef bint forget(self) except -1:
        cdef Key key
        cdef KeyClaim claim
        cdef bint had_any = False
        for claim in self.look_up(True):
            claim.view(&key)
            try:
                had_any |= table_remove(self.cache.table, &key)
            finally:
                key_free(&key)
        return had_any


cdef tuple unpack_call(PyObject** args, size_t count, PyObject* keywords):
    cdef Py_ssize_t positional = PyVectorcall_NARGS(count), i
    return tuple([<object>args[i] for i in range(positional)]), {
        <object>py_tuple_items(keywords)[i]: <object>args[positional + i]
        for i in range(0 if keywords == NULL else size_of(keywords))
    }


cdef object call_batched(Memoized self, PyObject** args, size_t count, PyObject* keywords):
    if self.is_method:
        return call_unbound_method(self, args, count, keywords)
    positional, named = unpack_call(args, count, keywords)
    if self.spec.is_async:
        return _await_batched(self, positional, named)
    return BatchedCall(self, positional, named).run()


async def _await_batched(Memoized cache, tuple args, dict kwargs):
    cdef BatchedCall call = BatchedCall(cache, args, kwargs)
    cdef list values = call.look_up()
    if call.claims:
        if call.tensor is not None:  # Its owner may write to it before the function runs.
            call.tensor = writable_copy(call.tensor)
            call.items = list(call.tensor)
        try:
            built = await builds().build_many(
                call.claims, call.acreate, call.store, store_blocks=cache.weigher is not None
            )
        finally:
            call.caller_left = True
        fill_gaps(values, built)
    return call.for_caller(values)
