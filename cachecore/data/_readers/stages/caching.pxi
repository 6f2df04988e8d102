# `cache`. It holds the first pass of its input, which depends on its origin: the values that the
# input's Variables have for that pass. A state keeps the origin, from which another process fills
# it again alike. Only where the input is unrepeatable does a state hold the elements.


@cython.final
cdef class CacheStorage(StageVariable):
    """Where the iterators of one `cache` leave its elements. The value is the origin in use."""

    cdef dict passes  # by origin, the first complete pass; three at most
    cdef dict fingerprints  # by id, each element that shares objects with its copies, and its own
    cdef bint is_unrepeatable

    def __cinit__(self):
        self.passes, self.fingerprints = {}, {}

    cpdef settle(self, uint64_t number):
        pass

    cdef object first(self):
        return None

    cdef bint accepts(self, value) except -1:
        return value is None or type(value) is tuple


@cython.final
cdef class CacheReader(Reader):
    cdef CacheStorage storage
    cdef tuple origin
    cdef FillingReader filler  # None while it replays
    cdef bint has_ended

    cdef int start(self, StageBase stage) except -1:
        self.storage = stage.keyword("storage")
        self.origin = self.ledger.get(self.storage) if stage.has_variables else ()
        if self.origin is None:
            self.origin = tuple(first_pass_values(self.ledger, stage.inputs[0]).values())
        for variable in stage.variables():
            if type(variable) is Seeds and not self.ledger.peeks:
                (<Seeds>variable).is_relied_on = True
        return 0 if self.replay() else self.fill()

    cdef bint replay(self) except -1:
        cdef ListReader reader
        elements = self.storage.passes.get(self.origin)
        if elements is None:
            return False
        self.input = reader = self.helper(ListReader)
        reader.elements, reader.copies, reader.position = elements, True, self.position
        adopt_origin(self.ledger, self.stage, self.origin)
        if self.storage.is_unrepeatable:
            self.ledger.forbid_replay()
        return True

    cdef int fill(self) except -1:
        cdef StageBase source = self.stage.inputs[0]
        cdef FillingReader filler = self.helper(FillingReader)
        filler.ledger = self.ledger.nested()
        filler.ledger.epoch = 0  # Every epoch shares the one pass.
        if source.has_variables:
            filler.ledger.values = dict(zip(source.variables(), self.origin, strict=True))
            filler.ledger.is_detached = True
        filler.storage, filler.origin = self.storage, self.origin
        filler.expected = self.stage.cardinality
        filler.others = self.ledger.origins.fills.setdefault(self.storage, {})
        filler.keep_in([])
        filler.input = filler.open(source)
        self.input = self.filler = filler
        return 0

    cdef int release(self) except -1:
        self.filler = None
        return Reader.release(self)

    cdef object pull(self):
        if self.storage.fingerprints and type(self.input) is ListReader:
            self.check_unchanged((<ListReader>self.input).elements, self.position)
        element = self.input.next()
        self.has_ended = element is END
        return element

    cdef int check_unchanged(self, list elements, uint64_t position) except -1:
        if position < <uint64_t>len(elements):
            element, was = self.storage.fingerprints.get(id(elements[position]), (None, NOTHING))
            if fingerprint(element) != was:
                raise as_ending_pass(FailedPreconditionError(
                    "an object in a cached element has been changed since it was cached, which "
                    "cannot be undone: change a copy, or give its class to register_type(copy=...)"
                ))
        return 0

    cdef Saved save(self, bint brief):
        cdef FillingReader filler = self.filler
        cdef Saved source = None
        if self.has_ended:
            return None
        fields = {"origin": self.origin}
        if filler is None and self.storage.is_unrepeatable:
            fields["complete"] = (<ListReader>self.input).elements
        elif filler is not None and filler.ledger.is_unrepeatable and not self.is_skipping():
            fields["so_far"] = filler.elements
        if brief and len(fields) > 1:
            raise _HoldsValues
        if "so_far" in fields:
            source = with_ledger(filler.input.save(brief), filler.ledger, self.stage.inputs[0])
        return new_saved(self.stage, self.position, [source], fields, brief)

    cdef bint is_skipping(self) noexcept:
        return type(self.input) is SkippingReader and (<SkippingReader>self.input).count > 0

    cdef int restore(self, Saved saved, list later) except -1:
        cdef SkippingReader skipper
        fields = saved.fields
        self.release()
        self.origin = fields["origin"]
        if "complete" in fields:
            self.storage.passes[self.origin] = <list?>fields["complete"]
            self.storage.is_unrepeatable = True
        if "so_far" in fields:
            self.fill()
            self.filler.ledger.forbid_replay()
            self.filler.keep_in(fields["so_far"])
            self.filler.restore(saved, later)
        elif not self.replay():
            self.fill()
            self.input = skipper = self.helper(SkippingReader)
            skipper.input, skipper.count, skipper.owed = self.filler, saved.position, []
        return 0


