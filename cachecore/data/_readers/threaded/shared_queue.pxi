# The queue that a threaded reader shares with its threads, and their side of it.
#
# One producer thread reads the input, so a source always runs on the same thread and a source that
# blocks holds back no finished result. Workers claim single items, oldest first. The consumer
# takes them, in work_queue.pxi.
#
# Waking a thread costs as much as a hundred quick elements. So those go round in bulk: the producer
# fills the queue and then wakes one worker, which does them all and then wakes the consumer. But
# any read or call may block. So threads put off waking others only while the queue is watched:
# while the consumer sleeps with a time limit, after which it wakes whoever is needed. An input on
# the index path runs none of the user's code, so then the worker reads it too, which saves a
# waking.

cdef enum:
    AUTOTUNE = -1
    WATCH_MICROSECONDS = 5000  # as long as any thread may keep the GIL from the others
    ITEMS_PER_CHECK = 32  # of the clock, by the threads of a watched queue

cdef double BULK_SECONDS = 0.0001  # A thread that has worked for longer wakes the others.


def _serve(queue_ref, ThreadWakeup wakeup not None, bint is_producer, keep_alive=None):
    cdef SharedQueue queue = queue_ref()
    if queue is None or (is_producer and not queue.become_producer()):
        return
    while queue is not None and queue.run_until_idle(is_producer):
        following, queue = queue.next_to_wake(is_producer), None
        wakeup.wait(-1, following)
        queue = queue_ref()
    if queue is not None:
        queue.end_watch(True)
    wakeup.notify()


