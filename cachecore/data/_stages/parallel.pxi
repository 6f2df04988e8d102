# The threaded stages, and the kinds of Window that they work through.


cdef class ThreadedStage(Stage):
    """The front of a Window. Only the consumer refers to it, so it dies when that lets go."""

    cdef Window window

    def __del__(self):
        self.release()

    cdef int release(self) except -1:
        if self.window is not None:
            self.window.stop()
        return 0

    @cython.final
    cdef int attach(self, Window window, Recipe recipe) except -1:
        self.window = window
        window.input = open_stage(recipe._inputs[0], window.scope, self.depth + 1)
        return 0

    cdef object pull(self):
        while self.window is not None:
            element = self.window.take()
            if element is END:
                self.release()
                self.window = None
            elif element is PENDING:
                self.window.wait()
            else:
                return element
        return END


@cython.final
cdef class PrefetchStage(ThreadedStage):
    cdef int start(self, Recipe recipe) except -1:
        buffer_size, grows = recipe._options
        return self.attach(Window(self.scope, Pace(buffer_size, grows), 0, True), recipe)


@cython.final
cdef class ParallelMapStage(ThreadedStage):
    cdef int start(self, Recipe recipe) except -1:
        function, workers, ordered = recipe._options
        self.attach(Window(self.scope, Pace(2 * workers, True), workers, ordered), recipe)
        self.window.call = Call(function, self.window.scope)
        return 0


def _serve_executor(window_ref, Bell bell not None, flights):
    try:
        _serve(window_ref, bell, False)
    finally:
        flights.abandon()


@cython.final
@cython.internal
cdef class ExecutorWindow(Window):
    """Its one worker sends the cells away in chunks and publishes what comes back."""

    cdef object sender

    cdef int begin(self) except -1:
        self.sender.prepare()
        return Window.begin(self)

    cdef int wait(self) except -1:
        # Taking cells may have made a short chunk worth sending.
        self.work.ring()
        return Window.wait(self)

    cdef int spawn_worker(self) except -1:
        self.scope.crew.spawn(_serve_executor, weakref.ref(self), self.work, self.sender.flights)
        return 0

    cdef list claim_chunk(self):
        cdef Py_ssize_t size = self.sender.chunk_size
        cdef bint starving = self.sender.has_idle_worker()
        cdef list cells = []
        with cython.critical_section(self):
            # A short chunk is worth its overhead only if the consumer is not what holds things up.
            starving &= self.held < self.limit or self.unclaimed is self.head
            if self.backlog >= size or self.input_over or starving:
                while self.unclaimed is not None and len(cells) < size:
                    cells.append(self.claim_locked())
        return cells

    cdef bint do_work(self) except -1:
        cdef Cell cell
        for cells, outcomes in self.sender.collect():
            for cell, (failed, value) in zip(cells, outcomes):
                ends = failed and isinstance(value, OutOfRangeError)
                cell.value = END if ends else value
                cell.failed = failed and not ends
                self.publish(cell)
        self.set_limit(self.sender.read_ahead())
        while not self.scope.stopped and self.sender.has_room():
            cells = self.claim_chunk()
            if not cells:
                break
            elements = [(<Cell>item).outcome() for item in cells]
            self.sender.send(cells, elements, self.work, self.scope.cancellation)
        return not self.scope.stopped


@cython.final
cdef class ExecutorMapStage(ThreadedStage):
    cdef int start(self, Recipe recipe) except -1:
        make_sender, ordered = recipe._options
        sender = make_sender(self.scope.context)
        cdef ExecutorWindow window = ExecutorWindow(
            self.scope, Pace(sender.read_ahead(), False), 1, ordered
        )
        window.sender = sender
        return self.attach(window, recipe)


@cython.final
@cython.internal
cdef class Lane:
    """An inner dataset of a parallel interleave, and what has been read from it."""

    cdef Stage stage  # belongs to the worker that took the lane from the runnable queue
    cdef Cell head, tail
    cdef Py_ssize_t held
    cdef bint resting  # full, and so neither in that queue nor with a worker


