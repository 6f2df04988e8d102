# Readers whose function returns a Dataset.

MAX_CYCLE_LENGTH = 1 << 20


@cython.internal
cdef class Inner:
    """An inner dataset, and the argument from which a state has its function make it again."""

    cdef object argument
    cdef StageBase stage
    cdef Reader reader
    cdef SeedLedger ledger
    cdef uint64_t number
    cdef bint is_reread  # whether a state finds the argument by reading the input up to `number`

    @cython.final
    cdef int take_result(self, result, str function_name) except -1:
        if not isinstance(result, DatasetBase):
            raise InvalidArgumentError(
                f"{function_name} must return a Dataset, not {type(result).__name__}"
            )
        self.stage = stage_of(result)
        return 0

    @cython.final
    cdef int make(self, Call call, element) except -1:
        self.argument = element if is_scalar(element) else kept_copy(element)
        return self.take_result(call.on_element(element), "map_func")

    @cython.final
    cdef int make_again(self, Call call, element, StageBase owner, uint64_t number) except -1:
        try:
            return self.make(call, element)
        except Exception as error:
            add_note(error, owner, number)
            raise

    @cython.final
    cdef int open(self, Reader parent, tuple seeds, uint64_t number) except -1:
        if self.stage.has_variables or parent.record is not None:
            parent = parent.helper(Reader)
            if self.stage.has_variables:
                parent.ledger = parent.ledger.enter(self.stage, seeds, number)
            if parent.record is not None:
                parent.record = record_in(parent.record.inner, self.stage, parent.record)
        self.ledger, self.number = parent.ledger, number
        self.reader = parent.open_or_undo(self.stage)
        return 0

    @cython.final
    cdef Saved save(self, bint brief):
        return self.described(with_ledger(self.reader.save(brief), self.ledger, self.stage), brief)

    @cython.final
    cdef Saved described(self, Saved saved, bint brief):
        fields = None if self.is_reread else {"argument": self.argument}
        saved = new_saved(self.stage, self.number, [saved], fields, brief)
        saved.pipeline = self.stage
        return saved

    @cython.final
    cdef int restore(self, Saved saved, list later) except -1:
        check_pipeline(saved, self.stage)
        self.reader = resume(self.reader, saved.inputs[0], later)
        return 0


cdef list fixed_since(StageBase stage, uint64_t began):
    # The Seeds that a function has made during the pass, and put before a `shard`.
    return [
        each for each in stage.variables()
        if type(each) is Seeds and (<Seeds>each).is_settled and (<Seeds>each).family > began
        and each.fixed is not None
    ]