@cython.internal
cdef class SharedQueue:
    cdef Scope scope
    cdef CheckpointFeed feed  # its reader belongs to whoever has set `is_reading`
    cdef Record record
    cdef Call call
    cdef ThreadWakeup room, work, ready  # wake the producer, a worker and the consumer
    cdef bint ordered, needs_work, workers_may_read, secures_results
    cdef Py_ssize_t minimum  # of the read-ahead, whatever the budget
    # Items are used again, which costs less than freeing one, above all on another thread.
    cdef WorkItem blank  # the producer's next
    # Guarded by the critical section:
    cdef Py_ssize_t max_workers
    cdef Py_ssize_t charged  # to the budget, in bytes
    cdef Py_ssize_t input_bytes, result_bytes  # of the last item, as a guess at the next
    cdef bint is_throttled  # a worker is idle for want of budget
    cdef bint is_draining  # the consumer wants every item done
    cdef bint is_watched, owes_ready  # the second: waking the consumer has been put off
    cdef WorkItem spares
    cdef WorkItem request  # for the state of the feed
    cdef WorkItem head, tail
    cdef WorkItem unclaimed  # the oldest item that needs a worker
    cdef Py_ssize_t held, limit, backlog  # items in the queue, their bound, and those unclaimed
    cdef Py_ssize_t workers, busy
    cdef bint has_producer, is_reading, input_over, has_failed
    cdef bint has_halted  # the input is read no further, but still tells its state
    cdef object __weakref__

    def __dealloc__(self):
        if self.scope is not None and self.scope.budget is not None:
            self.scope.budget.charge(-self.charged)

    @cython.final
    cdef inline void resize(self, WorkItem item, Py_ssize_t size) noexcept:
        # By whoever has the item.
        if size != item.size:
            self.charge(size - item.size)
            item.size = size

    @cython.final
    cdef void charge(self, Py_ssize_t count) noexcept:
        with cython.critical_section(self):
            self.charged += count
        self.scope.budget.charge(count)
        if self.record is not None:
            self.record.hold(count)

    @cython.final
    cdef inline bint cannot_afford(self, Py_ssize_t count) noexcept:
        return count > 0 and self.scope.budget.used + count > self.scope.budget.limit

    @cython.final
    cdef bint become_producer(self) noexcept:
        # After Ctrl-C in `begin` the consumer can't tell whether a producer started, and retries.
        cdef bint vacant
        with cython.critical_section(self):
            vacant = not self.has_producer
            self.has_producer = True
        return vacant

    @cython.final
    cdef ThreadWakeup next_to_wake(self, bint is_producer):
        # For a thread that is about to sleep: whose waking it has put off, or None.
        with cython.critical_section(self):
            if is_producer and self.is_watched and self.unclaimed is not None:
                return self.work
            if not self.owes_ready:
                return None
            self.owes_ready = False
        return self.ready

    @cython.final
    cdef void end_watch(self, bint wakes_consumer) noexcept:
        cdef bint wakes_worker
        with cython.critical_section(self):
            wakes_worker = self.is_watched and self.unclaimed is not None
            wakes_consumer &= self.owes_ready
            self.is_watched = self.owes_ready = False
        if wakes_worker:
            self.work.notify()
        if wakes_consumer:
            self.ready.notify()

    @cython.final
    cdef int check_bulk(self, double* began) except -1:
        # For a thread of a watched queue, every few items. `began` is 0 at the first.
        yield_to_interpreter()
        cdef double now = perf_counter()
        if began[0] == 0:
            began[0] = now
        elif now - began[0] > BULK_SECONDS:
            self.end_watch(True)
        return 0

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
            self.input_over = self.has_failed = True
        self.ready.notify()
        return 0

    @cython.final
    cdef bint produce(self) except -1:
        if self.workers == 0 and self.has_jobs():  # from a state
            self.add_worker()
        if self.begin_reading():
            return self.read_input(True)
        return not self.scope.stopped

    @cython.final
    cdef bint begin_reading(self) noexcept:
        # If another thread has begun, that one will see whatever this one was woken for.
        cdef bint vacant
        with cython.critical_section(self):
            vacant, self.is_reading = not self.is_reading, True
        return vacant

    @cython.final
    cdef bint read_input(self, bint is_producer) except -1:
        # Returns whether the input goes on. If not, `is_reading` stays set.
        cdef bint over, full, pauses
        cdef WorkItem item, request
        cdef size_t in_bulk = 0
        cdef double began = 0
        while not self.scope.stopped:
            with cython.critical_section(self):
                over, request = self.input_over, self.request
                full = self.has_halted or self.held >= self.limit or (
                    self.cannot_afford(self.input_bytes) and self.held >= self.minimum
                )
                pauses = (full or not (is_producer or self.is_watched)) and not over
                self.is_reading = request is not None or not pauses
            if request is not None:
                self.answer(request)
                continue
            if over:
                break
            if pauses:
                if not full:
                    self.room.notify()
                return True
            item = WorkItem.__new__(WorkItem) if self.blank is None else self.blank
            self.feed.read(item)
            if self.admit(item):
                if in_bulk % ITEMS_PER_CHECK == 0:
                    self.check_bulk(&began)
                in_bulk += 1
            # Where marks are this far apart, yielding would cost more than the elements do.
            elif self.feed.stride < 64 or self.feed.position % 8 == 0:
                yield_to_interpreter()
        self.feed.reader.release()
        self.feed.reader = ENDED
        return False

    @cython.final
    cdef int answer(self, WorkItem request) except -1:
        self.feed.answer(request)
        with cython.critical_section(self):
            request.done = True
            if self.request is request:
                self.request = None
        self.ready.notify()
        return 0

    @cython.final
    cdef inline bint admit(self, WorkItem item) except -1:
        # Returns whether the queue is watched.
        cdef bint last = item.value is END, is_watched
        cdef bint done = last or item.failed or not self.needs_work
        item.done = done
        self.resize(item, bytes_in(item.value))
        with cython.critical_section(self):
            self.input_bytes = item.size
            if self.input_over:
                return False
            self.blank = self.spares
            if self.blank is not None:
                self.spares, self.blank.next = self.blank.next, None
            if self.tail is None:
                self.head = item
            else:
                self.tail.next = item
            self.tail = item
            self.held += 1
            self.input_over, self.has_halted = last, item.halts
            if not done:
                self.backlog += 1
                if self.unclaimed is None:
                    self.unclaimed = item
            is_watched = self.is_watched
            self.owes_ready |= done and is_watched
        if self.workers == 0 and not done:
            self.add_worker()
        if is_watched and not last:
            return True
        if done:
            self.ready.notify()
        self.work.notify()
        return False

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
    cdef inline WorkItem claim_locked(self):
        cdef WorkItem item = self.unclaimed, following
        if item is not None:
            following = item.next
            while following is not None and following.done:
                following = following.next
            self.unclaimed = following
            self.backlog -= 1
        return item

    @cython.final
    cdef inline void publish(self, WorkItem item) noexcept:
        cdef bint awaited
        self.resize(item, bytes_in(item.value))
        with cython.critical_section(self):
            item.done = True
            self.result_bytes = item.size
            awaited = item is self.head or not self.ordered or self.is_draining
            if self.is_watched:
                self.owes_ready, awaited = self.owes_ready or awaited, False
            if item.value is END:
                # Items are claimed in order, so all that are still unclaimed come after the end.
                self.input_over = True
                self.unclaimed = None
                self.backlog = 0
        if awaited:
            self.ready.notify()

    @cython.final
    cdef int publish_outcome(self, WorkItem item, bint failed, value) except -1:
        # Of a call that was made elsewhere.
        if not failed:
            item.value = value
        elif isinstance(value, OutOfRangeError):
            item.value = END
        else:
            item.fail(value)
            add_note(value, self.feed.place.stage, item.position)
        self.publish(item)
        return 0

    @cython.final
    cdef inline bint throttles_locked(self, WorkItem item, Py_ssize_t results) noexcept:
        # Whether work on this item has to wait, because the budget has no room for more results.
        if not self.cannot_afford(results * self.result_bytes) or item is None or self.is_draining:
            return False
        self.is_throttled = item.position >= self.head.position + self.minimum
        return self.is_throttled

    cdef object next_job_locked(self):
        # What a worker is to do: a job, None for nothing now, or END for nothing ever again.
        if self.throttles_locked(self.unclaimed, self.busy + 1):
            return None
        item = self.claim_locked()
        return END if item is None and self.input_over else item

    cdef int do_job(self, job) except -1:
        cdef WorkItem item = job
        cdef PyObject* argument = <PyObject*>item.value  # only to compare with
        try:
            item.value = self.call.transform(item.value)
            if self.secures_results and <PyObject*>item.value != argument and item.value is not END:
                item.value = secured(<PyObject*>item.value, 0)
        except BaseException as error:
            item.fail(error)
            add_note(error, self.feed.place.stage, item.position)
        self.publish(item)
        return 0

    cdef bint do_work(self) except -1:
        cdef bint was_busy = False, needs_worker, is_watched, is_low
        cdef size_t in_bulk = 0
        cdef double began = 0
        cdef Stopwatch stopwatch
        while not self.scope.stopped:
            job = None
            with cython.critical_section(self):
                # The tuner may have left more workers than it wants. The others do the work.
                if self.busy - was_busy < self.max_workers:
                    job = self.next_job_locked()
                self.busy += (job is not None and job is not END) - was_busy
                needs_worker = self.busy >= self.workers and self.workers < self.max_workers
                is_watched = self.is_watched
                is_low = self.workers_may_read and not (self.input_over or self.has_halted) and (
                    self.held < min(self.minimum, self.limit)
                )
            if is_low and not is_watched:  # The consumer may have woken this thread to read.
                self.room.notify()
            elif is_low and job is None and self.begin_reading():
                self.read_input(False)
                was_busy, began = False, 0
                continue
            if job is None or job is END:
                return job is None
            was_busy = True
            if needs_worker:
                self.add_worker()
            if not is_watched and self.has_jobs():
                self.work.notify()
            if self.record is None:
                self.do_job(job)
            else:
                stopwatch = Stopwatch()
                self.do_job(job)
                stopwatch.stop(self.record, 0, False)
            if not is_watched:
                yield_to_interpreter()
            elif in_bulk % ITEMS_PER_CHECK == 0:
                self.check_bulk(&began)
            in_bulk += is_watched
        return False

    cdef bint has_jobs(self) except -1:
        with cython.critical_section(self):
            return self.unclaimed is not None
