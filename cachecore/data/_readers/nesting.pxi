# Readers whose function returns a Dataset.


cdef Reader open_result(result, str function_name, Scope scope, int depth):
    if not isinstance(result, DatasetBase):
        raise InvalidArgumentError(
            f"{function_name} must return a Dataset, not {type(result).__name__}"
        )
    return open_reader(stage_of(result), scope, depth)


cdef class InterleaveReader(Reader):
    """Reads a block from each slot in turn. With one slot it is `flat_map`.

    The threaded subclass shares `pull`, and with it the order of elements.
    """

    cdef Call call
    cdef list slots
    cdef Py_ssize_t cursor, block_length, taken
    cdef bint input_ended

    cdef int start(self, StageBase stage) except -1:
        self.block_length = stage.keyword("block_length")
        self.slots = [None] * stage.keyword("cycle_length")
        self.call = Call(stage.keyword("function"), self.scope)
        self.input = self.open(stage.inputs[0])
        return 0

    cdef object fill(self):
        # What an empty slot is to hold, or END, or PENDING.
        element = self.input.pull()
        if element is END:
            return self.finish()
        return open_result(self.call.on_element(element), "map_func", self.scope, self.depth + 1)

    cdef object read(self, slot):
        return (<Reader>slot).pull()

    cdef int release(self) except -1:
        for slot in self.slots:
            if slot is not None:
                (<Reader>slot).release()
        return Reader.release(self)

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


@cython.final
cdef class GroupReader(Reader):
    cdef Call key_call, reduce_call, size_call
    cdef object window_size
    cdef type window_stage
    cdef dict windows, sizes
    cdef list last_keys  # None until the input has ended; then the keys to flush, largest first
    cdef Reader output

    cdef int start(self, StageBase stage) except -1:
        self.key_call = Call(stage.keyword("key_func"), self.scope)
        self.reduce_call = Call(stage.keyword("reduce_func"), self.scope)
        self.window_size = stage.keyword("window_size")
        size_func = stage.keyword("window_size_func")
        if size_func is not None:
            self.size_call = Call(size_func, self.scope)
        self.window_stage = stage.window_stage
        self.windows = {}
        self.sizes = {}
        self.output = ENDED
        self.input = self.open(stage.inputs[0])
        return 0

    cdef int release(self) except -1:
        self.output.release()
        return Reader.release(self)

    cdef object size_of(self, key):
        if self.size_call is None:
            return self.window_size
        size = self.sizes.get(key)
        if size is None:
            size = one_integer(self.size_call.on_element(key), "window_size_func")
            if size <= 0:
                raise InvalidArgumentError(
                    f"window_size_func must return a positive size, not {size} for key {key}"
                )
            self.sizes[key] = size
        return size

    cdef int add(self, element) except -1:
        key = self.key_call.on_element(element)
        if type(key) is not int:
            key = one_integer(key, "key_func")
        size = self.size_of(key)
        cdef list window = self.windows.get(key)
        if window is None:
            window = self.windows[key] = []
        window.append(element)
        if len(window) >= size:
            self.flush(key)
        return 0

    cdef int flush(self, key) except -1:
        elements = self.windows.pop(key)
        keywords = {"elements": elements, "copies": False}
        stage = new_stage(self.window_stage, (), None, keywords, len(elements))
        result = self.reduce_call.on_pair(key, new_dataset(self.scope.dataset_class, stage))
        self.output = open_result(result, "reduce_func", self.scope, self.depth + 1)
        return 0

    cdef object pull(self):
        while True:
            element = self.output.pull()
            if element is not END:
                return element
            self.output = ENDED
            self.check_interrupts()
            if self.last_keys is None:
                element = self.input.pull()
                if element is END:
                    self.finish()
                    self.last_keys = sorted(self.windows, reverse=True)
                else:
                    self.add(element)
            elif self.last_keys:
                self.flush(self.last_keys.pop())
            else:
                return END
