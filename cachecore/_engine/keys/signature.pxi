# Makes one key of the calls that differ only in how they pass their arguments. The key has the
# named parameters in order, then what is left over as it came. It checks nothing: a call that
# doesn't fit gets a key of its own, and the function's own TypeError.


# The steps of the hash for several parts at once: it is multiplied by one, and the other added.
cdef struct HashLeap:
    uint64_t factor
    uint64_t term


@cython.final
cdef class CallSignature:
    cdef tuple names      # Of the named parameters, interned.
    cdef tuple labels     # The same, as errors call them.
    cdef tuple defaults   # OMITTED where there is none, or it might change.
    cdef Py_ssize_t plain_from  # From this one on, they are atoms.
    cdef HashLeap* leaps  # For each such position, over the defaults from there to the end.
    cdef dict positions   # Of those that can be passed by keyword.
    cdef Py_ssize_t positional
    cdef frozenset ignored  # Names. "*" and "**" stand for all that is left over of each kind.
    cdef dict ignored_paths  # By a parameter's name, tuples of the names that lead to an attribute.
    # For a function with a store: `stand_in(value, label, name)` gives the digest that stands for
    # an argument. Otherwise None.
    cdef object stand_in

    def __cinit__(self, names, defaults, Py_ssize_t positional_only, Py_ssize_t positional,
                  ignored=(), ignored_paths=None, stand_in=None):
        self.names = tuple(names)
        self.labels = tuple([f"argument {name!r}" for name in self.names])
        self.defaults = tuple([defaults.get(name, OMITTED) for name in self.names])
        self.positions = {name: i for i, name in enumerate(self.names) if i >= positional_only}
        self.positional = max(0, min(positional, len(self.names)))
        self.ignored_paths = ignored_paths or {}
        self.ignored = frozenset(ignored) if ignored or ignored_paths or stand_in else None
        self.stand_in = stand_in
        self.find_leaps()

    def __dealloc__(self):
        free(self.leaps)

    cdef int find_leaps(self) except -1:
        cdef Py_ssize_t i = len(self.defaults)
        cdef uint64_t hash_
        self.leaps = <HashLeap*>malloc((i + 1) * sizeof(HashLeap))
        if self.leaps == NULL:
            raise MemoryError
        cdef HashLeap later = HashLeap(1, 0)
        self.leaps[i] = later
        while i > 0 and atom_hash(self.defaults[i - 1], &hash_):
            i -= 1
            later.term += later.factor * hash_step(0, hash_)
            later.factor = hash_step(later.factor, 0)
            self.leaps[i] = later
        self.plain_from = i
        return 0

    cdef inline int add_call(self, Key* key, PyObject** args, Py_ssize_t count,
                             PyObject* keywords) except -1:
        cdef PyObject** defaults = py_tuple_items(<PyObject*>self.defaults)
        cdef Py_ssize_t named = size_of(<PyObject*>self.names), i
        if not pf_likely(keywords == NULL and count <= self.positional):
            return self.add_any_call(key, args, count, keywords)
        if not pf_likely(self.ignored is None and not pf_load8(&natives_registered)):
            return self.add_one_by_one(key, args, count, 0)
        for i in range(key_push_atoms(key, args, count), count):
            key_add_argument(key, <object>args[i], <str>py_tuple_items(<PyObject*>self.labels)[i])
        if not pf_likely(count >= self.plain_from and named - count <= key.room - key.size):
            return self.add_one_by_one(key, args, count, count)
        key.hash = key.hash * self.leaps[count].factor + self.leaps[count].term
        key_extend(key, defaults + count, named - count)
        return 0

    cdef int add_one_by_one(self, Key* key, PyObject** args, Py_ssize_t count,
                            Py_ssize_t start) except -1:
        cdef PyObject** defaults = py_tuple_items(<PyObject*>self.defaults)
        cdef Py_ssize_t i
        for i in range(start, size_of(<PyObject*>self.names)):
            self.add_named(key, i, args[i] if i < count else defaults[i])
        return 0

    cdef inline int add_named(self, Key* key, Py_ssize_t i, PyObject* value) except -1:
        if value == <PyObject*>OMITTED:
            return key_push_identity(key, OMITTED)
        if not pf_likely(self.ignored is None):
            if self.names[i] in self.ignored:
                return key_push_identity(key, IGNORED)
            if self.stand_in is not None:
                return self.add_value(key, <object>value, self.labels[i], self.names[i])
            if self.names[i] in self.ignored_paths:
                ignored = ends_of_paths(<object>value, self.ignored_paths[self.names[i]])
                return key_add_compound(key, <object>value, ARGUMENT, self.labels[i], ignored)
        return key_add_argument(key, <object>value, <str>py_tuple_items(<PyObject*>self.labels)[i])

    cdef inline int add_value(self, Key* key, object value, str label, str name=None) except -1:
        if pf_likely(self.stand_in is None) or is_atom(value) or (
            pf_load8(&numpy_loaded) and np_is_plain_array(value) and np_has_dense_dtype(value)
        ):
            return key_add_argument(key, value, label)
        key_own(key)
        return key_push_digest(key, self.stand_in(value, label, name))

    cdef int add_any_call(self, Key* key, PyObject** args, Py_ssize_t count,
                          PyObject* keywords) except -1:
        cdef Key named
        cdef Py_ssize_t filled = min(count, self.positional), i, position
        cdef Py_ssize_t by_keyword = 0 if keywords == NULL else size_of(keywords), matched = 0
        key_init(&named)
        try:
            for i in range(len(self.names)):
                key_append(
                    &named, args[i] if i < filled else py_tuple_items(<PyObject*>self.defaults)[i]
                )
            for i in range(by_keyword):
                position = self.positions.get(<object>py_tuple_items(keywords)[i], -1)
                if position >= filled:
                    replace_part(&named, position, args[count + i])
                    matched += 1
            for i in range(named.size):
                self.add_named(key, i, named.parts[i])
        finally:
            key_free(&named)
        for i in range(filled, count):
            if not self.ignores_position(i):
                self.add_left_over(key, <object>args[i], i + 1)
        for i in range(by_keyword if matched < by_keyword else 0):
            name = <object>py_tuple_items(keywords)[i]
            position = self.positions.get(name, -1)
            # An argument that is given twice has to miss, even if it is ignored.
            if position < filled and (position >= 0 or not self.ignores_keyword(name)):
                key_push_identity(key, KEYWORDS)
                key_push_text(key, name)
                self.add_left_over(key, <object>args[count + i], name)
        return 0

    cdef inline int add_left_over(self, Key* key, object value, object place) except -1:
        return self.add_value(key, value, "" if is_atom(value) else f"argument {place!r}")

    cdef bint ignores_position(self, Py_ssize_t i) except -1:
        return self.ignored is not None and (
            (self.names[i] if i < self.positional else "*") in self.ignored
        )

    cdef bint ignores_keyword(self, object name) except -1:
        if self.ignored is None:
            return False
        if name in self.positions or name not in self.names:
            if name in self.ignored:
                return True
        return name not in self.positions and "**" in self.ignored

    cdef list arguments(self, PyObject** args, Py_ssize_t count, PyObject* keywords):
        # Those that a result may depend on, but for atoms.
        cdef list kept = []
        cdef Py_ssize_t i
        for i in range(count + (0 if keywords == NULL else size_of(keywords))):
            if not is_atom(<object>args[i]) and not (
                self.ignores_position(i) if i < count
                else self.ignores_keyword(<object>py_tuple_items(keywords)[i - count])
            ):
                kept.append(<object>args[i])
        return kept


cpdef dict ends_of_paths(object value, object paths):
    """The last name of each path of attributes, in sets by the id of the object that has it."""
    cdef dict names = {}
    for path in paths:
        owner = value
        for name in path[:-1]:
            owner = getattr(owner, name, None)
        names.setdefault(id(owner), set()).add(path[-1])
    return names


cdef inline void replace_part(Key* key, Py_ssize_t i, PyObject* part) noexcept:
    if key.owns:
        incref(part)
        decref(key.parts[i])
    key.parts[i] = part


cdef inline Py_ssize_t key_push_atoms(Key* key, PyObject** values, Py_ssize_t count) except -1:
    # key_push for as many as are atoms, which it returns. The hash stays in a register meanwhile.
    cdef uint64_t state = key.hash, hash_
    cdef PyObject* value
    cdef Py_ssize_t done = 0
    if not pf_likely(count <= key.room - key.size):
        return 0
    while done < count:
        value = values[done]  # Cython would count a reference to an array's item.
        if not pf_likely(atom_hash(<object>value, &hash_)):
            break
        state = hash_step(state, hash_)
        done += 1
    key.hash = state
    key_extend(key, values, done)
    return done
