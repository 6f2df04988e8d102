# The stages that make batches.


cdef class GatheringStage(Stage):
    cdef list rows
    cdef Py_ssize_t size
    cdef bint drop_remainder
    cdef object join

    @cython.final
    cdef int configure(self, Recipe recipe) except -1:
        self.size, self.drop_remainder = recipe._options[:2]
        self.join = _join_stored
        self.rows = []
        return 0

    @cython.final
    cdef object hand_over(self):
        rows, self.rows = self.rows, []
        if not rows or (self.drop_remainder and len(rows) < self.size):
            return END
        try:
            return merge(rows, self.join, ())
        except KeyboardInterrupt:
            self.rows = rows
            raise


@cython.final
cdef class BatchStage(GatheringStage):
    """`batch`, and with a join of its own `padded_batch`. An error costs the rows so far."""

    cdef BlockPool pool
    cdef dict blocks
    cdef Py_ssize_t block_rows

    cdef int start(self, Recipe recipe) except -1:
        self.configure(recipe)
        if recipe._options[2] is None:
            self.block_rows = self.size
        else:
            self.join = recipe._options[2]
        self.pool, self.blocks = BlockPool(), {}
        self.input = self.open(recipe._inputs[0])
        return 0

    cdef object pull(self):
        cdef Seat seat
        try:
            while len(self.rows) < self.size:
                self.keep_going()
                element = self.input.pull()
                if element is END:
                    self.finish()
                    break
                if not is_scalar(element):
                    seat = new_seat(self.pool, self.blocks, len(self.rows), self.block_rows)
                    element = seat.walk(element, 0)
                self.rows.append(element)
        except Exception:
            self.rows, self.blocks = [], {}
            raise
        self.blocks = {}
        return self.hand_over()


@cython.final
@cython.internal
cdef class SeatingStage(Stage):
    """Gives each element its Seat, before anything can change their order. An error takes one."""

    cdef BlockPool pool
    cdef dict blocks
    cdef Py_ssize_t row, size

    cdef Seat next_seat(self):
        cdef Seat seat = new_seat(self.pool, self.blocks, self.row, self.size)
        self.row += 1
        if self.row == self.size:
            self.row, self.blocks = 0, {}
        return seat

    cdef object pull(self):
        try:
            element = self.input.pull()
        except Exception:
            self.next_seat()
            raise
        if element is END:
            return END
        cdef Seat seat = self.next_seat()
        seat.element = element
        return seat


@cython.final
@cython.internal
cdef class SeatingCall(Call):
    cdef object transform(self, element):
        cdef Seat seat = element
        result = Call.transform(self, seat.element)
        return result if result is END or is_scalar(result) else seat.walk(result, 0)


@cython.final
cdef class MapAndBatchStage(GatheringStage):
    """Batches keep their boundaries: an error spoils its whole batch and no other."""

    cdef object error

    cdef int start(self, Recipe recipe) except -1:
        cdef Scope scope = self.scope
        cdef MapStage inline_map
        cdef ThreadedStage front
        cdef Window window = None
        self.configure(recipe)
        function, workers = recipe._options[2:]
        if workers:
            # A whole batch ahead keeps the workers busy while the consumer uses the last one.
            window = Window(scope, Pace(self.size + 2 * workers, True), workers, True)
            self.input = front = new_stage(ThreadedStage, scope, self.depth)
            front.window = window
            scope = window.scope
        cdef SeatingStage seating = new_stage(SeatingStage, scope, self.depth)
        seating.size, seating.pool, seating.blocks = self.size, BlockPool(), {}
        seating.input = seating.open(recipe._inputs[0])
        if window is None:
            self.input = inline_map = new_stage(MapStage, scope, self.depth)
            inline_map.input, inline_map.call = seating, SeatingCall(function, scope)
        else:
            window.input, window.call = seating, SeatingCall(function, scope)
        return 0

    cdef object pull(self):
        while len(self.rows) < self.size:
            self.keep_going()
            try:
                row = self.input.pull()
            except Exception as error:
                row = None
                if self.error is None or isinstance(error, BrokenExecutor):
                    self.error = error
            if row is END:
                self.finish()
                break
            self.rows.append(row)
        if self.error is None:
            return self.hand_over()
        failure, self.error, self.rows = self.error, None, []
        raise failure
