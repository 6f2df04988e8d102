# The consumer's side of a SharedQueue: starting its threads, taking items, and saving them.


@cython.internal
cdef class WorkQueue(SharedQueue):
    cdef ReadAhead read_ahead
    cdef list keep_alive  # the producer holds this strongly; see `stop`
    cdef Py_ssize_t extra  # the least read-ahead, beside two items for each worker
    cdef bint started
    cdef WorkItem spent  # the last item taken, to be used again
    # For AUTOTUNE:
    cdef object tuner
    cdef Py_ssize_t untuned, tune_after, waits

    def __cinit__(self, Reader consumer, Py_ssize_t workers, Py_ssize_t extra, bint ordered):
        self.room, self.work, self.ready = ThreadWakeup(), ThreadWakeup(), ThreadWakeup()
        self.scope = consumer.scope.branch((self.room, self.work, self.ready))
        self.feed = CheckpointFeed(consumer, self.scope)
        self.record = consumer.record
        self.keep_alive = []
        self.tune_after = 1 if workers == AUTOTUNE else PY_SSIZE_T_MAX
        if workers == AUTOTUNE:
            self.tuner = Tuner()
            workers = self.tuner.threads
        self.max_workers, self.needs_work = workers, workers > 0
        self.extra, self.ordered = extra, ordered
        self.feed.feeds_calls, self.feed.is_unordered = self.needs_work, not ordered
        self.set_read_ahead(ReadAhead(extra + 2 * workers, True))
        if self.record is not None:
            self.record.threads = max(workers, 1)
        if not ordered:
            consumer.ledger.forbid_replay()

    @cython.final
    cdef int set_read_ahead(self, ReadAhead read_ahead) except -1:
        self.read_ahead = read_ahead
        self.limit = self.minimum = read_ahead.size
        return 0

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
    cdef int start(self) except -1:
        self.feed.detach()
        self.workers_may_read = self.needs_work and self.feed.is_on_index_path()
        try:
            self.begin()
        except (RuntimeError, MemoryError) as error:
            self.abort(error)
        self.started = True
        return 0

    @cython.final
    cdef inline object take(self):
        # The next outcome, or PENDING.
        if self.untuned >= self.tune_after:
            self.tune()
        cdef WorkItem item = self.take_item()
        if item is None:
            return PENDING
        if item.value is END:
            return END
        self.untuned += 1
        if item.mark is not None:
            item.mark = None
        self.spent = item
        return item.outcome()

    @cython.final
    cdef inline WorkItem take_item(self):
        # None if none is ready. The last one stays in the queue.
        cdef WorkItem item, previous = None
        cdef bint is_throttled = False, is_low = True
        if not self.started:
            self.start()
        with cython.critical_section(self):
            if self.spent is not None:
                self.spent.next = self.spares
                self.spares, self.spent = self.spent, None
            item = self.head
            while not self.ordered and item is not None and not item.done:
                previous, item = item, item.next
            if item is None or not item.done:
                return None
            if item.halts:
                pass
            elif item.value is not END:
                if previous is None:
                    self.head = item.next
                else:
                    previous.next = item.next
                if item is self.tail:
                    self.tail = previous
                item.next = None
                self.held -= 1
                is_low = self.held < self.minimum
                is_throttled, self.is_throttled = self.is_throttled, False
            elif previous is not None:
                return None
        if item.halts:
            raise item.value
        self.feed.note_taken(item, previous is None)
        self.resize(item, 0)
        if self.read_ahead.note_element() and self.read_ahead.size != self.limit:
            self.set_limit(self.read_ahead.size)
        if not self.read_ahead.is_quick:
            self.room.notify()
        elif is_low:
            self.bulk_reader().notify()
        if is_throttled:
            self.work.notify()
        return item

    @cython.final
    cdef inline ThreadWakeup bulk_reader(self):
        return self.work if self.workers_may_read else self.room

    cdef int wait(self) except -1:
        if self.scope.stopped or self.scope.lost_in_fork():
            raise Stopped
        self.waits += self.busy >= self.max_workers or self.backlog > 0
        cdef Stopwatch stopwatch = None if self.record is None else Stopwatch()
        try:
            return self.watch() if self.read_ahead.is_quick else self.ready.wait()
        finally:
            if stopwatch is not None:
                stopwatch.stop(None, 0, False)

    @cython.final
    cdef int watch(self) except -1:
        cdef bint is_woken = False
        with cython.critical_section(self):
            self.is_watched = True
        try:
            is_woken = self.ready.wait(WATCH_MICROSECONDS, self.bulk_reader())
        finally:
            self.end_watch(False)
            if not is_woken:
                self.read_ahead.is_quick = False
                self.room.notify()
        return 0

    @cython.final
    cdef int tune(self) except -1:
        # Runs Python, and so has to come while no element is in hand.
        self.tune_after = self.tuner.note(self.untuned, self.waits)
        self.untuned = self.waits = 0
        cdef Py_ssize_t workers = self.tuner.threads
        if workers != self.max_workers:
            with cython.critical_section(self):
                self.max_workers = workers
            if self.record is not None:
                self.record.threads = workers
            self.follow_workers(workers)
            self.work.notify()
        return 0

    cdef int follow_workers(self, Py_ssize_t workers) except -1:
        self.read_ahead.set_least(self.extra + 2 * workers)
        self.set_limit(self.read_ahead.size)
        return 0

    @cython.final
    cdef void set_limit(self, Py_ssize_t limit) noexcept:
        with cython.critical_section(self):
            self.limit = limit
        self.room.notify()

    # States

    @cython.final
    cdef list items_before(self, uint64_t position):
        cdef list items = []
        with cython.critical_section(self):
            item = self.head
            while item is not None and (<WorkItem>item).position < position:
                items.append(item)
                item = (<WorkItem>item).next
        return items

    @cython.final
    cdef tuple save(self, bint brief):
        # The outcomes that come first, and the state of the feed from which the others follow.
        cdef WorkItem item, request
        cdef Saved saved
        self.check_sound()
        if not self.feed.is_detached:
            return [], self.feed.capture(brief)
        if self.feed.can_replay():
            saved = self.feed.replay(self.items_before(self.feed.reached))
            if brief or not saved.has_gaps:
                return [], saved
            try:
                return [], without_gaps(saved, self.ask_producer())
            except _HoldsValues:
                pass
        if brief:
            raise _HoldsValues
        request = self.ask_producer()
        outcomes = []
        for item in self.drain(request):
            if item.value is END:
                return outcomes, None
            if type(item.value) is not Halt:
                outcomes.append(self.outcome_to_hold(item))
        return outcomes, request.outcome()

    cdef list outcome_to_hold(self, WorkItem item):
        if item.halts:
            reason = f"it has lost an element to {item.value!r}"
            raise cannot_save(self.feed.place.stage, reason)
        return self.feed.outcome_to_hold(item, item.value, item.failed, self.feed.place.stage)

    @cython.final
    cdef WorkItem ask_producer(self):
        # Its answer has the full state of the feed. There is none once the end is queued.
        cdef WorkItem request = WorkItem()
        if not self.started:
            self.start()
        with cython.critical_section(self):
            self.request = request = None if self.input_over else request
        self.room.notify()
        while request is not None and not self.is_done(request):
            self.wait()
        return request

    @cython.final
    cdef list drain(self, WorkItem request):
        # The items from before that answer, when they are done.
        cdef WorkItem item
        cdef list items = []
        with cython.critical_section(self):
            self.is_draining = True
        try:
            self.work.notify()
            for item in self.items_before(UINT64_MAX if request is None else request.position):
                while not self.is_done(item):
                    self.wait()
                items.append(item)
                if item.value is END:
                    break
            return items
        finally:
            with cython.critical_section(self):
                self.is_draining = False

    @cython.final
    cdef bint is_done(self, WorkItem item) except -1:
        self.check_sound()
        with cython.critical_section(self):
            return item.done

    @cython.final
    cdef int check_sound(self) except -1:
        if self.has_failed:
            raise cannot_save(self.feed.place.stage, "its threads have failed")
        return 0
