# Readers that pass on some of their input, or all of it again. None of them counts an error.

cdef object logger = logging.getLogger("cachecore")


@cython.final
cdef class PassThroughReader(Reader):
    cdef int start(self, StageBase stage) except -1:
        self.input = self.open(stage.inputs[0])
        return 0

    cdef object pull(self):
        return self.input.pull()


@cython.final
cdef class TakeReader(Reader):
    cdef int64_t remaining

    cdef int start(self, StageBase stage) except -1:
        self.remaining = stage.keyword("count")
        self.input = self.open(stage.inputs[0])
        return 0

    cdef object pull(self):
        if self.remaining == 0:
            return self.finish()
        element = self.input.pull()
        self.remaining -= 1
        return element


@cython.final
cdef class StrideReader(Reader):
    """`skip` and `shard`: leaves out some elements at the start, and a gap after each one kept."""

    cdef int64_t to_skip, gap

    cdef int start(self, StageBase stage) except -1:
        self.to_skip = stage.keyword("first")
        self.gap = stage.keyword("gap")
        self.input = self.open(stage.inputs[0])
        if self.to_skip < 0:  # all of them, which takes no reading
            self.finish()
        return 0

    cdef object pull(self):
        while self.to_skip > 0:
            self.check_interrupts()
            if self.input.pull() is END:
                return self.finish()
            self.to_skip -= 1
        element = self.input.pull()
        self.to_skip = self.gap
        return element


@cython.final
cdef class IgnoreErrorsReader(Reader):
    cdef bint log_warning

    cdef int start(self, StageBase stage) except -1:
        self.log_warning = stage.keyword("log_warning")
        self.input = self.open(stage.inputs[0])
        return 0

    cdef object pull(self):
        while True:
            try:
                return self.input.pull()
            except BrokenExecutor:
                # No fault of one element: ignoring it would drop all the rest without a word.
                raise
            except Exception as error:
                if self.log_warning:
                    logger.warning("ignore_errors dropped an element: %s", repr(error))
            self.check_interrupts()


@cython.final
cdef class RepeatReader(Reader):
    cdef StageBase source
    cdef int64_t remaining  # passes yet to begin; negative for no limit
    cdef bint pass_is_empty

    cdef int start(self, StageBase stage) except -1:
        self.remaining = stage.keyword("count")
        self.source = stage.inputs[0]
        return 0

    cdef object pull(self):
        while True:
            element = self.input.pull()
            if element is not END:
                self.pass_is_empty = False
                return element
            self.finish()
            if self.remaining == 0 or (self.remaining < 0 and self.pass_is_empty):
                return END
            self.check_interrupts()
            self.remaining -= self.remaining > 0
            self.pass_is_empty = True
            self.input = self.open(self.source)


@cython.final
cdef class CacheStorage:
    """Where the iterators of one `cache` leave its elements."""

    cdef list passes  # holds the first complete pass, once there is one

    def __cinit__(self):
        self.passes = []


@cython.final
cdef class CacheReader(Reader):
    cdef CacheStorage storage
    cdef list elements  # None unless this pass may still be kept
    cdef object expected
    cdef bint replays

    cdef int start(self, StageBase stage) except -1:
        cdef ListReader replay
        self.storage = stage.keyword("storage")
        passes = self.storage.passes.copy()
        if passes:
            self.input = replay = new_reader(ListReader, self.scope, self.depth + 1)
            replay.elements, replay.copies = passes[0], True
            self.replays = True
        else:
            self.input = self.open(stage.inputs[0])
            self.elements = []
            self.expected = stage.cardinality
        return 0

    cdef object pull(self):
        if self.replays:
            return self.input.pull()
        element = self.input.pull() if self.elements is None else self.pull_and_keep()
        # Its maker may write to it again, or give it a second time.
        if element is END or is_unshared(<PyObject*>element, 0):
            return element
        return snapshot(element)

    cdef object pull_and_keep(self):
        try:
            element = self.input.pull()
            if element is not END:
                self.elements.append(snapshot(element))
        except BaseException:
            # Later passes would lack this element and show no error for it.
            self.elements = None
            raise
        # A cancelled function may have cut its work short.
        if self.scope.stopped:
            raise Stopped
        if element is END:
            self.storage.passes[:] = self.storage.passes[:1] or [self.elements]
            self.elements = None
        elif len(self.elements) == self.expected:
            # A `take` of just this many would never read on to the end.
            self.storage.passes[:] = self.storage.passes[:1] or [self.elements.copy()]
        elif len(self.elements) == self.expected + 1:
            # The source has grown since its length was asked.
            self.storage.passes.clear()
        return element
