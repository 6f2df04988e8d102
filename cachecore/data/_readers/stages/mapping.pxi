# Readers that call a function on each element, in the thread that pulls them.


cdef class MapReader(Reader):
    cdef Call call

    cdef int start(self, StageBase stage) except -1:
        self.call = new_map_call(stage, self.scope)
        self.input = self.open(stage.inputs[0])
        return 0

    cdef object pull(self):
        element = self.input.next()
        if element is END:
            return self.finish()
        cdef PyObject* result = (<UncheckedCall><void*>call_of_map)(self, element)
        if result == NULL:
            return self.raise_with_in_hand(element)
        element = result_of(result)
        return self.finish() if element is END else element

    cdef Saved save(self, bint brief):
        return new_saved(self.stage, self.position, [self.save_arguments(brief)], None, brief)


ctypedef PyObject* (*UncheckedCall)(MapReader reader, element) noexcept  # as UncheckedPull


cdef inline object call_of_map(MapReader reader, element):
    return reader.call.transform(element)


@cython.final
cdef class FilterReader(StatelessReader):
    cdef Call call

    cdef int start(self, StageBase stage) except -1:
        self.call = Call(stage.keyword("function"), self.scope)
        self.input = self.open(stage.inputs[0])
        return 0

    cdef object pull(self):
        cdef bint failed
        while True:
            element = self.input.next()
            if element is END:
                return self.finish()
            failed = True
            try:
                verdict = self.call.on_element(element)
                if verdict is not False and verdict is not NUMPY_FALSE:
                    verdict = verdict is True or verdict is NUMPY_TRUE or one_bool(verdict)
                failed = False
            finally:
                if failed:
                    self.put_back_if_interrupted(element)
            if verdict is True:
                return element
            self.ledger.ask_for_mark()  # It may decide at random.
            self.check_interrupts()

    cdef uint64_t culprit(self) noexcept:
        return last_of(self.input)


cdef object NUMPY_TRUE = np.True_
cdef object NUMPY_FALSE = np.False_


cdef class StatefulReader(Reader):
    cdef Call call
    cdef object state

    cdef int start(self, StageBase stage) except -1:
        self.call = Call(stage.keyword("function"), self.scope)
        self.state = snapshot(stage.keyword("initial_state"))
        self.input = self.open(stage.inputs[0])
        return 0

    cdef uint64_t culprit(self) noexcept:
        return last_of(self.input)


@cython.final
cdef class ScanReader(StatefulReader):
    cdef list in_hand  # None, or the output that Ctrl-C kept from being copied

    cdef object pull(self):
        if self.in_hand is not None:
            (output,), self.in_hand = self.in_hand, None
            return self.copy(output)
        element = self.input.next()
        if element is END:
            return self.finish()
        cdef bint failed = True
        try:
            result = self.call.on_pair(self.state, element, True)
            failed = False
        finally:
            if failed:
                self.put_back_if_interrupted(element)
        if result is END:
            return self.finish()
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise InvalidArgumentError(
                f"scan_func must return (new state, output), not {describe_node(result)}"
            )
        self.state, output = result
        result = None
        # The output is often the state or a part of it, which the next call may write to.
        return output if is_unshared(<PyObject*>output, 0) else self.copy(output)

    cdef object copy(self, output):
        try:
            return snapshot(output)
        except BaseException:
            if is_interrupted():
                self.in_hand = [output]
            raise

    cdef Saved save(self, bint brief):
        if brief and (self.in_hand or not is_scalar(self.state)):
            raise _HoldsValues
        fields = {"state": self.state, "in_hand": self.in_hand}
        return new_saved(self.stage, self.position, [self.save_arguments(brief)], fields, brief)

    cdef int restore(self, Saved saved, list later) except -1:
        self.state, self.in_hand = saved.fields["state"], saved.fields["in_hand"]
        return Reader.restore(self, saved, later)


@cython.final
cdef class ReduceReader(StatefulReader):
    """Its one element is the final state."""

    cdef object pull(self):
        while True:
            self.check_interrupts()
            element = self.input.next()
            if element is END:
                state, self.state = self.state, self.finish()
                return state
            self.state = self.call.on_pair(self.state, element)


@cython.final
cdef class SeedingReader(Reader):
    """The first half of `random_map`: pairs each element with the seeds of its generator."""

    cdef tuple seeds

    cdef int start(self, StageBase stage) except -1:
        self.seeds = self.ledger.next_seeds(stage.keyword("seeds"))
        self.input = self.open(stage.inputs[0])
        self.is_timed = False
        return 0

    cdef object pull(self):
        element = self.input.next()
        return END if element is END else [element, (*self.seeds, self.position)]

    cdef Saved save(self, bint brief):
        return self.saved(brief, {"seeds": self.seeds})

    cdef int restore(self, Saved saved, list later) except -1:
        self.seeds = saved.fields["seeds"]
        return Reader.restore(self, saved, later)
