# Readers that call a function on each element, in the thread that pulls them.


@cython.final
cdef class MapReader(Reader):
    cdef Call call

    cdef int start(self, StageBase stage) except -1:
        self.call = Call(stage.keyword("function"), self.scope)
        self.input = self.open(stage.inputs[0])
        return 0

    cdef object pull(self):
        element = self.input.pull()
        if element is not END:
            element = self.call.transform(element)
            if element is not END:
                return element
        return self.finish()


@cython.final
cdef class FilterReader(Reader):
    cdef Call call

    cdef int start(self, StageBase stage) except -1:
        self.call = Call(stage.keyword("function"), self.scope)
        self.input = self.open(stage.inputs[0])
        return 0

    cdef object pull(self):
        while True:
            element = self.input.pull()
            if element is END:
                return self.finish()
            verdict = self.call.on_element(element)
            if verdict is True or verdict is NUMPY_TRUE:
                return element
            if verdict is not False and verdict is not NUMPY_FALSE and one_bool(verdict):
                return element
            self.check_interrupts()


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


@cython.final
cdef class ScanReader(StatefulReader):
    cdef object pull(self):
        element = self.input.pull()
        if element is END:
            return self.finish()
        result = self.call.on_pair(self.state, element, True)
        if result is END:
            return self.finish()
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise InvalidArgumentError(
                f"scan_func must return (new state, output), not {describe_node(result)}"
            )
        self.state, output = result
        result = None
        # The output is often the state or a part of it, which the next call may write to.
        return output if is_unshared(<PyObject*>output, 0) else snapshot(output)


@cython.final
cdef class ReduceReader(StatefulReader):
    """Its one element is the final state."""

    cdef object pull(self):
        while True:
            self.check_interrupts()
            element = self.input.pull()
            if element is END:
                state, self.state = self.state, self.finish()
                return state
            self.state = self.call.on_pair(self.state, element)
