# Turns any value into parts for which type and bits count. A container is flattened to
# OPEN, its type, its items, CLOSE, so the key is a snapshot and compares without Python.

cdef enum:
    MAX_DEPTH = 100

cdef enum Scheme:
    HASHABLE  # Immutable containers, and any hashable.
    ATTR      # Only what `canonicalize` can write down. The order of a dict doesn't count.
    # The rest are memoize's.
    ARGUMENT  # Whatever has a rule too, but nothing whose content can change unseen.
    FIELD     # The same inside a record, where a stream goes by identity.
    HELD      # The same inside an object with state, where nothing is refused: see objects.pxi.

cdef object OrderedDict = collections.OrderedDict, first_item = operator.itemgetter(0)


cdef inline uint64_t double_bits(double* value) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, value, sizeof(bits))
    return bits


cdef inline uint64_t float_hash(object number) noexcept:
    return double_bits(py_float_value(<PyObject*>number)) + 1  # 0 is the hash of "".


cdef inline uint64_t int_hash(PyObject* number) noexcept nogil:
    # Python's own hash would send all multiples of 2**61 - 1 to one bucket.
    cdef Py_ssize_t size = py_int_size(number), i
    cdef uint64_t state = <uint64_t>(2 * size + 1) << 32  # Never 0.
    for i in range(magnitude(size)):
        state = hash_step(state, py_int_digits(number)[i])
    return state


cdef inline bint atom_hash(object value, uint64_t* hash_) except -1:
    # For the commonest values that are a part by themselves. Returns False for any other.
    if type(value) is str:
        hash_[0] = text_hash(value)
    elif type(value) is float:
        hash_[0] = float_hash(value)
    elif type(value) is int:
        hash_[0] = int_hash(<PyObject*>value)
    elif value is None or isinstance(value, type) or type(value) is bool or (
        pf_load8(&numpy_loaded) and np_is_singleton(value)
    ):
        hash_[0] = <size_t><PyObject*>value
    else:
        return False
    return True


cdef inline uint64_t likely_hash(object value) noexcept:
    # atom_hash for a first try at a hit. It is wrong for other values, which then only miss.
    if type(value) is float:
        return float_hash(value)
    if type(value) is str:
        return py_cached_hash(<PyObject*>value)
    if type(value) is int:
        return int_hash(<PyObject*>value)
    return <size_t><PyObject*>value


cdef inline int key_add_hot(Key* key, object value, Scheme scheme, str argument) except -1:
    # key_add at the top level, without a call for the commonest values.
    cdef uint64_t hash_
    if pf_likely(atom_hash(value, &hash_)):
        return key_push(key, value, hash_)
    return key_add(key, value, scheme, argument, 0)


cdef int key_add(Key* key, object value, Scheme scheme, str argument, int depth) except -1:
    cdef uint64_t hash_
    cdef double* halves
    cdef Plan plan
    if not pf_likely(not pf_load8(&natives_registered)) and scheme >= ARGUMENT:
        if not key.walk.in_library_value and key_add_registered(
            key, value, rules_of(value), scheme, argument, depth
        ):
            return 0
    if atom_hash(value, &hash_):
        return key_push(key, value, hash_)
    if type(value) is bytes:
        return key_push(key, value, ~hash(value))  # Apart from the str of the same characters.
    if type(value) is complex:
        halves = py_complex_value(<PyObject*>value)
        return key_push(key, value,
                        hash_step(hash_step(0, double_bits(halves)), double_bits(halves + 1)))
    if scheme >= ARGUMENT and not is_native(value):
        plan = plan_of(value)
        if key_add_whole(key, value, plan) or key_add_by_rules(key, value, scheme, argument, depth):
            return 0
    if type(value) is tuple:
        return key_add_tuple(key, <tuple>value, scheme, argument, depth)
    if numpy_in_use() and key_add_numpy(key, value, scheme, argument, depth):
        return 0
    items = contents(value, scheme, argument)
    if items is None:
        return key_add_opaque(key, value, scheme, argument)
    key_open(key, plain_type(value), argument, depth)
    if scheme == FIELD and not isinstance(value, (tuple, frozenset)):
        scheme = ARGUMENT  # This field is not hashable.
    if isinstance(value, (set, frozenset)) or scheme == ATTR and plain_type(value) is dict:
        key_add_unordered(key, items, isinstance(value, dict), scheme, argument, depth + 1)
    elif isinstance(value, dict):
        for name, item in items:
            key_add(key, name, scheme, argument, depth + 1)
            key_add(key, item, scheme, argument, depth + 1)
    else:
        for item in items:
            key_add(key, item, scheme, argument, depth + 1)
    if scheme == ATTR and type_of(<PyObject*>value).tp_flags & Py_TPFLAGS_HEAPTYPE:
        key_add_attributes(key, value, argument, depth + 1)
    return key_push_identity(key, CLOSE)


