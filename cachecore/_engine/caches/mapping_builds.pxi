# The first step of a Cache's lookups that build: a hit, or else a claim.


cdef inline double as_lifetime(object seconds) except -1:
    cdef double lifetime = as_duration(seconds, "ttl")
    return INFINITY if lifetime >= 1e300 else lifetime


cdef inline int check_creates(object function, str argument) except -1:
    if not pf_likely(py_is_callable(function)):
        raise wrong_type(argument, "callable", function)
    return 0


cdef bint is_ordered_batch(object value) except -1:
    # Going through any of these gives something, but not what was meant.
    return (
        isinstance(value, collections.abc.Iterable) or PySequence_Check(value)
    ) and not isinstance(value, (str, bytes, bytearray, Mapping, set, frozenset))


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
        claim_key(table, &key, claim, NULL, FOREVER)
        return ABSENT
    finally:
        key_free(&key)


ctypedef object (*FindOrClaim)(Table*, object, Claim*)

# Out of line for the same reason as LruSteps.
cdef struct MappingSteps:
    FindOrClaim find_or_claim

cdef MappingSteps mapping_steps
mapping_steps.find_or_claim = find_or_claim_value


cdef inline object hit_or_new_claim(Table* table, object given, list claims):
    cdef Key key
    key_init(&key)
    try:
        key_add_hashable(&key, given)
        return hit_or_gap(table, &key, given, claims)
    finally:
        key_free(&key)


cdef inline object hit_or_gap(Table* table, Key* key, object item, list claims):
    # The value. Or else ABSENT, and `claims` has one more, which holds nothing yet.
    cdef PyObject* found = try_fresh_hit(table, key)
    if pf_likely(found != NULL):
        return py_steal(found)
    cdef KeyClaim claim = new_claim(table, key)
    claim.item = item
    claims.append(claim)
    return ABSENT


cdef list hits_or_new_claims(Table* table, object keys, list claims):
    if type(keys) is not list and isinstance(keys, (str, bytes)):
        raise wrong_type("keys", "a list of keys", keys)
    return [hit_or_new_claim(table, key, claims) for key in keys]


cdef int fill_gaps(list values, list built) except -1:
    cdef Py_ssize_t i, used = 0
    for i in range(len(values)):
        if values[i] is ABSENT:
            values[i] = built[used]
            used += 1
    return 0
