# Stages that pass on some of their input, or all of it again. None of them counts an error.

cdef object logger = logging.getLogger("cachecore")


@cython.final
cdef class TakeStage(Stage):
    cdef int64_t remaining

    cdef int start(self, Recipe recipe) except -1:
        (self.remaining,) = recipe._options
        self.input = self.open(recipe._inputs[0])
        return 0

    cdef object pull(self):
        if self.remaining == 0:
            return self.finish()
        element = self.input.pull()
        self.remaining -= 1
        return element


@cython.final
cdef class StrideStage(Stage):
    """`skip` and `shard`: leaves out some elements at the start, and a gap after each one kept."""

    cdef int64_t to_skip, gap

    cdef int start(self, Recipe recipe) except -1:
        self.to_skip, self.gap = recipe._options
        self.input = self.open(recipe._inputs[0])
        return 0

    cdef object pull(self):
        while self.to_skip > 0:
            self.keep_going()
            if self.input.pull() is END:
                return self.finish()
            self.to_skip -= 1
        element = self.input.pull()
        self.to_skip = self.gap
        return element


@cython.final
cdef class IgnoreErrorsStage(Stage):
    cdef bint log_warning

    cdef int start(self, Recipe recipe) except -1:
        (self.log_warning,) = recipe._options
        self.input = self.open(recipe._inputs[0])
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
            self.keep_going()


@cython.final
cdef class RepeatStage(Stage):
    cdef Recipe source
    cdef int64_t remaining  # passes yet to begin; negative for no limit
    cdef bint fruitless

    cdef int start(self, Recipe recipe) except -1:
        (self.remaining,) = recipe._options
        self.source = recipe._inputs[0]
        return 0

    cdef object pull(self):
        while True:
            element = self.input.pull()
            if element is not END:
                self.fruitless = False
                return element
            self.finish()
            if self.remaining == 0 or (self.remaining < 0 and self.fruitless):
                return END
            self.keep_going()
            self.remaining -= self.remaining > 0
            self.fruitless = True
            self.input = self.open(self.source)


@cython.final
cdef class Recording:
    """Where the iterators of one `cache` leave its elements. A pickle of it is empty."""

    cdef list passes  # holds the first complete pass, once there is one

    def __cinit__(self):
        self.passes = []


@cython.final
cdef class CacheStage(Stage):
    cdef Recording recording
    cdef list elements  # None unless this pass may still be kept
    cdef object expected

    cdef int start(self, Recipe recipe) except -1:
        (self.recording,) = recipe._options
        passes = self.recording.passes.copy()
        if passes:
            self.input = self.open(Recipe._make(ListStage, (), (passes[0], True), None))
        else:
            self.input = self.open(recipe._inputs[0])
            self.elements = []
            self.expected = recipe.count
        return 0

    cdef object pull(self):
        if self.elements is None:
            return self.input.pull()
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
            self.recording.passes[:] = self.recording.passes[:1] or [self.elements]
            self.elements = None
        elif len(self.elements) == self.expected:
            # A `take` of just this many would never read on to the end.
            self.recording.passes[:] = self.recording.passes[:1] or [self.elements.copy()]
        elif len(self.elements) == self.expected + 1:
            # The source has grown since its length was asked.
            self.recording.passes.clear()
        return element