cdef int key_add_tuple(Key* key, tuple items, Scheme scheme, str argument, int depth) except -1:
    key_open(key, tuple, argument, depth)
    for item in items:
        key_add(key, item, scheme, argument, depth + 1)
    return key_push_identity(key, CLOSE)


cdef inline bint key_add_whole(Key* key, object value, Plan plan) except -1:
    # For an argument that is one part. Returns False for any other.
    if plan == BY_IDENTITY:
        key_push_identity(key, value)
        return True
    if plan == BY_PLAIN_VALUE:
        key_push(key, value, plain_hash(value))
        return True
    # Between sets of plain strings `==` is exact, and such a set remembers its hash.
    if plan == BY_HASH or py_is_frozenset_of_text(value) and not pf_load8(&natives_registered):
        return key_push_if_hashable(key, value)
    return False


cdef inline uint64_t plain_hash(object value) except? 0:
    # The atom_hash of the int or str that it is one of. See `forget` in memoized.pxi for why.
    return int_hash(<PyObject*>value) if isinstance(value, int) else py_text_hash(value)


cdef int key_add_attributes(Key* key, object value, str argument, int depth) except -1:
    # An instance of a subclass may carry more than its number, text or items.
    if not isinstance(value, (int, float, complex, str, tuple, frozenset)):
        return 0
    state = None if isinstance(value, enum.Enum) else object.__getstate__(value)
    if state is None:
        return 0
    key_open(key, types.SimpleNamespace, argument, depth)
    cdef Py_ssize_t size = key.size
    cdef uint64_t hash_ = key.hash
    try:
        key_add(key, state, ATTR, argument, depth + 1)
    except TypeError as refusal:
        # The numbers of a parsed configuration file, say, carry objects that describe their layout.
        key_rewind(key, size, hash_)
        try:
            pickled = pickle.dumps(state)
        except Exception:
            raise refusal from None
        key_add(key, pickled, ATTR, argument, depth + 1)
    return key_push_identity(key, CLOSE)


cdef inline bint is_native(object value) noexcept:
    # Whether we key it without asking for a rule.
    kind = plain_type(value)
    if kind is tuple or kind is list or kind is dict or kind is set:
        return True
    return pf_load8(&numpy_loaded) and (
        np_is_plain_array(value)
        or not type_of(<PyObject*>value).tp_flags & Py_TPFLAGS_HEAPTYPE and np_is_number(value)
    )


cdef inline int key_open(Key* key, object kind, str argument, int depth) except -1:
    if not pf_likely(depth < MAX_DEPTH):
        return refuse_depth(argument)
    key_own(key)
    key_push_identity(key, OPEN)
    return key_push_identity(key, kind)


cdef int refuse_depth(str argument) except -1:
    raise InvalidArgumentError(
        f"{argument} is nested more than {<int>MAX_DEPTH} deep, or contains itself"
    )


