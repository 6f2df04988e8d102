# A key is a hash and a flat run of objects, its parts. It is built on the stack and copied into
# the entry. Comparing parts runs no Python: where only a user's `==` can tell, it says UNSURE.

cdef enum:
    INLINE_PARTS = 16
    MAX_PARTS = 1 << 24
    MAX_TUPLE_DEPTH = 8

# Parts that give a key its structure. No value of a user's is one of them.
cdef object OPEN = object(), CLOSE = object()  # Around a container's type and items.
cdef object KEYWORDS = object()                # Before the name of a keyword argument.
cdef object OMITTED = object()                 # In place of an argument that was left out.
cdef object IGNORED = object()                 # In place of one that doesn't count.
cdef object NODE = object()                    # Before the number of a record in a graph.
cdef object BEGIN = object(), END = object()   # Around an argument that has no other delimiters.
cdef object RENEWAL = object()                 # Ends the key of a result's replacement.
cdef tuple MARKERS = (OPEN, CLOSE, KEYWORDS, OMITTED, IGNORED, NODE, BEGIN, END, RENEWAL)
cdef object marker
for marker in MARKERS:
    py_make_immortal(marker)

cdef uint64_t CALL_BITS = (1 << 24) - 1

cdef enum Match:
    DIFFERENT
    SAME
    UNSURE

# How far the keying of one of memoize's arguments has come: see objects.pxi.
cdef struct Walk:
    PyObject* queue      # Owned, or NULL: a list of the objects whose attributes come at the end.
    PyObject* numbers    # Owned along with it: a dict of their places in it, by id.
    PyObject* ignored    # Borrowed, or NULL: a dict of the names that don't count, by object's id.
    PyObject* outermost  # The record that is open, and inside no other.
    int nested           # How many records have been opened inside that one.
    bint as_graph        # Records are queued too.
    bint has_state       # As in Key.
    bint in_library_value  # While a tensor or the like is added: see by_rules.pxi.
    int64_t applying       # The registration whose key is being added, or 0.

cdef struct Key:
    uint64_t hash
    PyObject** parts
    Py_ssize_t size
    Py_ssize_t room
    bint owns             # Whether it has references to the parts. If not, the caller has.
    bint unsure           # The last probe passed over an entry that may be equal.
    bint compared         # Entries linked up to `compared_to` have been found to differ.
    uint32_t compared_to
    bint has_state        # It describes an object that a call may well change, such as a model.
    bint is_due           # What it found is old enough to be refreshed.
    bint pins_models      # A model counts by its identity too.
    bint is_shared        # Its parts go into many entries, so fewer are worth compacting.
    uint64_t attributes   # The hash of the attributes of instances, until `key_finish`. Or 0.
    double seconds        # What reading the attributes of instances took, if it `has_state`.
    Walk* walk            # While one of memoize's arguments is being added.
    PyObject* inline[INLINE_PARTS]


cdef inline uint64_t hash_step(uint64_t state, uint64_t word) noexcept nogil:
    # Buckets go by the top bits. The fold is for floats, whose low bits are often all zero, and
    # leaves `state` out so that the steps of one key overlap in the processor.
    return (state + (word ^ (word >> 29))) * <uint64_t>0x9E3779B97F4A7C15ULL


cdef inline uint64_t scrambled(uint64_t number) noexcept nogil:
    # One step alone would crowd numbers of certain strides into a few buckets.
    return hash_step(0, number)


cdef inline void key_view(Key* key, PyObject** parts, Py_ssize_t size,
                          uint64_t hash_) noexcept nogil:
    # A finished key over somebody else's parts.
    key.hash = hash_
    key.parts = parts
    key.size = size
    key.owns = key.unsure = key.compared = False


cdef inline void key_init(Key* key) noexcept nogil:
    key_view(key, key.inline, 0, 0)
    key.room = INLINE_PARTS
    key.has_state = key.is_due = key.pins_models = key.is_shared = False
    key.attributes, key.seconds = 0, 0
    key.walk = NULL


