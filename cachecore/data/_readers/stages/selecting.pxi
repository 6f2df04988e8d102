# Readers that pass on some of their input, or all of it again. None of them counts an error.

cdef object logger = logging.getLogger("cachecore")

cdef enum:
    LONG_RUN_OF_ERRORS = 1000


@cython.final
cdef class PassThroughReader(StatelessReader):
    cdef int start(self, StageBase stage) except -1:
        self.input = self.open(stage.inputs[0])
        return 0

    cdef object pull(self):
        return self.input.next()


cdef class TakeReader(Reader):
    cdef int64_t remaining

    cdef int start(self, StageBase stage) except -1:
        self.remaining = stage.keyword("count")
        self.input = self.open(stage.inputs[0])
        return 0

    cdef object pull(self):
        if self.remaining == 0:
            return self.finish()
        element = self.input.next()
        self.remaining -= 1
        return element

    cdef Saved save(self, bint brief):
        return self.saved(brief, {"remaining": self.remaining})

    cdef int restore(self, Saved saved, list later) except -1:
        self.remaining = saved.fields["remaining"]
        return Reader.restore(self, saved, later)


@cython.final
cdef class WholeRoundsReader(TakeReader):
    """The `take` before an even shard. Another world may want what it leaves out."""

    cdef object pull(self):
        while self.remaining == 0 and type(self.input) is JournalReader:
            self.check_interrupts()
            if self.input.next() is END:
                break
        return TakeReader.pull(self)

    cdef Saved save(self, bint brief):
        fields = {"remaining": self.remaining}
        return new_saved(self.stage, self.position, [self.save_arguments(brief)], fields, brief)


cdef class StrideReader(Reader):
    """`skip` and `shard`: leaves out some elements at the start, and a gap after each one kept."""

    cdef int64_t to_skip, gap

    cdef int start(self, StageBase stage) except -1:
        self.to_skip = stage.keyword("first")
        self.gap = stage.keyword("gap")
        cdef Reader place = self.place_before_shard() if self.gap and not stage.indexing else self
        self.input = place.open(stage.inputs[0])
        if self.to_skip < 0:  # all of them, which takes no reading
            self.finish()
        return 0

    cdef object pull(self):
        while self.to_skip > 0:
            self.check_interrupts()
            if self.input.next() is END:
                return self.finish()
            self.to_skip -= 1
        element = self.input.next()
        self.to_skip = self.gap
        return element

    cdef Saved save(self, bint brief):
        return self.saved(brief, {"to_skip": self.to_skip})

    cdef int restore(self, Saved saved, list later) except -1:
        self.to_skip = saved.fields["to_skip"]
        return Reader.restore(self, saved, later)


@cython.final
cdef class EvenStrideReader(StrideReader):
    """An even shard on the index path. What threads read ahead is saved for all the ranks."""

    cdef Saved save(self, bint brief):
        fields = {"to_skip": self.to_skip}
        return new_saved(self.stage, self.position, [self.save_arguments(brief)], fields, brief)


@cython.final
cdef class ComparingShardReader(StrideReader):
    """A `shard` that gives the stage's `compare(key, digest)` a digest of each run of its input."""

    cdef uint64_t run_start, digest
    cdef bint has_begun  # A resumed pass may begin anywhere.

    cdef int note(self, element) except -1:
        cdef uint64_t position = last_of(self.input)
        if position % CHECK_STRIDE == 0 or not self.has_begun:
            self.run_start, self.digest, self.has_begun = position, 0, True
        compare = self.stage.keyword("compare")
        if element is END:
            compare((), position)
        else:
            self.digest = fold(self.digest, fingerprint(element))
        if element is END or is_checked(position + 1):
            compare((self.run_start, position), self.digest)
        return 0

    cdef object pull(self):
        while self.input is not ENDED:
            self.check_interrupts()
            element = self.input.next()
            self.note(element)
            if element is END:
                return self.finish()
            if self.to_skip <= 0:
                self.to_skip = self.gap
                return element
            self.to_skip -= 1
        return END


@cython.final
cdef class IgnoreErrorsReader(StatelessReader):
    cdef bint log_warning

    cdef int start(self, StageBase stage) except -1:
        self.log_warning = stage.keyword("log_warning")
        self.input = self.open(stage.inputs[0])
        return 0

    cdef object pull(self):
        cdef uint64_t in_a_row = 0, alarming = LONG_RUN_OF_ERRORS
        while True:
            try:
                return self.input.next()
            except Exception as error:
                if is_unignorable(error):
                    raise
                self.ledger.ask_for_mark()  # It might not fail again.
                in_a_row += 1
                if self.log_warning:
                    logger.warning("ignore_errors dropped an element: %s", describe_error(error))
                elif in_a_row == alarming:
                    alarming *= 10
                    logger.warning(
                        "ignore_errors has dropped %d elements in a row, the last for %s",
                        in_a_row,
                        describe_error(error),
                    )
            self.check_interrupts()


cdef str describe_error(error):
    return " ".join([repr(error), *notes_of(error)])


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
            element = self.input.next()
            if element is not END:
                self.pass_is_empty = False
                return element
            self.finish()
            if self.remaining < 0 and self.pass_is_empty:
                self.stage.check_may_end()
                return END
            if self.remaining == 0:
                return END
            self.check_interrupts()
            self.remaining -= self.remaining > 0
            self.pass_is_empty = True
            try:
                self.input = self.open_or_undo(self.source)
            except BaseException:
                if is_interrupted():
                    self.remaining += self.remaining >= 0
                    self.pass_is_empty = False
                raise

    cdef Saved save(self, bint brief):
        return self.saved(brief, {"remaining": self.remaining, "is_empty": self.pass_is_empty})

    cdef int restore(self, Saved saved, list later) except -1:
        self.remaining, self.pass_is_empty = saved.fields["remaining"], saved.fields["is_empty"]
        if saved.inputs[0] is not None:
            self.input = self.open(self.source)
        return Reader.restore(self, saved, later)


@cython.final
cdef class DatasetReader(RepeatReader):
    """`from_iterable` of a Dataset: one pass in a context of its own, as `iter` would give it."""

    def __del__(self):
        self.release()

    cdef int start(self, StageBase stage) except -1:
        self.scope = self.scope.child(IteratorContext(), ())
        self.remaining, self.source = 1, stage.inputs[0]
        return 0

    cdef int release(self) except -1:
        if self.source is not None:
            self.finish()
            self.scope.parent.children.discard(self.scope)
        return 0