cdef object contents(object value, Scheme scheme, str argument):
    # The items that stand for `value` in a key, or None if it has to stand for itself.
    kind = plain_type(value)
    if scheme != HASHABLE:
        if kind is list:
            return value
        if kind is dict or kind is OrderedDict:
            return list(value.items())
        if kind is bytearray:
            return (bytes(value) if scheme == ATTR else digest_of_bytes(value),)
        if kind is set:
            return list(value)
        if kind is slice:
            return (value.start, value.stop, value.step)
    # A subclass that brings its own `==` is matched by that.
    if isinstance(value, tuple) and py_compares_like(value, tuple):
        return tuple.__iter__(value)
    if isinstance(value, float) and py_compares_like(value, float):
        return (float.__float__(value),)
    if isinstance(value, complex) and py_compares_like(value, complex):
        return (complex.__complex__(value),)
    if isinstance(value, frozenset) and py_compares_like(value, frozenset):
        return frozenset.__iter__(value)
    if kind is range:
        return (value.start, value.stop, value.step)
    return attr_contents(value, argument) if scheme == ATTR else None


cdef tuple attr_contents(object value, str argument):
    if value is Ellipsis or numpy_in_use() and isinstance(value, numpy.ufunc):
        return None  # Each is equal only to itself, and is its own copy.
    if isinstance(value, enum.Enum):
        return (value._value_ if isinstance(value, enum.Flag) else value._name_,)
    if isinstance(value, str) and py_compares_like(value, str):
        return (PyUnicode_FromObject(value),)
    if isinstance(value, int) and py_compares_like(value, int):
        return (int.__index__(value),)
    kind = type(value)
    # The dtypes of torch and TensorFlow, and the standard library's other numbers.
    if kind.__name__.lower() == "dtype" or kind.__module__ in ("decimal", "fractions"):
        return (str(value),)
    raise wrong_type(
        argument,
        "made of None, numbers, strings, bytes, dtypes, ufuncs, arrays, slices, ranges, lists, "
        "tuples, sets and dicts",
        value,
    )


cdef int key_add_unordered(Key* key, object items, bint pairs, Scheme scheme, str argument,
                           int depth) except -1:
    # Items go in order of their hashes. Equal hashes may swap places, which can only cost a miss.
    cdef Key piece
    cdef Py_ssize_t size = key.size
    cdef list pieces = []
    for item in items:
        key_init(&piece)
        key_own(&piece)
        piece.walk = key.walk
        try:
            for member in item if pairs else (item,):
                key_add(&piece, member, scheme, argument, depth)
            pieces.append((piece.hash, key_parts(&piece)))
            size += piece.size
        finally:
            key_free(&piece)
        if size > MAX_PARTS:
            break  # Appending them raises.
    pieces.sort(key=first_item)
    for hash_, parts in pieces:
        key.hash = hash_step(key.hash, hash_)
        for part in parts:
            key_append(key, <PyObject*>part)
    return 0


cdef int key_add_opaque(Key* key, object value, Scheme scheme, str argument) except -1:
    if scheme < ARGUMENT:
        if type(value).__hash__ is None:
            raise TypeError(f"{argument} can't be a key: {type(value).__name__} is unhashable")
        return key_push(key, value, scrambled(hash(value)))
    if scheme != HELD and changes_unseen(value) and not (
        scheme == FIELD and isinstance(value, io.IOBase)  # Where a record keeps its log, say.
    ):
        raise Unkeyable(value, "can change without our seeing it")
    if key_push_if_hashable(key, value):
        return 0
    if scheme != HELD:
        raise Unkeyable(value, "is unhashable")
    return key_push_address(key, value)


cdef bint key_push_if_hashable(Key* key, object value) except -1:
    cdef Py_hash_t hash_ = py_hash_or_error(value)
    if not pf_likely(hash_ != -1):
        return py_clear_type_error()
    key_push(key, value, scrambled(hash_))
    return True
