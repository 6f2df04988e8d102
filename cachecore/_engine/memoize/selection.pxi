# Telling the arguments of stored calls apart, for `invalidate_where` and `explain`. Each argument
# is a *run* of parts in its key.

cdef object ITEM = object()  # In place of the name of a batch's items.


cdef Py_ssize_t end_of_run(tuple parts, Py_ssize_t start) except -1:
    cdef Py_ssize_t end = start + 1, depth = 1
    first = parts[start]
    if first is BEGIN:
        while parts[end - 1] is not END:
            end += 1
    elif first is OPEN or is_instance(first):  # The attributes of such an instance are atoms.
        while depth > 0:
            depth += <int>(parts[end] is OPEN) - <int>(parts[end] is CLOSE)
            end += 1
    return end


cdef inline bint is_instance(object part) except -1:
    return not is_atom(part) and type(part) is not object and rules_of(part).is_instance


cdef dict runs_by_name(Memoized cache, tuple parts):
    # What is left over goes by its keyword or its position. A mode at the end passes for that too.
    cdef tuple names = cache.signature.names
    cdef dict runs = {}
    cdef Py_ssize_t start = 0, end
    if cache.key_function is not None:
        return runs
    if cache.reads is not None:
        start = cache.reads.count_parts(py_tuple_items(<PyObject*>parts)) + cache.reads.has_more
    elif cache.reads_class and parts and parts[0] is BEGIN:
        start = end_of_run(parts, 0)
    while start < len(parts):
        if parts[start] is KEYWORDS:
            name, start = parts[start + 1], start + 2
        elif len(runs) < len(names):
            name = names[len(runs)]
        else:
            name = ITEM if cache.is_batched and ITEM not in runs else len(runs)
        end = end_of_run(parts, start)
        runs[name], start = parts[start:end], end
    return runs


cdef inline bint is_same_run(tuple a, tuple b) except -1:
    return len(a) == len(b) and parts_equal(
        py_tuple_items(<PyObject*>a), py_tuple_items(<PyObject*>b), len(a), False
    )


@cython.final
cdef class Condition:
    """That a call of this cache has one of these values for a parameter, or with None as an item.

    An instance matches whatever its attributes were, and an enum's member matches its value.
    """

    cdef object name
    cdef list values, runs

    def __cinit__(self, Memoized cache not None, name, list values not None):
        cdef CallSignature signature = cache.signature
        cdef Key key
        self.name, self.values, self.runs = ITEM if name is None else name, values, []
        for value in values:
            key_init(&key)
            key.is_shared = cache.is_batched and name is not None
            key.pins_models = cache.pins_models
            try:
                if name in signature.names:
                    signature.add_named(&key, signature.names.index(name), <PyObject*>value)
                else:
                    signature.add_value(&key, value, f"argument {name!r}")
                self.runs.append(tuple(key_parts(&key)))
            finally:
                key_free(&key)

    cdef bint is_met(self, tuple run) except -1:
        first = run[run[0] is BEGIN]
        if isinstance(first, Enum) and isinstance(first, (int, str)):
            run = (first.value,)
        elif is_instance(first):
            return any([first is value for value in self.values])
        for expected in self.runs:
            if is_same_run(run, expected):
                return True
        return False


def remove_calls(Memoized cache not None, list conditions not None, uint64_t cursor):
    """One step of a scan. Returns how many results it removed, and the next cursor."""
    cdef Condition condition
    cdef Py_ssize_t count = 0
    for hash_, parts in scan_keys(cache.table, &cursor):
        runs = runs_by_name(cache, parts)
        for condition in conditions:
            if condition.name not in runs or not condition.is_met(runs[condition.name]):
                break
        else:
            count += table_remove_by_hash(cache.table, hash_, False)
    return count, cursor


cdef list keys_of_call(Memoized cache, tuple args, dict kwargs):
    # One for each item of a batch, as claims that hold nothing.
    cdef Key key
    if cache.is_batched:
        return BatchedCall(cache, args, kwargs).look_up(True)
    values, names = (*args, *kwargs.values()), tuple(kwargs)
    key_init(&key)
    try:
        cache.add_call(&key, py_tuple_items(<PyObject*>values), len(args), <PyObject*>names)
        return [new_claim(cache.table, &key)]
    finally:
        key_free(&key)