cdef dict first_pass_values(SeedLedger ledger, StageBase stage):
    cdef dict values = {}
    for variable in stage.variables():
        value = None if type(variable) is CacheStorage else ledger.get(variable)
        values[variable] = (*value[:2], 0) if type(variable) is Seeds else value
    return values


cdef int adopt_origin(SeedLedger ledger, StageBase stage, tuple origin) except -1:
    if stage.has_variables:
        ledger.catch_up({stage.keyword("storage"): origin})
    return 0


@cython.final
@cython.internal
cdef class FillingReader(Reader):
    cdef CacheStorage storage
    cdef tuple origin
    cdef list elements  # None unless this pass may still be kept
    cdef dict fingerprints  # of those, as the storage has them
    cdef dict others  # the lists of all the iterator's readers that are filling this cache
    cdef object expected

    cdef int keep_in(self, list elements) except -1:
        self.others.pop(id(self.elements), None)
        self.elements, self.fingerprints = elements, {}
        if elements is not None:
            self.others[id(elements)] = elements
        return 0

    cdef int release(self) except -1:
        self.keep_in(None)
        return Reader.release(self)

    cdef object pull(self):
        element = self.input.next() if self.elements is None else self.pull_and_keep()
        # Its maker may write to it again, or give it a second time.
        if element is END or is_unshared(<PyObject*>element, 0):
            return element
        try:
            return snapshot(element)
        except BaseException:
            if is_interrupted():
                self.input = put_back(self.input, element)
                self.keep_in(None)
            raise

    cdef object pull_and_keep(self):
        element = END
        try:
            element = self.input.next()
            if element is not END:
                self.add(element, snapshot(element))
        except BaseException:
            # Later passes would lack this element and show no error for it.
            self.keep_in(None)
            if element is not END:
                self.put_back_if_interrupted(element)
            raise
        # A cancelled function may have cut its work short.
        if self.scope.stopped:
            raise Stopped
        if element is END:
            self.keep(self.elements)
            self.keep_in(None)
        elif len(self.elements) == self.expected:
            # A `take` of just this many would never read on to the end.
            self.keep(self.elements.copy())
        elif len(self.elements) == self.expected + 1:
            # The source has grown since its length was asked.
            self.storage.passes.pop(self.origin, None)
        return element

    cdef int add(self, element, copy) except -1:
        cdef Py_ssize_t position = len(self.elements)
        if shares_objects(element, copy, 0):
            self.fingerprints.setdefault(id(copy), (copy, fingerprint(copy)))
        if len(self.others) > 1 and not self.ledger.origins.began_in_version_1:
            for other in self.others.copy().values():
                if len(other) > position and fingerprint(other[position]) != fingerprint(copy):
                    raise as_ending_pass(FailedPreconditionError(
                        "a cache that is not yet full is read twice at once, and its input gives "
                        "other elements each time: read it through once before"
                    ))
        self.elements.append(copy)
        return 0

    cdef int keep(self, list elements) except -1:
        self.storage.is_unrepeatable |= self.ledger.is_unrepeatable
        if self.storage.passes.setdefault(self.origin, elements) is elements:
            self.storage.fingerprints.update(self.fingerprints)
        # Threads may complete passes that no consumer gets to the end of, and so never adopts.
        spared = (self.origin, self.storage.value)
        for origin in [each for each in self.storage.passes.copy() if each not in spared][:-1]:
            self.storage.passes.pop(origin, None)
        return adopt_origin(self.ledger.outer, self.stage, self.origin)


@cython.final
cdef class FirstPassReader(Reader):
    """The input's first pass, in order, whatever the epoch. A state takes it back to its start."""

    cdef bint has_begun

    cdef object pull(self):
        # Not in `start`: a state brings its seeds only after all the readers are open.
        if not self.has_begun:
            self.begin()
        return self.input.next()

    cdef int begin(self) except -1:
        cdef StageBase source = self.stage.inputs[0]
        cdef Reader place = self.helper(Reader)
        cdef SeedLedger ledger = self.ledger.nested()
        ledger.values, ledger.epoch = first_pass_values(self.ledger, source), 0
        ledger.is_detached = ledger.keeps_order = True
        ledger.peeks |= self.stage.keyword("peeks")
        place.ledger = ledger
        self.input = place.open(source)
        self.has_begun = True
        return 0

    cdef Saved save(self, bint brief):
        return new_saved(self.stage, 0, [], None, brief)

    cdef int restore(self, Saved saved, list later) except -1:
        return 0
