# Handing out the elements of blocks one by one, with no Python frame for each.


@cython.final
cdef class Cursor:
    """Reads what `start(position)` yields, which are pairs of a position and a list of elements.

    It can call `start` again at any time. So it does after an interrupt, which ends a generator,
    and in a forked child, which would otherwise move its parent's place in the file.
    """

    cdef object start, end
    cdef object blocks, process  # the running generator or None, and the pid that started it
    cdef object position  # of `elements[0]`, or None once the file has ended or failed
    cdef list elements
    cdef Py_ssize_t index

    def __cinit__(self, start, position, end):
        self.start, self.position, self.end = start, position, end
        self.elements = []

    def read(self):
        """The next element, or `end`."""
        while self.index >= len(self.elements):
            if self.position is None:
                return self.end
            self.next_block()
        self.index += 1
        element = self.elements[self.index - 1]
        if type(element) is bytes or type(element) is str:
            return element
        if type(element) is dict:  # `tell` looks at it again.
            return (<dict>element).copy()
        raise element

    def tell(self):
        """The position of the next element, or None."""
        if self.position is None or self.index == 0:
            return self.position
        return self.position.after_reading(self.elements, self.index)

    def close(self):
        """Closes the file. Nothing more is read."""
        self.position, self.elements, self.index, self.blocks = None, [], 0, None

    cdef int next_block(self) except -1:
        blocks, self.blocks = self.blocks, None
        if blocks is None or self.process != getpid():
            blocks, self.process = self.start(self.tell()), getpid()
        try:
            self.position, self.elements = next(blocks, (None, []))
        except Exception as error:
            if not ends_pass(error):
                self.position, self.elements, self.index = None, [], 0
            raise
        self.blocks, self.index = blocks, 0
        return 0
