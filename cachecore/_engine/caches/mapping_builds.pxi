# The steps of a Cache's lookups that build: a hit or else a claim, and the values of a batch.

cdef enum:
    HITS_IN_A_LOCK = 64


cdef inline double as_lifetime(object seconds) except -1:
    cdef double lifetime = as_duration(seconds, "ttl")
    return INFINITY if lifetime >= 1e300 else lifetime


cdef bint is_ordered_batch(object value) except -1:
    # Going through any of these gives something, but not what was meant. A frame gives its columns.
    # Within a tuple, Cython would not notice an interrupt from the check for Mapping.
    if isinstance(value, (str, bytes, bytearray, set, frozenset)) or isinstance(value, Mapping):
        return False
    return (
        isinstance(value, collections.abc.Iterable) or PySequence_Check(value)
    ) and not py_type_defines(value, "columns")


cdef list values_in_batch(object batch, list keys, list given):
    # Call it as soon as `create_many` has returned, since its next call may reuse the batch.
    if not is_ordered_batch(batch):
        raise wrong_type("what create_many returns", "a list of values in order", batch)
    cdef list rows = split_batch(batch, len(keys), "create_many")
    check_order(keys, given, "create_many")
    # A view would keep the whole batch alive.
    if is_object_array(batch):
        return rows if batch.ndim == 1 else [row.copy() for row in rows]
    return [writable_copy(row) for row in rows] if is_tensor(batch) else rows


def _create_values(create_many, list keys not None):
    given = keys.copy()
    batch = create_many(given)
    if is_coroutine(batch):
        return _await_values(Unstarted(batch), keys, given)
    return values_in_batch(batch, keys, given)


async def _create_values_on_loop(create_many, list keys not None):
    given = keys.copy()
    return await _await_values(functools.partial(create_many, given), keys, given)


async def _await_values(start, list keys, list given):
    return values_in_batch(await start(), keys, given)


cdef object find_or_claim_value(Table* table, object given, Claim* claim):
    # The value, or else ABSENT and a claim that is settled.
    cdef Key key
    cdef PyObject* found
    key_init(&key)
    try:
        key_add_hashable(&key, given)
        found = try_fresh_hit(table, &key)
        if pf_likely(found != NULL):
            return py_steal(found)
        claim_key(table, &key, claim, NULL)
        return ABSENT
    finally:
        key_free(&key)


ctypedef object (*FindOrClaim)(Table*, object, Claim*)

# Out of line for the same reason as LruSteps.
cdef struct MappingSteps:
    FindOrClaim find_or_claim

cdef MappingSteps mapping_steps
mapping_steps.find_or_claim = find_or_claim_value


cdef inline object hit_or_new_claim(Table* table, object given, Py_ssize_t slot, list claims):
    cdef Key key
    key_init(&key)
    try:
        key_add_hashable(&key, given)
        return value_or_gap(try_fresh_hit(table, &key), table, &key, given, slot, claims)
    finally:
        key_free(&key)


cdef list hits_or_new_claims(Table* table, object keys, list claims):
    if type(keys) is not list and isinstance(keys, (str, bytes)):
        raise wrong_type("keys", "a list of keys", keys)
    cdef tuple given = tuple(keys)
    cdef PyObject* found[HITS_IN_A_LOCK]
    cdef Py_ssize_t count = take_plain_hits(table, <PyObject*>given, 0, found)
    cdef list values = py_list_stealing(found, count)
    while len(values) < len(given):
        if count < HITS_IN_A_LOCK:
            values.append(hit_or_new_claim(table, given[len(values)], len(values), claims))
        count = take_plain_hits(table, <PyObject*>given, len(values), found)
        if count > 0:
            values += py_list_stealing(found, count)
    return values


cdef Py_ssize_t take_plain_hits(Table* table, PyObject* keys, Py_ssize_t start,
                                PyObject** found) noexcept:
    # New references to the values of some of a tuple's keys, under one lock. Returns how many. It
    # stops at a key that is missing, or whose hash may take Python.
    cdef PyObject** items = py_tuple_items(keys) + start
    cdef Py_ssize_t most = min(size_of(keys) - start, HITS_IN_A_LOCK), count = 0
    cdef Key key
    cdef Entry* entry
    if most == 0 or known_hash(items[0]) == -1:
        return 0
    cdef Stripe* stripe = read_lock_attached(table)
    while count < most and known_hash(items[count]) != -1:
        key_view(&key, items + count, 1, hash_step(0, scrambled(known_hash(items[count]))))
        entry = probe_locked(table, &key)
        if not pf_likely(
            entry != NULL and entry.state >= READY and is_current_locked(table, entry)
        ):
            break
        found[count] = take_locked(stripe, entry)
        count += 1
    pf_unlock(&stripe.lock)
    return count


@cython.final
@cython.internal
cdef class MappingMiss(Miss):
    cdef MappingCache cache
    cdef double lifetime
    cdef bint is_batch

    def __cinit__(self, MappingCache cache not None, function, double lifetime, bint is_batch):
        self.cache, self.function = cache, function
        self.lifetime, self.is_batch = lifetime, is_batch
        self.refusal, self.stores_slowly = ("create_many", "aget_many"), cache.weighs

    cdef object creator(self, list claims):
        if not self.is_batch:
            return self.function
        on_loop = not self.blocks and is_async(self.function)
        return functools.partial(
            _create_values_on_loop if on_loop else _create_values, self.function,
            [(<KeyClaim>claim).item for claim in claims],
        )

    cdef list store(self, list claims, object result):
        cdef KeyClaim claim
        cdef list values = result if self.is_batch else [result], weights = [
            self.cache.weight_of(claim.item, value, claim.claim.entry.size)
            for claim, value in zip(claims, values)
        ]
        return [
            mapping_publish(
                self.table, &claim.claim, claim.item, value, weight, self.lifetime, claim.origin
            )
            for claim, value, weight in zip(claims, values, weights)
        ]
