# Readers of the user's iterables and generators.


cdef class IterableReader(Reader):
    """Reads what `function(*args)` returns. Each read is a step, so `close` can cancel it.

    It resumes by skipping, unless that iterable or its iterator has `state_dict` and
    `load_state_dict`. Either is put off until the first read, and so runs on the source's thread.
    """

    cdef Call function  # None once it has been called
    cdef tuple args
    cdef object iterator, advance
    cdef list keepers  # the iterable and the iterator; None for one without a state of its own
    cdef list states  # to load into those
    cdef uint64_t to_skip
    cdef object in_hand  # in a tuple: what was read when Ctrl-C came

    cdef int start(self, StageBase stage) except -1:
        return self.prepare(ITER, (stage.keyword("iterable"),))

    @cython.final
    cdef int prepare(self, function, tuple args) except -1:
        self.function = Call(function, self.scope)
        self.args = args
        self.advance = ADVANCE._bind(DEFAULT_CONTEXT, self.scope.cancellation)
        return 0

    cdef object pull(self):
        if self.scope.stopped:
            raise Stopped
        if self.iterator is None:
            if self.function is None:
                return END
            self.begin()
        if self.to_skip:
            self.skip()
        element = self.advance(self.iterator, END)
        if element is END:
            self.release()
        return element

    @cython.final
    cdef int begin(self) except -1:
        cdef Call function = self.function
        self.function = None
        is_iterable = self.stage.reader_class is IterableReader
        states, self.states = self.states or [None, None], None
        try:
            iterable = self.args[0] if is_iterable else function.on_element(self.args)
            load_own_state(iterable, states[0], self.stage)
            iterator = function.on_element(self.args) if is_iterable else iter(iterable)
            load_own_state(iterator, states[1], self.stage)
        except Exception as error:
            if self.position:  # Resuming has failed, and all the rest is missing.
                as_spoiling_all(error)
            raise
        self.iterator = iterator
        keepers = [iterable, None if iterator is iterable else iterator]
        keepers = [each if has_own_state(each) else None for each in keepers]
        if keepers[0] is not None or keepers[1] is not None:
            self.keepers = keepers
            self.ledger.forbid_replay()
        return 0

    @cython.final
    cdef int skip(self) except -1:
        while self.to_skip:
            self.check_interrupts()
            try:
                ended = self.advance(self.iterator, END) is END
            except Exception:  # It was delivered in an element's place.
                ended = False
            if ended:
                self.release()
                raise ended_early(self.stage)
            self.to_skip -= 1
        return 0

    cdef int release(self) except -1:
        self.function = self.iterator = self.keepers = None
        return 0

    cdef Saved save(self, bint brief):
        if self.function is None and self.iterator is None:
            return None
        if self.keepers is None and self.states is None:
            return self.saved(brief)
        if brief:
            raise _HoldsValues
        states = self.states or [
            None if keeper is None else [keeper.state_dict()] for keeper in self.keepers
        ]
        return self.saved(brief, {"states": states, "in_hand": self.in_hand})

    cdef int restore(self, Saved saved, list later) except -1:
        self.states, self.in_hand = saved.fields.get("states"), saved.fields.get("in_hand")
        if self.states is None:
            self.to_skip = saved.position
        else:
            self.ledger.forbid_replay()
        return 0


cdef bint has_own_state(source) except -1:
    return hasattr(source, "state_dict") and hasattr(source, "load_state_dict")


cdef int load_own_state(source, list state, StageBase stage) except -1:
    if state is not None:
        if not has_own_state(source):
            raise InvalidArgumentError(
                f"the state of {stage.label} is of a source that has load_state_dict, "
                f"which a {type(source).__name__} lacks"
            )
        source.load_state_dict(state[0])
    return 0


cdef object DEFAULT_CONTEXT = IteratorContext()
cdef object ITER = iter
cdef object ADVANCE = CapturedFunction(next)


@cython.final
cdef class GeneratorReader(IterableReader):
    """Copies what is yielded, since generators often fill one buffer again and again."""

    cdef object conform

    cdef int start(self, StageBase stage) except -1:
        self.conform = stage.keyword("declared")
        args = [argument_for_pass(argument) for argument in stage.keyword("args")]
        return self.prepare(stage.keyword("function"), tuple(args))

    cdef object pull(self):
        cdef bint failed = True
        if self.in_hand is None:
            element = IterableReader.pull(self)
        else:
            (element,), self.in_hand = self.in_hand, None
        if element is END:
            return END
        try:
            result = snapshot(element) if self.conform is None else self.conform(element)
            failed = False
        finally:
            if failed and is_interrupted():
                self.in_hand = (element,)
        return result


cdef object argument_for_pass(argument):
    # A deque or a namespace may be how the program talks to its generator. What can't be written
    # to needs no copy, and may be a table that is larger than memory.
    if is_scalar(argument):
        return argument
    rules = rules_of(argument)
    if rules.copy is None and (rules.is_wrapper or rules.unshare or isinstance(argument, deque)):
        return argument
    return snapshot(argument)
