# Readers of the user's iterables and generators.


cdef class IterableReader(Reader):
    """Reads what `function(*args)` returns. Each read is a step, so `close` can cancel it.

    It resumes by skipping, unless that iterable or its iterator has `state_dict` and
    `load_state_dict`. Either is put off until the first read, and so runs on the source's thread.
    """

    cdef Call function  # None once the pass has ended
    cdef tuple args
    cdef object iterator, advance
    cdef object own  # an OwnState, for a source that has one or `set_epoch`
    cdef dict own_fields  # for the next of those to load
    cdef object in_hand  # in a tuple: what was read when Ctrl-C came
    cdef bint is_borrowed  # from a peek on another thread
    cdef bint may_be_cut_short  # by an interrupt, which ends a generator
    # To see that skipping passes over the elements that were delivered:
    cdef uint64_t to_skip, first, digest
    cdef object last  # the last element if nothing can change it, or else None
    cdef list expected  # `seen()` as of `position`; None if nothing is to be checked

    cdef int start(self, StageBase stage) except -1:
        return self.prepare(ITER, (stage.keyword("iterable"),))

    @cython.final
    cdef int prepare(self, function, tuple args) except -1:
        self.function = Call(function, self.scope)
        self.args = args
        self.advance = ADVANCE._bind(DEFAULT_CONTEXT, self.scope.cancellation)
        return 0

    cdef object pull(self):
        element = self.read()
        if element is not END and is_checked(self.position):
            try:
                self.note(element, self.position)
            except BaseException:
                if is_interrupted():
                    self.in_hand = (element,)
                raise
        self.last = element if is_scalar(element) else None
        return element

    @cython.final
    cdef inline object read(self):
        if self.scope.stopped:
            raise Stopped
        if self.iterator is None or self.to_skip or self.in_hand is not None:
            return self.get_ready()
        if is_plain_iterator(self.iterator):  # It runs nothing that a step would have to cancel.
            element = next(self.iterator, END)
            return self.end() if element is END else element
        cdef PyObject* args[3]
        args[1], args[2] = <PyObject*>self.iterator, <PyObject*>END
        cdef PyObject* result = PyObject_Vectorcall(
            self.advance, &args[1], 2 | PY_VECTORCALL_ARGUMENTS_OFFSET, NULL
        )
        if result == NULL:
            return self.recover()
        element = result_of(result)
        if element is END:
            return self.end()
        self.may_be_cut_short = False
        return element

    @cython.final
    cdef object get_ready(self):
        if self.in_hand is not None:
            (element,), self.in_hand = self.in_hand, None
            return element
        if self.function is None:
            return END
        if self.iterator is not None:
            self.skip()
        elif self.begin():
            return self.read_first()
        return self.read()

    @cython.final
    cdef object read_first(self):
        # Of a source with a state of its own.
        own, element = self.own, self.read()
        try:
            own.check_start(None if element is END else [element])
        except BaseException:
            if is_interrupted():
                self.in_hand = None if element is END else (element,)
            raise
        return element

    @cython.final
    cdef object end(self):
        if self.may_be_cut_short:
            self.start_over()
            return self.read()
        self.release()
        return END

    @cython.final
    cdef object recover(self):
        # From the pending exception, which the source has raised.
        try:
            result_of(NULL)
        except BaseException as error:
            if not self.is_borrowed:
                self.halt_if_ended_by(error)
            is_unharmed = type(self.iterator) is CALLABLE_ITERATOR
            self.may_be_cut_short = is_interrupted() and not is_unharmed
            if self.may_be_cut_short and self.can_start_over():
                self.start_over()  # It may have taken an element that it will now never give.
            if not (self.is_borrowed and isinstance(error, Exception)):
                self.last = self.last if is_interrupted() else None
                raise
        self.start_over()  # Some things, such as SQLite's connections, serve one thread only.
        return self.read()

    @cython.final
    cdef int halt_if_ended_by(self, error) except -1:
        # The END that would follow is not the true one. But an inner dataset is mostly one file,
        # which is given up if it is damaged, as in the sources that read files.
        if isinstance(error, Exception) and not halts(error) and has_ended_generator(error):
            if is_outage(error, True) or self.stage in in_order(self.ledger.origins.root):
                as_ending_pass(error)
        return 0

    @cython.final
    cdef bint can_start_over(self) except -1:
        return not (self.keeps_state() or getattr(self.stage, "is_single_pass", False))

    @cython.final
    cdef int start_over(self) except -1:
        if self.keeps_state():
            self.own_fields = self.own.save()
        else:
            self.expected, self.to_skip = self.seen(), self.position
            self.own_fields = None if self.own is None else self.own.save()
        self.iterator, self.is_borrowed, self.may_be_cut_short = None, False, False
        return 0

    @cython.final
    cdef bint begin(self) except -1:
        # Returns whether the source has a state of its own.
        history = self.stage.keyword("history")
        try:
            if history.peeked is None or not self.take_peeked(history):
                self.open_source(history)
        except Exception as error:
            if self.position:  # Resuming has failed, and all the rest is missing.
                as_ending_pass(error)
            if not halts(error):
                self.release()
            raise
        self.digest = self.digest if self.keeps_state() else 0
        if self.to_skip:
            self.to_skip = self.position
        return self.keeps_state()

    @cython.final
    cdef bint take_peeked(self, history) except -1:
        self.iterator = history.continued(self.ledger.peeks)
        self.is_borrowed = self.iterator is not None and history.is_of_another_thread()
        return self.iterator is not None

    @cython.final
    cdef int open_source(self, history) except -1:
        is_iterable = self.stage.reader_class is IterableReader
        iterable = self.args[0] if is_iterable else self.function.on_element(self.args)
        if self.ledger.peeks:
            self.iterator = history.peek(iterable)
            return 0
        own, fields = None, self.own_fields
        if fields or hasattr(iterable, "state_dict") or hasattr(iterable, "set_epoch"):
            own = OwnState(self.stage.label, history, fields, self.position)
            iterable = own.prepare(iterable, self.ledger.epoch_for_sources())
        iterator = self.function.on_element((iterable,)) if is_iterable else iter(iterable)
        if own is None and hasattr(iterator, "state_dict"):
            own = OwnState(self.stage.label, history, None, self.position)
        if own is not None:
            own.adopt(iterable, iterator)
        self.iterator, self.own, self.own_fields = iterator, own, None
        if self.keeps_state():
            self.ledger.forbid_replay()
        return 0

    @cython.final
    cdef inline bint keeps_state(self) except -1:
        return self.own is not None and self.own.is_kept

    @cython.final
    cdef int note(self, element, uint64_t position) except -1:
        if not self.keeps_state():
            self.digest = fold(self.digest, fingerprint(element))
            self.first = self.first if position else self.digest
        return 0

    @cython.final
    cdef list seen(self):
        return self.expected if self.to_skip else [self.first, self.digest, fingerprint(self.last)]

    @cython.final
    cdef int skip(self) except -1:
        cdef uint64_t position
        try:
            while self.to_skip:
                self.check_interrupts()
                position, self.last = self.position - self.to_skip, None
                try:
                    element = self.advance(self.iterator, END)
                except Exception as error:  # It was delivered in an element's place.
                    self.halt_if_ended_by(error)
                    if halts(error):
                        raise
                    self.to_skip -= 1
                    continue
                if element is END:
                    raise ended_early(self.stage)
                if is_checked(position):
                    self.note(element, position)
                self.last = element if is_scalar(element) else None
                self.check_skipped(position)
                self.to_skip -= 1
        finally:
            if self.to_skip:  # It was interrupted, and begins again.
                self.iterator = None
        return 0

    @cython.final
    cdef int check_skipped(self, uint64_t position) except -1:
        # The first comes early, since a source that takes from a queue loses what is skipped.
        if self.expected is None or not (position == 0 or self.to_skip == 1):
            return 0
        first, digest, last = self.expected
        is_same = self.digest == digest and last in (NOTHING, fingerprint(self.last))
        if self.first == first and (is_same or self.to_skip > 1):
            return 0
        if self.stage.reader_class is IterableReader:
            if self.stage.may_be_edited(lambda element: fold(0, fingerprint(element)) == first):
                self.expected = None
                return 0
        raise as_ending_pass(InvalidArgumentError(
            f"{self.stage.label} does not give the elements that it gave before, so its pass "
            "cannot go on where it was: seed the source, give it state_dict and load_state_dict, "
            "or start the epoch again"
        ))

    cdef int release(self) except -1:
        self.function = self.iterator = self.own = None
        return 0

    cdef Saved save(self, bint brief):
        if self.function is None:
            return None
        fields = self.own_fields or ({} if self.own is None else None)
        if brief and (self.keeps_state() or (fields and "states" in fields)):
            raise _HoldsValues
        fields = dict(self.own.save() if fields is None else fields)
        if "states" in fields:
            fields["in_hand"] = self.in_hand
        elif self.position:
            fields["seen"] = self.seen()
        return self.saved(brief, fields)

    cdef int restore(self, Saved saved, list later) except -1:
        fields = saved.fields
        self.own_fields = {name: fields[name] for name in ("states", "epoch") if name in fields}
        self.own_fields, self.in_hand = self.own_fields or None, fields.get("in_hand")
        if "states" in fields:
            self.ledger.forbid_replay()
        else:
            self.to_skip, self.expected = saved.position, fields.get("seen")
        return 0


cdef object DEFAULT_CONTEXT = IteratorContext()
cdef object ITER = iter
cdef object ADVANCE = CapturedFunction(next)
cdef object NOTHING = fingerprint(None)
cdef type CALLABLE_ITERATOR = type(iter(int, None))  # which keeps nothing between two calls
cdef type LIST_ITERATOR = type(iter([])), TUPLE_ITERATOR = type(iter(()))
cdef type RANGE_ITERATOR = type(iter(range(0)))


cdef inline bint is_plain_iterator(iterator) noexcept:
    cdef PyObject* kind = <PyObject*>Py_TYPE(iterator)
    return kind in (<PyObject*>LIST_ITERATOR, <PyObject*>TUPLE_ITERATOR, <PyObject*>RANGE_ITERATOR)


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
        cdef uint64_t digest
        element = self.read()
        if element is END:
            return END
        digest = self.digest
        try:
            if is_checked(self.position):
                self.note(element, self.position)
            result = snapshot(element) if self.conform is None else self.conform(element)
            failed = False
        finally:
            if failed and is_interrupted():
                self.in_hand, self.digest = (element,), digest
            else:
                self.last = element if is_scalar(element) else None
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
