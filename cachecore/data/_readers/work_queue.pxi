# The queue that a threaded reader shares with its threads.
#
# One producer thread reads the input, so a source always runs on the same thread and a source that
# blocks holds back no finished result. Workers claim single items, oldest first. The consumer
# takes them.

cdef enum:
    MAX_READ_AHEAD = 256

# A period is the time that the consumer needs to take a whole read-ahead.
cdef double GROW_BELOW_SECONDS = 0.002
cdef double SHRINK_ABOVE_SECONDS = 0.010


@cython.final
@cython.internal
@cython.trashcan(True)
cdef class WorkItem:
    """An element on its way. Until it is done, `value` belongs to the thread that claimed it."""

    cdef object value  # an element, END, or the exception if `failed`
    cdef bint done, failed
    cdef WorkItem next

    cdef object outcome(self):
        value, self.value = self.value, None
        if self.failed:
            raise value
        return value


cdef WorkItem read_item(Reader reader):
    cdef WorkItem item = WorkItem.__new__(WorkItem)
    try:
        item.value = reader.pull()
    except BaseException as error:
        item.value = error
        item.failed = True
    return item


@cython.final
@cython.internal
cdef class ReadAhead:
    """How far to read ahead. The consumer alone uses it.

    Waking a thread costs far more than a cheap element, so those have to cross in bulk. Elements
    that come slowly may be large, and gain nothing from it.
    """

    cdef Py_ssize_t size, least, most, taken
    cdef double period_began

    def __cinit__(self, Py_ssize_t least, bint grows):
        self.size = self.least = least
        self.most = max(least, MAX_READ_AHEAD) if grows else least

    cdef bint note_element(self) except -1:
        # Returns whether `size` may have changed.
        self.taken += 1
        if self.taken < self.size or self.least == self.most:
            return False
        cdef double now = monotonic()
        if now - self.period_began < GROW_BELOW_SECONDS:
            self.size = min(2 * self.size, self.most)
        elif now - self.period_began > SHRINK_ABOVE_SECONDS:
            self.size = max(self.size // 2, self.least)
        self.period_began = now
        self.taken = 0
        return True


def _serve(queue_ref, Wakeup wakeup not None, bint is_producer, keep_alive=None):
    cdef WorkQueue queue = queue_ref()
    if queue is None or (is_producer and not queue.become_producer()):
        return
    while queue is not None and queue.run_until_idle(is_producer):
        queue = None
        wakeup.wait()
        queue = queue_ref()
    wakeup.notify()


@cython.internal
cdef class WorkQueue:
    cdef Scope scope
    cdef Reader input  # the producer's alone
    cdef Call call
    cdef ReadAhead read_ahead
    cdef Wakeup room, work, ready  # wake the producer, a worker and the consumer
    cdef list keep_alive  # the producer holds this strongly; see `stop`
    cdef bint ordered, started
    cdef Py_ssize_t max_workers  # 0 where items need no work
    # Guarded by the critical section:
    cdef WorkItem head, tail
    cdef WorkItem unclaimed  # the oldest item that needs a worker
    cdef Py_ssize_t held, limit, backlog  # items in the queue, their bound, and those unclaimed
    cdef Py_ssize_t workers, busy
    cdef bint has_producer, input_over
    cdef object __weakref__

    def __cinit__(self, Scope parent, ReadAhead read_ahead, Py_ssize_t max_workers, bint ordered):
        self.room, self.work, self.ready = Wakeup(), Wakeup(), Wakeup()
        self.scope = parent.branch((self.room, self.work, self.ready))
        self.input = ENDED
        self.keep_alive = []
        self.read_ahead = read_ahead
        self.limit = read_ahead.size
        self.max_workers = max_workers
        self.ordered = ordered

    # The consumer's side

    cdef int begin(self) except -1:
        self.scope.threads.spawn(_serve, weakref.ref(self), self.room, True, self.keep_alive)
        return 0

    @cython.final
    cdef int stop(self) except -1:
        # The WorkQueue is left to the producer, so that the thread that ran a source also ends it.
        cdef list keep_alive
        with cython.critical_section(self):
            keep_alive, self.keep_alive = self.keep_alive, None
        if keep_alive is not None:
            keep_alive.append(self)
        self.scope.cancel()
        return 0

    @cython.final
    cdef object take(self):
        # The next outcome, or PENDING.
        cdef WorkItem item, previous = None
        if not self.started:
            try:
                self.begin()
            except (RuntimeError, MemoryError) as error:
                self.abort(error)
            self.started = True
        with cython.critical_section(self):
            item = self.head
            while not self.ordered and item is not None and not item.done:
                previous, item = item, item.next
            if item is None or not item.done:
                return PENDING
            if item.value is END:
                return END if previous is None else PENDING
            if previous is None:
                self.head = item.next
            else:
                previous.next = item.next
            if item is self.tail:
                self.tail = previous
            item.next = None
            self.held -= 1
        if self.read_ahead.note_element():
            self.set_limit(self.read_ahead.size)
        self.room.notify()
        return item.outcome()

    cdef int wait(self) except -1:
        if self.scope.stopped or self.scope.lost_in_fork():
            raise Stopped
        return self.ready.wait()

    @cython.final
    cdef void set_limit(self, Py_ssize_t limit) noexcept:
        with cython.critical_section(self):
            self.limit = limit
        self.room.notify()

    # The threads' side

    @cython.final
    cdef bint become_producer(self) noexcept:
        # After Ctrl-C in `begin` the consumer can't tell whether a producer started, and retries.
        cdef bint vacant
        with cython.critical_section(self):
            vacant = not self.has_producer
            self.has_producer = True
        return vacant

    @cython.final
    cdef bint run_until_idle(self, bint is_producer) except -1:
        # Returns whether the thread will be needed again.
        try:
            return self.produce() if is_producer else self.do_work()
        except BaseException as error:
            self.abort(error)
            return False

    @cython.final
    cdef int abort(self, error) except -1:
        # Memory or threads ran out. The consumer gets an error that it can't ignore, then the end.
        cdef WorkItem failure = WorkItem(), end = WorkItem()
        failure.value = BrokenExecutor(f"the threads of a stage cannot go on: {error!r}")
        failure.value.__cause__ = error
        failure.failed, failure.next = True, end
        end.value = END
        failure.done = end.done = True
        with cython.critical_section(self):
            end.next, self.head = self.head, failure
            self.input_over = True
        self.ready.notify()
        return 0

    @cython.final
    cdef bint produce(self) except -1:
        cdef bint over, full
        while not self.scope.stopped:
            with cython.critical_section(self):
                over = self.input_over
                full = self.held >= self.limit
            if over:
                break
            if full:
                return True
            self.admit(read_item(self.input))
            yield_to_interpreter()
        self.input.release()
        self.input = ENDED
        return False

    @cython.final
    cdef int admit(self, WorkItem item) except -1:
        cdef bint last = item.value is END
        cdef bint done = last or item.failed or self.max_workers == 0
        item.done = done
        with cython.critical_section(self):
            if self.input_over:
                return 0
            if self.tail is None:
                self.head = item
            else:
                self.tail.next = item
            self.tail = item
            self.held += 1
            self.input_over = last
            if not done:
                self.backlog += 1
                if self.unclaimed is None:
                    self.unclaimed = item
        if done:
            self.ready.notify()
        elif self.workers == 0:
            self.add_worker()
        self.work.notify()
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
        self.scope.threads.spawn(_serve, weakref.ref(self), self.work, False)
        return 0

    @cython.final
    cdef WorkItem claim_locked(self):
        cdef WorkItem item = self.unclaimed, following
        if item is not None:
            following = item.next
            while following is not None and following.done:
                following = following.next
            self.unclaimed = following
            self.backlog -= 1
        return item

    @cython.final
    cdef void publish(self, WorkItem item) noexcept:
        cdef bint awaited
        with cython.critical_section(self):
            item.done = True
            awaited = item is self.head or not self.ordered
            if item.value is END:
                # Items are claimed in order, so all that are still unclaimed come after the end.
                self.input_over = True
                self.unclaimed = None
                self.backlog = 0
        if awaited:
            self.ready.notify()

    cdef object next_job_locked(self):
        # What a worker is to do: a job, None for nothing now, or END for nothing ever again.
        item = self.claim_locked()
        return END if item is None and self.input_over else item

    cdef int do_job(self, job) except -1:
        cdef WorkItem item = job
        cdef object result
        try:
            result = self.call.transform(item.value)
        except BaseException as error:
            result = error
            item.failed = True
        item.value = result
        self.publish(item)
        return 0

    cdef bint do_work(self) except -1:
        cdef bint was_busy = False, needs_worker
        while not self.scope.stopped:
            job = None
            with cython.critical_section(self):
                job = self.next_job_locked()
                self.busy += (job is not None) - was_busy
                needs_worker = self.busy >= self.workers and self.workers < self.max_workers
            if job is None or job is END:
                return job is None
            was_busy = True
            if needs_worker:
                self.add_worker()
            if self.has_jobs():
                self.work.notify()
            self.do_job(job)
            yield_to_interpreter()
        return False

    cdef bint has_jobs(self) except -1:
        with cython.critical_section(self):
            return self.unclaimed is not None
