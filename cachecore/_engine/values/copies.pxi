# Makes a structure anew around copies of some of its values. We call no subclass's constructor,
# not knowing what it takes. A dict's keys and a set's members are never replaced.

cdef tuple COPY_METHODS = ("__copy__", "__reduce__", "__reduce_ex__")


def writable_copy(value):
    """A copy in which every container, record, array, tensor, frame and image is new."""
    if is_atom(value):
        return value
    if numpy_in_use() and np_is_plain_array(value) and np_has_dense_dtype(value):
        if rules_of(value).copy is None:
            return np_copy(value)
    cdef Structure structure = new_structure(ABSENT).start(value, COPIED)
    return twin_of(value, make_twins(structure, writable_values(structure, True), set()))


def shallow_copy(container):
    """A new container of the same class, with the same items and attributes."""
    twin = empty_twin(container)
    fill_twin(twin, container, {})
    return twin


cdef list writable_values(Structure structure, bint with_arrays):
    # The ids of those that we can copy, and through which a caller could change something.
    cdef list found = []
    for identity, value in structure.values.items():
        if identity in structure.closed:
            if rules_of(value).copy is not None or with_arrays and is_array(value):
                found.append(identity)
        elif identity not in structure.sealed and is_writable(value, with_arrays):
            found.append(identity)
    return found


cdef bint is_writable(object opened, bint with_arrays) except -1:
    if isinstance(opened, (tuple, frozenset)):
        return type_of(<PyObject*>opened).tp_dictoffset != 0 and bool(attributes_of(opened))
    if is_object_array(opened):
        return with_arrays
    return not rules_of(opened).is_immutable


cdef dict make_twins(Structure structure, list replaced, set frozen):
    # By id, copies of the values whose ids are in `replaced`, and of all that holds one. Arrays,
    # lists, dicts and sets whose ids are in `frozen` come out read-only.
    cdef dict twins = {}
    cdef list opened = [], immutable = []
    cdef set changed = structure.with_holders(replaced)
    for identity in changed:
        value = structure.values[identity]
        if identity in structure.closed:
            twins[identity] = leaf_copy(value, identity in frozen)
            continue
        opened.append(value)
        if isinstance(value, (tuple, frozenset)):
            immutable.append(value)
        elif identity in frozen and not is_object_array(value):
            twins[identity] = empty_read_only(plain_type(value))
        else:
            twins[identity] = empty_twin(value)
    make_immutable_twins(immutable, changed, twins)
    # Only now, when each has its twin: they may hold each other.
    for value in opened:
        twin = twins[id(value)]
        if is_object_array(value):
            fill_object_array(twin, value, twins, id(value) in frozen)
        elif twin is not value:
            fill_twin(twin, value, twins)
    return twins


cdef inline object twin_of(object value, dict twins):
    return value if is_atom(value) else twins.get(id(value), value)


cdef object leaf_copy(object value, bint frozen):
    if frozen:
        return frozen_copy(value)
    rules = rules_of(value)
    copier = rules.copy or rules.unshare
    return array_copy(value) if copier is None else copier(value)


cdef object empty_read_only(object plain):
    return plain.__new__(
        READ_ONLY_LIST if plain is list else READ_ONLY_DICT if plain is dict else READ_ONLY_SET
    )


cdef object empty_twin(object value):
    kind = plain_type(value)
    if kind is list or kind is dict or kind is set:
        return kind()
    if is_object_array(value):
        return numpy.empty_like(value).view()
    twin = own_copy(value)
    if twin is not None:
        return twin
    twin = compiled_base(kind).__new__(kind)
    if isinstance(value, defaultdict):
        set_attribute(twin, "default_factory", defaultdict.default_factory.__get__(value))
    elif isinstance(value, deque):
        deque.__init__(twin, (), deque.maxlen.__get__(value))
    return twin


cpdef bint says_how_to_copy(object kind) except -1:
    for base in kind.__mro__:
        if getattr(base, "__module__", None) not in ("builtins", "collections", "types"):
            if not vars(base).keys().isdisjoint(COPY_METHODS):
                return True
    return False


cdef object own_copy(object value):
    # A class that says how it is copied may keep an index of its items, as a sorted dict does.
    # Returns None if it doesn't say, or its way fails or gives nothing new.
    if not says_how_to_copy(type(value)):
        return None
    try:
        twin = copy.copy(value)
    except Exception:
        return None
    return twin if type(twin) is type(value) and twin is not value else None


cdef int make_immutable_twins(list pending, set changed, dict twins) except -1:
    # Innermost first. Tuples alone can't form a cycle.
    cdef list waiting
    while pending:
        value = pending.pop()
        if id(value) in twins:
            continue
        waiting = [] if isinstance(value, frozenset) else [
            item for item in tuple.__iter__(value)
            if not is_atom(item) and id(item) in changed and id(item) not in twins
        ]
        if waiting:
            pending.append(value)
            pending += waiting
        else:
            twins[id(value)] = immutable_twin(value, twins)
    return 0


cdef object immutable_twin(object value, dict twins):
    kind = type(value)
    if kind is frozenset:
        return value
    if isinstance(value, frozenset):
        return frozenset.__new__(kind, frozenset.__iter__(value))
    if kind is tuple:
        return tuple([twin_of(item, twins) for item in <tuple>value])
    cdef list items = [twin_of(item, twins) for item in tuple.__iter__(value)]
    if all(map(operator.is_, items, tuple.__iter__(value))) and not attributes_of(value):
        return value
    if py_type_defines(value, "n_sequence_fields"):  # A struct sequence, such as torch.max gives.
        return kind(items, value.__reduce__()[1][1])
    return compiled_base(kind).__new__(kind, items)


cdef int fill_twin(object twin, object value, dict twins) except -1:
    base = container_base(value)
    if base is dict or base is OrderedDict:
        items = list(base.items(value))
        base.clear(twin)
        for name, item in items:
            base.__setitem__(twin, name, twin_of(item, twins))
    elif base is list or base is deque:
        base.clear(twin)
        base.extend(twin, [twin_of(item, twins) for item in list(base.__iter__(value))])
    elif base is set:
        set.update(twin, set.__iter__(value))
    elif base is bytearray:
        bytearray.__init__(twin, memoryview(value))
    if plain_type(value) is base and base is not OrderedDict:
        return 0
    if is_its_own_dict(value):
        return PyObject_GenericSetAttr(twin, "__dict__", twin)
    cdef dict made_anew = attributes_of(twin)
    for name, attribute in attributes_of(value).items():
        if id(attribute) in twins or name not in made_anew:
            if made_anew.get(name, attribute) is attribute or is_shallow_copy(
                made_anew[name], attribute
            ):
                set_attribute(twin, name, twin_of(attribute, twins))
    return 0


cdef bint is_shallow_copy(object made, object original) except -1:
    cdef list ours = members_of(made, BUILT_IN), theirs = members_of(original, BUILT_IN)
    return (
        type(made) is type(original) and ours is not None and len(ours) == len(theirs)
        and all(map(operator.is_, ours, theirs))
    )


cdef int fill_object_array(object twin, object array, dict twins, bint frozen) except -1:
    for index, item in numpy.ndenumerate(array):
        twin[index] = twin_of(item, twins)
    if frozen:
        twin.base.flags.writeable = twin.flags.writeable = False
    return 0