@cython.final
@cython.internal
cdef class LaneWindow(Window):
    """Its cells turn into lanes, which the same workers then read, one element at a time."""

    cdef int depth
    # Guarded by the critical section, as are the lanes' cells:
    cdef object runnable
    cdef Py_ssize_t lane_limit

    def __cinit__(self):
        self.runnable = deque()

    cdef object next_job_locked(self):
        # The window's bound makes cells scarce, so putting them first starves no lane.
        if self.unclaimed is not None:
            return self.claim_locked()
        return self.runnable.popleft() if self.runnable else None

    cdef bint has_jobs(self) except -1:
        with cython.critical_section(self):
            return self.unclaimed is not None or len(self.runnable) > 0

    cdef int do_job(self, job) except -1:
        return self.open_lane(job) if type(job) is Cell else self.read_lane(job)

    cdef int open_lane(self, Cell cell) except -1:
        cdef Lane lane = Lane()
        try:
            result = self.call.on_element(cell.value)
            lane.stage = open_result(result, "map_func", self.scope, self.depth)
        except BaseException as error:
            cell.value = error
            cell.failed = True
        else:
            cell.value = lane
            with cython.critical_section(self):
                self.runnable.append(lane)
        self.publish(cell)
        return 0

    cdef int read_lane(self, Lane lane) except -1:
        cdef Cell cell = read_cell(lane.stage)
        cdef bint last = cell.value is END
        if last:
            lane.stage = ENDED
        with cython.critical_section(self):
            if lane.head is None:
                lane.head = cell
            else:
                lane.tail.next = cell
            lane.tail = cell
            lane.held += 1
            if not last:
                lane.resting = lane.held >= self.lane_limit
                if not lane.resting:
                    self.runnable.append(lane)
        self.ready.ring()
        return 0

    cdef object take_from(self, Lane lane):
        cdef Cell cell
        cdef bint woken
        with cython.critical_section(self):
            cell = lane.head
            if cell is None:
                return PENDING
            lane.head, cell.next = cell.next, None
            if lane.head is None:
                lane.tail = None
            lane.held -= 1
            woken = lane.resting and lane.held < self.lane_limit
            if woken:
                lane.resting = False
                self.runnable.append(lane)
        if woken:
            self.work.ring()
        return cell.outcome()


@cython.final
cdef class ParallelInterleaveStage(InterleaveStage):
    cdef LaneWindow window
    cdef Pace pace  # of all the lanes in the cycle together
    cdef Py_ssize_t cycle_length
    cdef Py_ssize_t stalls  # slots in a row that had nothing

    def __del__(self):
        self.release()

    cdef int release(self) except -1:
        if self.window is not None:
            self.window.stop()
        return 0

    cdef int start(self, Recipe recipe) except -1:
        function, self.cycle_length, self.block_length, workers, ordered = recipe._options
        self.slots = [None] * self.cycle_length
        self.pace = Pace(2 * self.block_length * self.cycle_length, True)
        self.window = LaneWindow(self.scope, Pace(self.cycle_length, False), workers, ordered)
        self.window.lane_limit = 2 * self.block_length
        self.window.depth = self.depth + 1
        self.window.call = Call(function, self.window.scope)
        self.window.input = open_stage(recipe._inputs[0], self.window.scope, self.depth + 1)
        return 0

    cdef object fill(self):
        lane = self.window.take()
        if lane is not PENDING:
            self.stalls = 0
        return lane

    cdef object read(self, slot):
        element = self.window.take_from(slot)
        if element is PENDING:
            return element
        self.stalls = 0
        if self.pace.note_element():
            with cython.critical_section(self.window):
                self.window.lane_limit = self.pace.size // self.cycle_length
        return element

    cdef int stall(self) except -1:
        self.stalls += 1
        if not self.window.ordered:
            self.move_on()
        if self.window.ordered or self.stalls >= len(self.slots):
            self.stalls = 0
            self.window.wait()
        return 0

    cdef object pull(self):
        self.stalls = 0
        element = InterleaveStage.pull(self)
        if element is END:
            self.release()
        return element
