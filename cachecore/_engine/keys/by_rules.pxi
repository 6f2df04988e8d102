# Parts for memoize's arguments that are not built into the engine. A rule, ours or a user's, gives
# a *stand-in* for the value, and the key has the value's type and the parts of that.


cdef inline int key_add_argument(Key* key, object value, str argument) except -1:
    cdef uint64_t hash_
    cdef Plan plan
    if pf_likely(not pf_load8(&natives_registered)):
        if pf_likely(atom_hash(value, &hash_)):
            return key_push(key, value, hash_)
        if pf_load8(&numpy_loaded) and np_is_plain_array(value) and np_has_dense_dtype(value):
            return key_add_ndarray(key, value, ARGUMENT, argument, 0)  # It can't be refused.
        plan = plan_of(value)
        if plan >= BY_FIELDS:
            if key_add_flat_object(key, value, plan):
                return 0
        elif key_add_whole(key, value, plan) or plan == BY_SLOTS and key_add_flat_slots(key, value):
            return 0
    return key_add_compound(key, value, ARGUMENT, argument, None)


cdef int key_add_compound(Key* key, object value, Scheme scheme, str argument,
                          dict ignored) except -1:
    # `ignored` is as in Walk.
    cdef Py_ssize_t size = key.size
    cdef uint64_t hash_ = key.hash
    cdef Walk walk
    cdef bint has_queue
    memset(&walk, 0, sizeof(walk))
    walk.ignored = NULL if ignored is None else <PyObject*>ignored
    key.walk = &walk
    try:
        try:
            key_add_walked(key, value, scheme, argument)
        except InvalidArgumentError:
            key_rewind(key, size, hash_)
            walk_free(&walk)
            walk.as_graph = True
            key_add_walked(key, value, scheme, argument)
    except Unkeyable as error:
        raise refusal(argument, value, error.args[0], error.args[1]) from None
    finally:
        key.walk, has_queue = NULL, walk.queue != NULL
        walk_free(&walk)
    key.has_state |= walk.has_state
    if key.size - size > (WORTH_SHARING if key.is_shared else WORTH_COMPACTING):
        key_compact(key, size)
    if has_queue or key.size > size + 1 and key.parts[size] != <PyObject*>OPEN:
        key_delimit(key, size)
    return 0


cdef inline int key_add_walked(Key* key, object value, Scheme scheme, str argument) except -1:
    key_add(key, value, scheme, argument, 0)
    return 0 if key.walk.queue == NULL else key_add_queued(key, argument)


cpdef uint64_t held_hash(object value, dict ignored=None) except? 0:
    """A number that changes along with the value. It refuses nothing, as inside an instance.

    `ignored` has the names of attributes that don't count, by the id of their object.
    """
    cdef Key key
    key_init(&key)
    try:
        key_add_compound(&key, value, HELD, "a value", ignored)
        key_finish(&key)
        return key.hash
    finally:
        key_free(&key)


cdef object refusal(str argument, object value, object culprit, str reason):
    name = type(culprit).__name__
    where = "it is a" if culprit is value else f"it is a {type(value).__name__} that holds a"
    return TypeError(
        f"{argument} can't be a key: {where} {name} that {reason}. Give memoize ignore= or a key= "
        f"function, or say how to key the type with register_type({name}, key=...)"
    )


cdef bint key_add_by_rules(Key* key, object value, Scheme scheme, str argument,
                           int depth) except -1:
    # Returns False if no rule has a key for the value.
    cdef Py_ssize_t size = key.size
    cdef uint64_t hash_ = key.hash
    rules = rules_of(value)
    if rules is NO_RULES:
        return key_add_marked(key, value)
    if key_add_registered(key, value, rules, scheme, argument, depth):
        return True
    rule = scheme == HELD and rules.held_key or rules.key
    if rule is None:
        return False
    if type(rule) is AttributeKey:
        (<AttributeKey>rule).add(key, value, scheme, argument, depth)
        return True
    if type(rule) is TensorKey and (<TensorKey>rule).add(key, value, argument, depth):
        return True
    cdef bint falls_back = rules.falls_back
    cdef Scheme inner = HELD if scheme == HELD else FIELD if falls_back else ARGUMENT
    cdef bint was_in_library_value = key.walk.in_library_value
    try:
        # A key that a user has registered for ints, say, is not meant for a tensor's shape.
        key.walk.in_library_value |= <bint>(not rules.has_members)
        key_open(key, type(value), argument, depth)
        stand_in = rule(value)
        for part in <tuple>stand_in if type(stand_in) is tuple else (stand_in,):
            key_add(key, part, inner, argument, depth + 1)
        key_push_identity(key, CLOSE)
    except Unkeyable:
        key_rewind(key, size, hash_)
        if not (falls_back and key_push_if_hashable(key, value)):
            if scheme != HELD:
                raise
            key_push_address(key, value)
    finally:
        key.walk.in_library_value = was_in_library_value
    return True


cdef bint key_add_marked(Key* key, object value) except -1:
    # Returns False unless the value is one of the marks that a rule may give.
    if type(value) is Identity:
        key_push_address(key, (<Identity>value).value)
    elif type(value) is OwnEquality:
        key_own(key)
        if not key_push_if_hashable(key, (<OwnEquality>value).value):
            key_push(key, (<OwnEquality>value).value, 0)
    else:
        return False
    return True


cdef bint key_add_registered(Key* key, object value, object rules, Scheme scheme, str argument,
                             int depth) except -1:
    # Returns False if no user has registered a key for the value.
    cdef int64_t registration = rules.registration, outer = key.walk.applying
    if registration == 0 or registration == outer:
        return False
    key_open(key, type(value), argument, depth)
    # Entries that were keyed under another registration must not match.
    key_push(key, registration, registration)
    stand_in = rules.registered_key(value)
    # `key=lambda t: (t.cpu(), t.device)` means the tensor inside to be keyed as usual, whereas
    # the children of a node are meant to be keyed as nodes.
    if is_known_leaf(value, rules) or rules_of(stand_in).registration == registration:
        key.walk.applying = registration
    try:
        key_add(key, stand_in, ARGUMENT if scheme == FIELD else scheme, argument, depth + 1)
    finally:
        key.walk.applying = outer
    key_push_identity(key, CLOSE)
    return True


cdef bint is_known_leaf(object value, object rules) except -1:
    return (
        rules.key is not None and not rules.has_members
        or isinstance(value, (str, bytes, int, float, complex))
        or numpy_in_use() and (np_is_array(value) or np_is_scalar(value))
    )