@cython.final
cdef class CallKey:
    """What a call, or one item of it, is looked up by. Nothing here counts as a use."""

    cdef Memoized cache
    cdef KeyClaim claim

    def __cinit__(self, Memoized cache not None, KeyClaim claim not None):
        self.cache, self.claim = cache, claim

    @staticmethod
    def of(Memoized cache not None, tuple args not None, dict kwargs not None):
        return [CallKey(cache, claim) for claim in keys_of_call(cache, args, kwargs)]

    @staticmethod
    def of_others(Memoized cache not None, tuple args not None, dict kwargs not None):
        """For a batch: what its items' keys have in common."""
        cdef BatchedCall call = BatchedCall(cache, args, kwargs)
        cdef Key key
        key_init(&key)
        key_own(&key)
        try:
            values, names = call.arguments_with(None), tuple(kwargs)
            cache.add_state(&key, py_tuple_items(<PyObject*>values), len(args))
            cache.signature.add_call(
                &key, py_tuple_items(<PyObject*>values) + <int>(cache.method is not None),
                len(args) - <int>(cache.method is not None), <PyObject*>names,
            )
            key_finish(&key)
            return CallKey(cache, new_claim(cache.table, &key))
        finally:
            key_free(&key)

    @property
    def number(self):
        return self.claim.hash

    def __hash__(self):
        return <Py_hash_t>(self.claim.hash >> 1)

    def __eq__(self, other):
        return (
            type(other) is CallKey and self.claim.table == (<CallKey>other).claim.table
            and self.claim.hash == (<CallKey>other).claim.hash
            and is_same_run(self.claim.parts, (<CallKey>other).claim.parts)
        )

    def old_result(self, instance, default):
        """The result that is kept, even if it is past its `ttl`."""
        cdef Key key
        cdef Entry* entry
        self.claim.view(&key)
        try:
            lock_and_find(self.cache.table, &key, &entry)
            stored = unlock_with_value(self.cache.table, entry.value if entry else NULL, ABSENT)
        finally:
            key_free(&key)
        if stored is ABSENT or not is_servable(stored):
            return default
        return self.cache.for_caller(stored, ABSENT if self.cache.method is None else instance)

    def state(self):
        """One of "kept", "expired", "changed", "building" and "absent"."""
        cdef Table* table = self.cache.table
        lock_all(table)  # Catching up would remove one that has expired.
        cdef Entry* entry = first_with_hash_locked(table, self.claim.hash)
        cdef bint is_linked = entry != NULL, has_expired = False
        while entry != NULL and not (entry.hash == self.claim.hash and entry.state >= READY):
            entry = entry.next_in_bucket
        if entry != NULL:
            incref(entry.value)
            has_expired = is_past_deadline_locked(table, entry)
        cdef PyObject* value = NULL if entry == NULL else entry.value
        unlock_all(table)
        if value == NULL:
            return "building" if is_linked else "absent"
        stored = py_steal(value)
        cdef Outcome outcome = outcome_of(stored)
        if has_expired or (
            outcome is not None and expiry_clock() - outcome.made_at >= outcome.stale_after
        ):
            return "expired"
        return "kept" if is_servable(stored) else "changed"

    def differences(self, Py_ssize_t most):
        """The arguments in which it differs from the likest of so many kept calls, or None."""
        cdef uint64_t cursor = 0
        ours, fewest = runs_by_name(self.cache, self.claim.parts), None
        while most > 0:
            keys = scan_keys(self.cache.table, &cursor)
            for _, parts in keys:
                theirs = runs_by_name(self.cache, parts)
                names = [
                    None if name is ITEM else name for name in ours | theirs
                    if not is_same_run(ours.get(name, ()), theirs.get(name, ()))
                ]
                fewest = names if fewest is None or len(names) < len(fewest) else fewest
            most = 0 if cursor == 0 else most - len(keys)
        return fewest
