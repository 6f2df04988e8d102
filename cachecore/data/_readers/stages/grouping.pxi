# `group_by_window`.


@cython.final
cdef class GroupReader(Reader):
    cdef Call key_call, reduce_call, size_call
    cdef object window_size, key_from
    cdef type window_stage
    cdef dict windows, sizes
    cdef list last_keys  # None until the input has ended; then the keys to flush, largest first
    cdef Inner output  # None between windows
    cdef tuple seeds
    cdef uint64_t flushed

    cdef int start(self, StageBase stage) except -1:
        self.key_call = Call(stage.keyword("key_func"), self.scope)
        self.reduce_call = Call(stage.keyword("reduce_func"), self.scope)
        self.window_size = stage.keyword("window_size")
        size_func = stage.keyword("window_size_func")
        if size_func is not None:
            self.size_call = Call(size_func, self.scope)
        self.window_stage, self.key_from = stage.window_stage, stage.key_from
        self.windows = {}
        self.sizes = {}
        self.seeds = self.ledger.next_seeds(stage.keyword("seeds"))
        self.input = securing(self.open(stage.inputs[0]))
        return 0

    cdef int release(self) except -1:
        if self.output is not None and self.output.reader is not None:
            self.output.reader.release()
        return Reader.release(self)

    cdef uint64_t culprit(self) noexcept:
        return self.position if self.input is ENDED else last_of(self.input)

    cdef Saved save(self, bint brief):
        if brief and (self.windows or self.output is not None):
            raise _HoldsValues
        if self.output is not None and self.output.reader is None:
            self.open_output()
        inputs = [self.input.save(brief), None if self.output is None else self.output.save(brief)]
        fields = {"windows": self.windows.copy(), "flushed": self.flushed, "seeds": self.seeds}
        return new_saved(self.stage, self.position, inputs, fields, brief)

    cdef int restore(self, Saved saved, list later) except -1:
        cdef Saved output = saved.inputs[1]
        self.windows, self.seeds = saved.fields["windows"], saved.fields["seeds"]
        if output is not None:
            key, elements = output.fields["argument"]
            if type(elements) is not list:
                raise damaged(self.stage.label)
            try:
                self.reduce(key, elements)
            except Exception as error:
                add_note(error, self.stage, saved.position)
                raise
            self.output.restore(output, later)
        self.flushed = saved.fields["flushed"]
        return Reader.restore(self, saved, later)

    cdef object size_of(self, key):
        if self.size_call is None:
            return self.window_size
        size = self.sizes.get(key)
        if size is None:
            size = as_integer(self.size_call.on_element(key), "window_size_func")
            if size <= 0:
                raise InvalidArgumentError(
                    f"window_size_func must return a positive size, not {size} for key {key}"
                )
            self.sizes[key] = size
        return size

    cdef int add(self, element) except -1:
        cdef list window = None
        cdef bint failed = True
        try:
            key = self.key_call.on_element(element)
            key = self.key_from(key, element) if self.key_from else as_integer(key, "key_func")
            size = self.size_of(key)
            window = self.windows.get(key)
            if window is None:
                window = self.windows[key] = []
            window.append(element)
            if len(window) >= size:
                self.flush(key)
            failed = False
        finally:
            if failed and self.output is None and is_interrupted():
                self.input = put_back(self.input, element)
                if window is not None:
                    window.pop()
                    if not window:
                        del self.windows[key]
        return 0

    cdef int flush(self, key) except -1:
        # If it is interrupted before there is an output, the window stays.
        cdef list elements = self.windows.pop(key)
        cdef bint failed = True
        try:
            self.reduce(key, elements)
            failed = False
        finally:
            if failed and self.output is None and is_interrupted():
                self.windows[key] = elements
                self.flushed -= 1
                if self.last_keys is not None:
                    self.last_keys.append(key)
        return 0

    cdef int reduce(self, key, list elements) except -1:
        cdef Inner inner = Inner.__new__(Inner)
        keywords = {"elements": elements, "copies": False}
        stage = new_stage(self.window_stage, (), None, keywords, len(elements))
        window = new_dataset(self.scope.dataset_class, stage)
        self.flushed += 1
        inner.argument = key, elements
        inner.take_result(self.reduce_call.on_pair(key, window), "reduce_func")
        self.output = inner
        return self.open_output()

    cdef int open_output(self) except -1:
        # After Ctrl-C in here, the next `pull` tries again.
        try:
            return self.output.open(self, self.seeds, self.flushed)
        except Exception:
            self.output = None
            raise

    cdef object pull(self):
        while True:
            if self.output is not None:
                if self.output.reader is None:
                    self.open_output()
                element = self.output.reader.next()
                if element is not END:
                    return element
                self.output = None
            self.check_interrupts()
            if self.last_keys is None:
                element = self.input.next()
                if element is END:
                    self.finish()
                    self.last_keys = sorted(self.windows, reverse=True)
                else:
                    self.add(element)
            elif self.last_keys:
                self.flush(self.last_keys.pop())
            else:
                return END


cdef inline object as_integer(result, str function_name):
    return result if type(result) is int else one_integer(result, function_name)