cdef class InterleaveReader(Reader):
    """Reads a block from each slot in turn. With one slot it is `flat_map`.

    The threaded subclass shares `pull`, and with it the order of elements.
    """

    cdef Call call
    cdef list slots  # each an Inner, or None
    cdef tuple seeds
    cdef uint64_t pass_number
    # Inner datasets are numbered by their input's position, but those that an unordered stage
    # still owed when it was saved have only some numbers below this one.
    cdef uint64_t first_sure
    cdef Py_ssize_t cursor, block_length, taken
    cdef bint input_ended
    cdef dict sharded  # how many inner datasets there have been with each `shard`; never changed

    cdef int start(self, StageBase stage) except -1:
        self.configure(stage)
        self.call = Call(stage.keyword("function"), self.scope)
        self.input = self.open(stage.inputs[0])
        return 0

    @cython.final
    cdef int configure(self, StageBase stage) except -1:
        chosen = stage.keyword("default_cycle")
        cycle_length = stage.keyword("cycle_length") if chosen is None else self.ledger.get(chosen)
        self.slots = [None] * cycle_length
        self.block_length = stage.keyword("block_length")
        self.sharded, self.pass_number = NO_VALUES, self.ledger.get(stage.keyword("seeds"))[2]
        self.seeds = self.ledger.next_seeds(stage.keyword("seeds"))
        return 0

    @cython.final
    cdef dict vary_shards(self, StageBase inner):
        # A `shard` in the function fixes the same seeds in every call. This changes them alike in
        # every process, and returns the next `sharded`.
        cdef list fixed = fixed_since(inner, self.ledger.origins.began)
        if not fixed:
            return self.sharded
        name = self.stage.name_of_shards(inner)
        count = self.sharded.get(name, 0)
        for each in fixed:
            key, stream = derived_seeds(each.fixed, self.pass_number, count)
            (<Seeds>each).assign((key, stream, each.value[2]))
        return self.sharded if name is None else {**self.sharded, name: count + 1}

    cdef object fill(self):
        # What an empty slot is to hold, or END, or PENDING.
        element = self.input.next()
        if element is END:
            return self.finish()
        cdef Inner inner = Inner.__new__(Inner)
        cdef bint failed = True
        try:
            inner.make(self.call, element)
            sharded = self.vary_shards(inner.stage) if inner.stage.has_variables else self.sharded
            inner.open(self, self.seeds, last_of(self.input))
            self.sharded, failed = sharded, False
        finally:
            if failed:
                self.put_back_if_interrupted(element if inner.argument is None else inner.argument)
        return inner

    cdef object read(self, slot):
        return (<Inner>slot).reader.next()

    cdef int release(self) except -1:
        for slot in self.slots:
            if slot is not None:
                (<Inner>slot).reader.release()
        return Reader.release(self)

    cdef uint64_t culprit(self) noexcept:
        return last_of(self.input)

    cdef Saved save(self, bint brief):
        cdef Inner inner
        inputs = [self.save_input(brief)]
        filled = [place for place in range(len(self.slots)) if self.slots[place] is not None]
        if filled and self.can_reread():
            for place in filled:
                inner = self.slots[place]
                # An argument may be large, or be a Dataset.
                inner.is_reread = not is_scalar(inner.argument) and inner.number >= self.first_sure
        inputs += [self.save_slot(self.slots[place], brief) for place in filled]
        fields = {
            "slots": len(self.slots),
            "filled": filled,
            "cursor": self.cursor,
            "taken": self.taken,
            "input_ended": self.input_ended,
            "seeds": self.seeds,
            "first_sure": self.first_sure,
            "sharded": (self.pass_number, self.sharded),
        }
        return new_saved(self.stage, self.position, inputs, fields, brief)

    @cython.final
    cdef bint can_reread(self) except -1:
        cdef StageBase source = self.stage.inputs[0]
        if source.indexing:
            return not (source.has_variables or source.indexing & FROM_SEQUENCE)
        return not source.inputs and source.is_rereadable()

    @cython.final
    cdef dict reread(self, set numbers):
        cdef Reader place = self.helper(Reader)
        place.record = None
        cdef Reader reader = place.open(self.stage.inputs[0])
        found = {}
        while len(found) < len(numbers):
            self.check_interrupts()
            if (element := reader.next()) is END:
                raise ended_early(reader.stage)
            if last_of(reader) in numbers:
                found[last_of(reader)] = element
        return found

    cdef Saved save_input(self, bint brief):
        return self.save_arguments(brief)

    cdef Saved save_slot(self, slot, bint brief):
        return (<Inner>slot).save(brief)

    cdef int restore(self, Saved saved, list later) except -1:
        fields = saved.fields
        if not 0 <= fields["cursor"] < (fields["slots"] or 1) <= MAX_CYCLE_LENGTH:
            raise damaged(self.stage.label)
        self.slots = [None] * fields["slots"]
        self.cursor, self.taken, self.seeds = fields["cursor"], fields["taken"], fields["seeds"]
        self.input_ended = fields["input_ended"]
        self.pass_number, self.sharded = fields.get("sharded", (0, NO_VALUES))
        self.restore_input(saved, later)
        self.first_sure = max(fields["first_sure"], end_of_owed(saved.inputs[0]))
        slots = saved.inputs[1:]
        numbers = {state.position for state in slots if "argument" not in state.fields}
        reread = self.reread(numbers) if numbers else {}
        for place, state in zip(fields["filled"], slots, strict=True):
            argument = state.fields.get("argument", reread.get(state.position))
            self.slots[place] = self.restore_slot(state, argument, later)
        return 0

    cdef int restore_input(self, Saved saved, list later) except -1:
        return Reader.restore(self, saved, later)

    cdef object restore_slot(self, Saved saved, argument, list later):
        cdef Inner inner = Inner()
        inner.make_again(self.call, argument, self.stage, saved.position)
        inner.open(self, self.seeds, saved.position)
        inner.restore(saved, later)
        return inner

    cdef int stall(self) except -1:
        # Follows each PENDING.
        return 0

    @cython.final
    cdef void move_on(self) noexcept:
        self.taken = 0
        self.cursor += 1
        if self.cursor >= len(self.slots):
            self.cursor = 0

    @cython.final
    cdef int drop_empty_slots(self) except -1:
        before = [slot for slot in self.slots[:self.cursor] if slot is not None]
        self.slots = [slot for slot in self.slots[self.cursor:] if slot is not None] + before
        self.cursor = 0
        return 0

    cdef object pull(self):
        while self.slots:
            self.check_interrupts()
            slot = self.slots[self.cursor]
            if slot is None:
                slot = END if self.input_ended else self.fill()
                if slot is END:
                    self.input_ended = True
                    self.drop_empty_slots()
                    continue
                if slot is PENDING:
                    self.stall()
                    continue
                self.slots[self.cursor] = slot
            element = self.read(slot)
            if element is PENDING:
                self.stall()
            elif element is END:
                self.slots[self.cursor] = None
                self.move_on()
            else:
                self.taken += 1
                if self.taken == self.block_length:
                    self.move_on()
                return element
        return END
