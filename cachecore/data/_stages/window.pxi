# The queue that a threaded stage shares with its threads.
#
# One feeder reads the input, so a source always runs on the same thread and a source that blocks
# holds back no finished result. Workers claim single cells, oldest first. The consumer takes them.

cdef enum:
    MAX_GROWN_WINDOW = 256

cdef double QUICK_LAP_SECONDS = 0.002
cdef double SLOW_LAP_SECONDS = 0.010


@cython.final
@cython.internal
@cython.trashcan(True)
cdef class Cell:
    """An element on its way. Until it is done, `value` belongs to the thread that claimed it."""

    cdef object value  # an element, END, or the exception if `failed`
    cdef bint done, failed
    cdef Cell next

    cdef object outcome(self):
        value, self.value = self.value, None
        if self.failed:
            raise value
        return value


cdef Cell read_cell(Stage stage):
    cdef Cell cell = Cell.__new__(Cell)
    try:
        cell.value = stage.pull()
    except BaseException as error:
        cell.value = error
        cell.failed = True
    return cell


@cython.final
@cython.internal
cdef class Pace:
    """How far to read ahead. The consumer alone uses it.

    Waking a thread costs far more than a cheap element, so those have to cross in bulk. Elements
    that come slowly may be large, and gain nothing from it.
    """

    cdef Py_ssize_t size, least, most, taken
    cdef double lap_began

    def __cinit__(self, Py_ssize_t least, bint grows):
        self.size = self.least = least
        self.most = max(least, MAX_GROWN_WINDOW) if grows else least

    cdef bint note_element(self) except -1:
        # Returns whether `size` may have changed.
        self.taken += 1
        if self.taken < self.size or self.least == self.most:
            return False
        cdef double now = monotonic()
        if now - self.lap_began < QUICK_LAP_SECONDS:
            self.size = min(2 * self.size, self.most)
        elif now - self.lap_began > SLOW_LAP_SECONDS:
            self.size = max(self.size // 2, self.least)
        self.lap_began = now
        self.taken = 0
        return True


def _serve(window_ref, Bell bell not None, bint feeds, keepsake=None):
    cdef Window window = window_ref()
    if window is None or (feeds and not window.appoint_feeder()):
        return
    while window is not None and window.run_until_idle(feeds):
        window = None
        bell.wait()
        window = window_ref()
    bell.ring()


@cython.internal
cdef class Window:
    cdef Scope scope
    cdef Stage input  # the feeder's alone
    cdef Call call
    cdef Pace pace
    cdef Bell room, work, ready  # wake the feeder, a worker and the consumer
    cdef list keepsake  # the feeder holds this strongly; see `stop`
    cdef bint ordered, started
    cdef Py_ssize_t max_workers  # 0 where cells need no work
    # Guarded by the critical section:
    cdef Cell head, tail
    cdef Cell unclaimed  # the oldest cell that needs a worker
    cdef Py_ssize_t held, limit, backlog  # cells in the queue, their bound, and those unclaimed
    cdef Py_ssize_t workers, busy
    cdef bint has_feeder, input_over
    cdef object __weakref__

    def __cinit__(self, Scope parent, Pace pace, Py_ssize_t max_workers, bint ordered):
        self.room, self.work, self.ready = Bell(), Bell(), Bell()
        self.scope = parent.branch((self.room, self.work, self.ready))
        self.input = ENDED
        self.keepsake = []
        self.pace = pace
        self.limit = pace.size
        self.max_workers = max_workers
        self.ordered = ordered

    # The consumer's side

    cdef int begin(self) except -1:
        self.scope.crew.spawn(_serve, weakref.ref(self), self.room, True, self.keepsake)
        return 0

    @cython.final
    cdef int stop(self) except -1:
        # The Window is left to the feeder, so that the thread that ran a source also ends it.
        cdef list keepsake
        with cython.critical_section(self):
            keepsake, self.keepsake = self.keepsake, None
        if keepsake is not None:
            keepsake.append(self)
        self.scope.cancel()
        return 0

    @cython.final
    cdef object take(self):
        # The next outcome, or PENDING.
        cdef Cell cell, previous = None
        if not self.started:
            try:
                self.begin()
            except (RuntimeError, MemoryError) as error:
                self.abort(error)
            self.started = True
        with cython.critical_section(self):
            cell = self.head
            while not self.ordered and cell is not None and not cell.done:
                previous, cell = cell, cell.next
            if cell is None or not cell.done:
                return PENDING
            if cell.value is END:
                return END if previous is None else PENDING
            if previous is None:
                self.head = cell.next
            else:
                previous.next = cell.next
            if cell is self.tail:
                self.tail = previous
            cell.next = None
            self.held -= 1
        if self.pace.note_element():
            self.set_limit(self.pace.size)
        self.room.ring()
        return cell.outcome()

    cdef int wait(self) except -1:
        if self.scope.stopped or self.scope.left_behind():
            raise Stopped
        return self.ready.wait()

    @cython.final
    cdef void set_limit(self, Py_ssize_t limit) noexcept:
        with cython.critical_section(self):
            self.limit = limit
        self.room.ring()

    # The threads' side

    @cython.final
    cdef bint appoint_feeder(self) noexcept:
        # After Ctrl-C in `begin` the consumer can't tell whether a feeder started, and tries again.
        cdef bint vacant
        with cython.critical_section(self):
            vacant = not self.has_feeder
            self.has_feeder = True
        return vacant

    @cython.final
    cdef bint run_until_idle(self, bint feeds) except -1:
        # Returns whether the thread will be needed again.
        try:
            return self.feed() if feeds else self.do_work()
        except BaseException as error:
            self.abort(error)
            return False

    @cython.final
    cdef int abort(self, error) except -1:
        # Memory or threads ran out. The consumer gets an error that it can't ignore, then the end.
        cdef Cell failure = Cell(), end = Cell()
        failure.value = BrokenExecutor(f"the threads of a stage cannot go on: {error!r}")
        failure.value.__cause__ = error
        failure.failed, failure.next = True, end
        end.value = END
        failure.done = end.done = True
        with cython.critical_section(self):
            end.next, self.head = self.head, failure
            self.input_over = True
        self.ready.ring()
        return 0

    @cython.final
    cdef bint feed(self) except -1:
        cdef bint over, full
        while not self.scope.stopped:
            with cython.critical_section(self):
                over = self.input_over
                full = self.held >= self.limit
            if over:
                break
            if full:
                return True
            self.admit(read_cell(self.input))
            yield_to_interpreter()
        self.input.release()
        self.input = ENDED
        return False

    @cython.final
    cdef int admit(self, Cell cell) except -1:
        cdef bint last = cell.value is END
        cdef bint done = last or cell.failed or self.max_workers == 0
        cell.done = done
        with cython.critical_section(self):
            if self.input_over:
                return 0
            if self.tail is None:
                self.head = cell
            else:
                self.tail.next = cell
            self.tail = cell
            self.held += 1
            self.input_over = last
            if not done:
                self.backlog += 1
                if self.unclaimed is None:
                    self.unclaimed = cell
        if done:
            self.ready.ring()
        elif self.workers == 0:
            self.add_worker()
        self.work.ring()
        return 0

    @cython.final
    cdef int add_worker(self) except -1:
        # Keeps one worker spare, so threads start only as they are needed.
        cdef bint first
        with cython.critical_section(self):
            if self.busy < self.workers or self.workers >= self.max_workers:
                return 0
            first = self.workers == 0
            self.workers += 1
        try:
            self.spawn_worker()
        except RuntimeError:
            # The system allows no more threads: those there are do the work.
            if first:
                raise
        return 0

    cdef int spawn_worker(self) except -1:
        self.scope.crew.spawn(_serve, weakref.ref(self), self.work, False)
        return 0

    @cython.final
    cdef Cell claim_locked(self):
        cdef Cell cell = self.unclaimed, following
        if cell is not None:
            following = cell.next
            while following is not None and following.done:
                following = following.next
            self.unclaimed = following
            self.backlog -= 1
        return cell

    @cython.final
    cdef void publish(self, Cell cell) noexcept:
        cdef bint awaited
        with cython.critical_section(self):
            cell.done = True
            awaited = cell is self.head or not self.ordered
            if cell.value is END:
                # Cells are claimed in order, so all that are still unclaimed come after the end.
                self.input_over = True
                self.unclaimed = None
                self.backlog = 0
        if awaited:
            self.ready.ring()

    cdef object next_job_locked(self):
        # What a worker is to do: a job, None for nothing now, or END for nothing ever again.
        cell = self.claim_locked()
        return END if cell is None and self.input_over else cell

    cdef int do_job(self, job) except -1:
        cdef Cell cell = job
        cdef object result
        try:
            result = self.call.transform(cell.value)
        except BaseException as error:
            result = error
            cell.failed = True
        cell.value = result
        self.publish(cell)
        return 0

    cdef bint do_work(self) except -1:
        cdef bint was_busy = False, short_handed
        while not self.scope.stopped:
            job = None
            with cython.critical_section(self):
                job = self.next_job_locked()
                self.busy += (job is not None) - was_busy
                short_handed = self.busy >= self.workers and self.workers < self.max_workers
            if job is None or job is END:
                return job is None
            was_busy = True
            if short_handed:
                self.add_worker()
            if self.has_jobs():
                self.work.ring()
            self.do_job(job)
            yield_to_interpreter()
        return False

    cdef bint has_jobs(self) except -1:
        with cython.critical_section(self):
            return self.unclaimed is not None
