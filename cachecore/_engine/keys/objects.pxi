# Parts for objects that are keyed by their attributes.
#
# A *record*, such as a dataclass, is opened where it stands. An *instance*, whose identity counts
# too, is queued, and its attributes follow at the end of the argument. So each is read once,
# however deep or cyclic their graph is. Records that turn out to form such a graph are then queued
# as well.

cdef enum:
    MAX_NESTED_RECORDS = 1000

# What counts beside an object's attributes.
cpdef enum Matching:
    BY_TYPE
    BY_EQUALITY
    BY_ITSELF


@cython.final
cdef class AttributeKey:
    """The rule for objects of one class that are keyed by what is in their `__dict__` and slots.

    With `has_state`, an attribute that can't be keyed goes by identity, and a call that changes
    such an object is not stored. `more(value)` gives a tuple of what else counts. `check(value)`
    may refuse one that is inside no other such object. `class_data(cls)` gives the names of the
    class's attributes that do.
    """

    cdef readonly Matching matching
    cdef readonly bint has_state
    cdef tuple slots
    cdef frozenset left_out
    cdef readonly object more, check
    cdef object class_data
    cdef uint8_t traits     # What the rule was chosen by, or 0 until it is first used.
    cdef tuple class_names  # What `class_data` gave for the class's version, after that version.

    def __cinit__(self, Matching matching, slots, left_out, *, bint has_state=False, more=None,
                  check=None, class_data=None):
        self.matching, self.has_state = matching, has_state
        self.slots = tuple([sys.intern(name) for name in slots if name not in left_out])
        self.left_out = frozenset(left_out)
        self.more, self.check, self.class_data, self.class_names = more, check, class_data, (0,)

    cdef inline bint is_model(self) noexcept:
        return self.has_state and self.matching == BY_TYPE

    cdef bint is_outdated(self, object value) except -1:
        # Whether the class has gained or lost an `==`, a hash or a `__next__` since.
        cdef uint8_t traits = 1 | py_compares_like(value, object) << 1 | PyIter_Check(value) << 2
        traits |= <bint>(type(value).__hash__ is None) << 3
        self.traits = self.traits or traits
        return self.traits != traits

    cdef Plan plan_for(self, object value) except? GENERAL:
        if self.left_out or self.more is not None or self.names_in_class(value):
            return GENERAL
        if type_of(<PyObject*>value).tp_dictoffset == 0:
            return BY_SLOTS if self.matching == BY_TYPE and not self.has_state else GENERAL
        if self.slots:
            return GENERAL
        if self.matching == BY_ITSELF and py_compares_like(value, object):
            return BY_ATTRIBUTES
        return BY_FIELDS if self.matching == BY_TYPE and not self.has_state else GENERAL

    cdef tuple names_in_class(self, object value):
        cdef uint32_t version = py_type_version(value)
        cdef tuple known
        if self.class_data is None:
            return ()
        with cython.critical_section(self):
            known = self.class_names
        if version == 0 or known[0] != version:
            known = version, tuple(self.class_data(type(value)))
            with cython.critical_section(self):
                self.class_names = known
        return known[1]

    cdef int add(self, Key* key, object value, Scheme scheme, str argument, int depth) except -1:
        cdef Walk* walk = key.walk
        if self.check is not None and scheme != HELD:
            self.check(value)
        key_own(key)
        walk.has_state |= self.has_state
        if self.matching == BY_ITSELF:
            enqueue(walk, value, self, HELD)
            if py_compares_like(value, object):
                return key_push_identity(key, value)
            return key_push_address(key, value)
        if key.pins_models and self.is_model() and scheme != HELD:
            key_push_address(key, value)
        scheme = HELD if self.has_state or scheme == HELD else FIELD
        if walk.as_graph:
            number = enqueue(walk, value, self, scheme)
            key_push_identity(key, NODE)
            return key_push(key, number, number)
        if walk.outermost == NULL:
            walk.outermost, walk.nested = <PyObject*>value, 0
            try:
                return self.add_record(key, value, scheme, argument, depth)
            finally:
                walk.outermost = NULL
        # A graph has far more paths than nodes, and we would follow each.
        walk.nested += 1
        if walk.nested > MAX_NESTED_RECORDS or walk.outermost == <PyObject*>value:
            raise InvalidArgumentError(f"{argument} is a graph")
        return self.add_record(key, value, scheme, argument, depth)

    cdef int add_record(self, Key* key, object value, Scheme scheme, str argument,
                        int depth) except -1:
        key_open(key, type(value), argument, depth)
        if self.matching == BY_EQUALITY and not key_push_if_hashable(key, value):
            raise Unkeyable(value, "is unhashable")
        return self.add_attributes(key, value, scheme, argument, depth + 1)

    cdef int add_attributes(self, Key* key, object value, Scheme scheme, str argument,
                            int depth) except -1:
        cdef list attributes = self.attributes(value)
        cdef Py_ssize_t i
        ignored = () if key.walk.ignored == NULL else (<dict>key.walk.ignored).get(id(value), ())
        for i in range(0, len(attributes), 2):
            name = attributes[i]
            if not (ignored and name in ignored):
                key_note_name(key, name)
                key_add_attribute(key, attributes[i + 1], scheme, argument, depth)
        if self.more is not None:
            key_add_tuple(key, self.more(value), scheme, argument, depth)
        return key_push_identity(key, CLOSE)

    cpdef list attributes(self, object value):
        """The names and values of those that count, in turn."""
        cdef list found = []
        cdef dict in_dict = {}
        if type_of(<PyObject*>value).tp_dictoffset != 0:
            in_dict = PyDict_Copy(PyObject_GenericGetDict(value, NULL))
        for name, attribute in in_dict.items():
            if name != INSTANCE_CACHES and not (self.left_out and name in self.left_out):
                found.append(name)
                found.append(attribute)
        for name in self.slots:
            try:
                attribute = PyObject_GenericGetAttr(value, name)
            except AttributeError:
                continue
            found.append(name)
            found.append(attribute)
        for name in self.names_in_class(value):
            if name not in in_dict:
                found.append(name)
                found.append(getattr(type(value), name, None))
        return found