cdef inline void key_finish(Key* key) noexcept nogil:
    # For a key of memoize's. The bits of CALL_BITS don't depend on the attributes of instances, so
    # that `invalidate` finds a call whatever those were.
    if key.attributes != 0:
        key.hash = hash_step(key.hash, key.attributes) & ~CALL_BITS | key.hash >> 40


cdef inline void key_free(Key* key) noexcept:
    if key.owns:
        key_release_parts(key)


cdef void key_release_parts(Key* key) noexcept:
    cdef Py_ssize_t i
    for i in range(key.size):
        decref(key.parts[i])
    if key.parts != key.inline:
        free(key.parts)


cdef void key_rewind(Key* key, Py_ssize_t size, uint64_t hash_) noexcept:
    # Takes back what was added since the key had this size and hash.
    key.hash = hash_
    while key.size > size:
        key.size -= 1
        if key.owns:
            decref(key.parts[key.size])


cdef inline void key_own(Key* key) noexcept nogil:
    # Call it before adding a part that the caller's arguments don't keep alive. Not for a view.
    cdef Py_ssize_t i
    if not key.owns:
        key.owns = True
        for i in range(key.size):
            incref(key.parts[i])


cdef bint key_grow(Key* key) noexcept nogil:
    cdef PyObject** parts = <PyObject**>malloc(2 * key.room * sizeof(PyObject*))
    if parts == NULL:
        return False
    key_own(key)
    memcpy(parts, key.parts, key.size * sizeof(PyObject*))
    if key.parts != key.inline:
        free(key.parts)
    key.parts = parts
    key.room *= 2
    return True


cdef int key_make_room(Key* key) except -1:
    if key.room >= MAX_PARTS:
        raise InvalidArgumentError(f"a key may hold at most {<int>MAX_PARTS} items")
    if not key_grow(key):
        raise MemoryError
    return 0


cdef inline int key_append(Key* key, PyObject* part) except -1:
    if not pf_likely(key.size < key.room):
        key_make_room(key)
    if key.owns:
        incref(part)
    key.parts[key.size] = part
    key.size += 1
    return 0


cdef inline void key_extend(Key* key, PyObject** parts, Py_ssize_t count) noexcept:
    # There is room for them.
    cdef PyObject** to = key.parts + key.size
    cdef bint owns = key.owns
    cdef Py_ssize_t i
    for i in range(count):
        to[i] = parts[i]
        if owns:
            incref(parts[i])
    key.size += count


cdef inline int key_push(Key* key, object part, uint64_t hash_) except -1:
    key.hash = hash_step(key.hash, hash_)
    return key_append(key, <PyObject*>part)


cdef inline int key_push_identity(Key* key, object part) except -1:
    return key_push(key, part, <size_t><PyObject*>part)


cdef int key_push_address(Key* key, object part) except -1:
    # key_push_identity for a part that may have an `==` of its own, which must never be asked.
    key_own(key)
    address = id(part)
    key_append(key, <PyObject*>address)
    return key_push_identity(key, part)


cdef int key_delimit(Key* key, Py_ssize_t start) except -1:
    # Puts BEGIN and END around the parts from there on. They have no share in the hash.
    key_append(key, <PyObject*>BEGIN)
    memmove(key.parts + start + 1, key.parts + start, (key.size - start - 1) * sizeof(PyObject*))
    key.parts[start] = <PyObject*>BEGIN
    return key_append(key, <PyObject*>END)


cdef list key_parts(Key* key):
    cdef Py_ssize_t i
    return [<object>key.parts[i] for i in range(key.size)]


cdef inline Py_hash_t text_hash(object text) except? -1:
    cdef Py_hash_t cached = py_cached_hash(<PyObject*>text)
    return cached if pf_likely(cached != -1) else PyObject_Hash(<PyObject*>text)


cdef inline int key_push_text(Key* key, object text) except -1:
    return key_push(key, text, text_hash(text))


