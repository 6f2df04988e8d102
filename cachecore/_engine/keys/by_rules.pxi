# Parts for memoize's arguments that are not built into the engine. A rule, ours or a user's, gives
# a *stand-in* for the value, and the key has the value's type and the parts of that.

cdef enum:
    MAX_NODES = 1000


cdef inline int key_add_argument(Key* key, object value, str argument) except -1:
    cdef uint64_t hash_
    cdef Plan plan = GENERAL
    if pf_likely(not pf_load8(&natives_registered)):
        if pf_likely(atom_hash(value, &hash_)):
            return key_push(key, value, hash_)
        if pf_load8(&numpy_loaded) and np_is_plain_array(value) and np_has_dense_dtype(value):
            return key_add_ndarray(key, value, ARGUMENT, argument, 0)  # It can't be refused.
        plan = plan_of(value)
        if key_add_whole(key, value, plan):
            return 0
    return key_add_compound(key, value, plan, argument)


cdef int key_add_compound(Key* key, object value, Plan plan, str argument) except -1:
    cdef Py_ssize_t size = key.size
    cdef uint64_t hash_ = key.hash
    try:
        try:
            if plan == BY_FIELDS:
                return key_add_record(key, value, argument, 0)
            return key_add(key, value, ARGUMENT, argument, 0)
        except InvalidArgumentError:
            key_rewind(key, size, hash_)
        return key_add(key, value, SHALLOW, argument, 0)
    except Unkeyable as error:
        raise refusal(argument, value, error.args[0], error.args[1]) from None


cdef object refusal(str argument, object value, object culprit, str reason):
    name = type(culprit).__name__
    where = "it is a" if culprit is value else f"it is a {type(value).__name__} that holds a"
    return TypeError(
        f"{argument} can't be a key: {where} {name} that {reason}. Give memoize a key= function, "
        f"or say how to key the type with register_type({name}, key=...)"
    )


cdef int key_add_record(Key* key, object record, str argument, int depth) except -1:
    # What key_add_by_rules does with a FieldKey, without the tuple and the questions.
    cdef Py_ssize_t size = key.size
    cdef uint64_t hash_ = key.hash, field_hash
    rule = rules_of(record).key
    if type(rule) is not FieldKey:  # Its class has just been changed.
        return key_add_opaque(key, record, ARGUMENT, argument)
    try:
        key_open(key, type(record), argument, depth)
        for name in (<FieldKey>rule).names:
            field = PyObject_GetAttr(record, name)
            if pf_likely(not pf_load8(&natives_registered) and atom_hash(field, &field_hash)):
                key_push(key, field, field_hash)
            else:
                key_add(key, field, FIELD, argument, depth + 1)
        key_push_identity(key, CLOSE)
    except Unkeyable:
        key_rewind(key, size, hash_)
        if not key_push_if_hashable(key, record):
            raise
    return 0


cdef bint key_add_by_rules(Key* key, object value, Scheme scheme, str argument,
                           int depth) except -1:
    # Returns False if no rule has a key for the value.
    cdef Py_ssize_t size = key.size
    cdef uint64_t hash_ = key.hash
    rules = rules_of(value)
    if rules is NO_RULES:
        if type(value) is not OwnEquality:
            return False
        key_own(key)
        if not key_push_if_hashable(key, (<OwnEquality>value).value):
            key_push(key, (<OwnEquality>value).value, 0)
        return True
    if key_add_registered(key, value, rules, scheme, argument, depth):
        return True
    rule = rules.key
    if rule is None:
        return False
    if type(rule) is TensorKey and (<TensorKey>rule).add(key, value, argument, depth):
        return True
    cdef bint falls_back = rules.falls_back
    if scheme == SHALLOW and falls_back and key_push_if_hashable(key, value):
        return True
    cdef Scheme inner = scheme if scheme == SHALLOW else FIELD if falls_back else ARGUMENT
    cdef bint was_in_library_value = key.in_library_value
    cdef bint was_in_graph = key.nodes > 0
    try:
        if type(rule) is NodeKey and scheme != SHALLOW:
            # A graph has far more paths than nodes, and we would follow each.
            key.nodes += 1
            if key.nodes > MAX_NODES:
                raise InvalidArgumentError(f"{argument} leads to too many nodes")
        # A key that a user has registered for ints, say, is not meant for a tensor's shape.
        key.in_library_value |= <bint>(not rules.has_members)
        key_open(key, type(value), argument, depth)
        stand_in = rule(value)
        for part in <tuple>stand_in if type(stand_in) is tuple else (stand_in,):
            key_add(key, part, inner, argument, depth + 1)
        key_push_identity(key, CLOSE)
    except Unkeyable:
        key_rewind(key, size, hash_)
        if not ((falls_back or scheme == FIELD) and key_push_if_hashable(key, value)):
            raise
    finally:
        key.in_library_value = was_in_library_value
        if not was_in_graph:
            key.nodes = 0
    return True


cdef bint key_add_registered(Key* key, object value, object rules, Scheme scheme, str argument,
                             int depth) except -1:
    # Returns False if no user has registered a key for the value.
    cdef int64_t registration = rules.registration, outer = key.applying
    if registration == 0 or registration == outer:
        return False
    key_open(key, type(value), argument, depth)
    # Entries that were keyed under another registration must not match.
    key_push(key, registration, registration)
    stand_in = rules.registered_key(value)
    # `key=lambda t: (t.cpu(), t.device)` means the tensor inside to be keyed as usual, whereas
    # the children of a node are meant to be keyed as nodes.
    if is_known_leaf(value, rules) or rules_of(stand_in).registration == registration:
        key.applying = registration
    try:
        key_add(key, stand_in, ARGUMENT if scheme == FIELD else scheme, argument, depth + 1)
    finally:
        key.applying = outer
    key_push_identity(key, CLOSE)
    return True


cdef bint is_known_leaf(object value, object rules) except -1:
    return (
        rules.key is not None and not rules.has_members
        or isinstance(value, (str, bytes, int, float, complex))
        or numpy_in_use() and (np_is_array(value) or np_is_scalar(value))
    )