cdef inline int key_note_name(Key* key, object name) except -1:
    # A name is no part. Keys match only if their hashes do, and that of a str has 64 secret bits.
    key.hash = hash_step(key.hash, hash(name))
    return 0


cdef int key_add_attribute(Key* key, object value, Scheme scheme, str argument,
                           int depth) except -1:
    cdef Py_ssize_t size = key.size
    cdef uint64_t hash_ = key.hash
    try:
        return key_add(key, value, scheme, argument, depth)
    except Unkeyable:
        if scheme != HELD:
            raise
    except InvalidArgumentError:  # A container that holds itself, unless it is for a record's sake.
        if scheme != HELD or not key.walk.as_graph or key.size >= MAX_PARTS:
            raise
    key_rewind(key, size, hash_)
    return key_push_address(key, value)


cdef object enqueue(Walk* walk, object value, AttributeKey rule, Scheme scheme):
    # Returns the object's number.
    if walk.queue == NULL:
        queue, numbers_by_id = [], {}
        incref(<PyObject*>queue)
        incref(<PyObject*>numbers_by_id)
        walk.queue, walk.numbers = <PyObject*>queue, <PyObject*>numbers_by_id
    number = (<dict>walk.numbers).setdefault(id(value), len(<list>walk.queue))
    if number == len(<list>walk.queue):
        (<list>walk.queue).append((value, rule, <int>scheme))
    return number


cdef int key_add_queued(Key* key, str argument) except -1:
    cdef AttributeKey rule
    cdef int scheme
    cdef double started = py_monotonic()
    cdef uint64_t of_call = key.hash
    key.hash = key.attributes + 1
    for value, rule, scheme in <list>key.walk.queue:  # It grows meanwhile.
        if rule.matching == BY_ITSELF:
            rule.add_attributes(key, value, HELD, argument, 0)
        else:
            rule.add_record(key, value, <Scheme>scheme, argument, 0)
    key.hash, key.attributes = of_call, key.hash
    key.seconds += py_monotonic() - started
    return 0


cdef inline void walk_free(Walk* walk) noexcept:
    decref(walk.queue)
    decref(walk.numbers)
    walk.queue = walk.numbers = NULL


cdef inline bint key_add_flat_object(Key* key, object value, Plan plan) except -1:
    # The short way for an argument with that plan. Returns False, with nothing added, unless all
    # its attributes are atoms.
    cdef Py_ssize_t size = key.size, position = 0
    cdef uint64_t hash_before = key.hash, of_call = 0, hash_
    cdef PyObject* name
    cdef PyObject* attribute
    attributes = PyObject_GenericGetDict(value, NULL)
    if plan == BY_FIELDS:
        key_open(key, type(value), "", 0)
    else:
        key_push_identity(key, value)
        key.has_state, of_call, key.hash = True, key.hash, key.attributes + 1
    if len(<dict>attributes) > 0:
        key_own(key)
        with cython.critical_section(attributes):
            while PyDict_Next(attributes, &position, &name, &attribute):
                if not pf_likely(
                    type_of(name) == &PyUnicode_Type and atom_hash(<object>attribute, &hash_)
                ):
                    position = -1
                    break
                key.hash = hash_step(key.hash, text_hash(<object>name))
                key_push(key, <object>attribute, hash_)
    if not pf_likely(position >= 0):
        key_rewind(key, size, hash_before)
        return False
    key_push_identity(key, CLOSE)
    if plan != BY_FIELDS:
        key.hash, key.attributes = of_call, key.hash
    return True


cdef bint key_add_flat_slots(Key* key, object value) except -1:
    # The same for the plan BY_SLOTS.
    cdef Py_ssize_t size = key.size
    cdef uint64_t hash_before = key.hash, hash_
    rule = rules_of(value).key
    if type(rule) is not AttributeKey:  # Its class has just been changed.
        return False
    key_open(key, type(value), "", 0)
    for name in (<AttributeKey>rule).slots:
        attribute = py_plain_attribute(value, name, ABSENT)
        if not pf_likely(atom_hash(attribute, &hash_)):
            key_rewind(key, size, hash_before)
            return False
        key.hash = hash_step(key.hash, text_hash(name))
        key_push(key, attribute, hash_)
    key_push_identity(key, CLOSE)
    return True


cdef inline bint is_model(object value) except -1:
    rule = rules_of(value).key
    return type(rule) is AttributeKey and (<AttributeKey>rule).is_model()