cdef inline Py_hash_t known_hash(PyObject* value) noexcept nogil:
    # Python's hash, or -1 if that has to be worked out.
    if type_of(value) == &PyUnicode_Type:
        return py_cached_hash(value)
    if type_of(value) == &PyLong_Type and py_int_size(value) == 1:
        return py_int_digits(value)[0]
    return -1


cdef inline Py_hash_t python_hash(PyObject* value) except? -1:
    cdef Py_hash_t known = known_hash(value)
    return known if pf_likely(known != -1) else PyObject_Hash(value)


cdef inline int key_add_hashable(Key* key, object given) except -1:
    # For a table that is `loose`: it matches as in a dict.
    cdef Py_hash_t hash_
    if type(given) is str or type(given) is int:
        hash_ = python_hash(<PyObject*>given)
    else:
        hash_ = py_hash_or_error(given)
        if not pf_likely(hash_ != -1):
            py_clear_type_error()
            raise TypeError(f"the key is an unhashable {type(given).__name__}")
    return key_push(key, given, scrambled(hash_))


cdef int key_of_text(Key* key, object text) except -1:
    key_init(key)
    return key_push_text(key, text)


cdef inline Py_ssize_t magnitude(Py_ssize_t size) noexcept nogil:
    return -size if size < 0 else size


cdef inline Match same_if(bint equal) noexcept nogil:
    return SAME if equal else DIFFERENT


cdef Match match_part(PyObject* a, PyObject* b, bint loose, int depth) noexcept nogil:
    # `loose` is Python's equality, as in a dict. Otherwise type and bits count.
    cdef PyTypeObject* kind = type_of(a)
    cdef Py_ssize_t size
    if kind != type_of(b):
        return UNSURE if loose else DIFFERENT
    if kind == &PyUnicode_Type:
        return same_if(py_same_text(a, b))
    if kind == &PyLong_Type:
        size = py_int_size(a)
        return same_if(
            size == py_int_size(b)
            and memcmp(py_int_digits(a), py_int_digits(b), magnitude(size) * sizeof(digit)) == 0
        )
    if kind == &PyFloat_Type:
        if loose:
            return same_if(py_float_value(a)[0] == py_float_value(b)[0])
        return same_if(memcmp(py_float_value(a), py_float_value(b), sizeof(double)) == 0)
    if kind == &PyBytes_Type:
        return same_if(
            size_of(a) == size_of(b)
            and memcmp(PyBytes_AS_STRING(a), PyBytes_AS_STRING(b), size_of(a)) == 0
        )
    if kind == &PyComplex_Type and not loose:
        return same_if(memcmp(py_complex_value(a), py_complex_value(b), 2 * sizeof(double)) == 0)
    if kind == &PyTuple_Type and depth < MAX_TUPLE_DEPTH:
        if size_of(a) != size_of(b):
            return DIFFERENT
        return match_parts(py_tuple_items(a), py_tuple_items(b), size_of(a), loose, depth + 1)
    return UNSURE


cdef Match match_parts(PyObject** a, PyObject** b, Py_ssize_t size, bint loose,
                       int depth) noexcept nogil:
    cdef Match verdict = SAME, part
    cdef Py_ssize_t i
    for i in range(size):
        if a[i] != b[i]:
            part = match_part(a[i], b[i], loose, depth)
            if part == DIFFERENT:
                return DIFFERENT
            if part == UNSURE:
                verdict = UNSURE
    return verdict


cdef bint parts_equal(PyObject** a, PyObject** b, Py_ssize_t size, bint loose) except -1:
    # Settles UNSURE by running `==`, so no lock may be held.
    cdef Match part
    cdef Py_ssize_t i
    for i in range(size):
        part = match_parts(a + i, b + i, 1, loose, 0)
        if part == DIFFERENT or part == UNSURE and not PyObject_RichCompareBool(a[i], b[i], Py_EQ):
            return False
    return True


cdef bint key_starts_with(Key* key, Key* start) except -1:
    # Whether they are the same but for later parts that have no share in the hash.
    return key.hash == start.hash and key.size >= start.size and parts_equal(
        key.parts, start.parts, start.size, False
    )
