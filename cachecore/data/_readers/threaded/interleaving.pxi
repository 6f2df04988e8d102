# The threaded `interleave`.


@cython.final
@cython.internal
cdef class InnerStream(Inner):
    """An inner dataset of a parallel interleave, and what has been read from it."""

    cdef CheckpointFeed feed  # its reader belongs to the worker that is running the stream
    cdef WorkItem head, tail
    cdef WorkItem request  # for the state of the feed
    cdef Py_ssize_t held
    cdef bint paused  # full, and so neither in that queue nor with a worker
    cdef bint ended

    cdef int open_in_feed(self, tuple seeds, uint64_t number) except -1:
        self.open(self.feed.place, seeds, number)
        self.feed.attach(securing(self.reader))
        self.reader = None
        return 0


@cython.final
@cython.internal
cdef class InterleaveQueue(WorkQueue):
    """Its items turn into streams, which the same workers then read, one element at a time."""

    cdef tuple seeds
    cdef SeedLedger outer_ledger  # the consumer's, which workers use only to forbid replay
    cdef Py_ssize_t stream_minimum
    # Guarded by the critical section, as are the streams' items:
    cdef object runnable
    cdef Py_ssize_t stream_limit
    cdef Py_ssize_t stream_bytes  # of the last element

    def __cinit__(self):
        self.runnable = deque()

    cdef int follow_workers(self, Py_ssize_t workers) except -1:
        return 0

    cdef object next_job_locked(self):
        # The queue's bound makes items scarce, so putting them first starves no stream.
        if self.unclaimed is not None:
            return self.claim_locked()
        return self.runnable.popleft() if self.runnable else None

    cdef bint has_jobs(self) except -1:
        with cython.critical_section(self):
            return self.unclaimed is not None or len(self.runnable) > 0

    cdef int do_job(self, job) except -1:
        return self.open_stream(job) if type(job) is WorkItem else self.read_stream(job)

    cdef int open_stream(self, WorkItem item) except -1:
        cdef InnerStream stream = InnerStream()
        item.inner = stream
        try:
            stream.make(self.call, item.value)
            item.value = None
            # Passes of a Dataset that others use too have to be counted in order, by the consumer.
            if not self.is_shared(stream):
                self.open_apart(stream, item.position)
                self.run_stream(stream)
        except BaseException as error:
            item.fail(error)
            add_note(error, self.feed.place.stage, item.position)
        self.publish(item)
        return 0

    cdef bint is_shared(self, InnerStream stream) except -1:
        cdef uint64_t began = self.feed.place.ledger.origins.began
        is_older = any([(<StageVariable>each).serial <= began for each in stream.stage.variables()])
        return is_older or len(fixed_since(stream.stage, began)) > 0

    cdef int open_apart(self, InnerStream stream, uint64_t number) except -1:
        stream.feed = CheckpointFeed(self.feed.place, self.scope)
        cdef SeedLedger ledger = stream.feed.place.ledger
        ledger.outer, ledger.is_detached, stream.feed.reports = self.outer_ledger, True, False
        # Its own inner datasets may be shared. They get passes that no other stream gets.
        ledger.head_start = number << 32
        return stream.open_in_feed(self.seeds, number)

    cdef int run_stream(self, InnerStream stream) except -1:
        stream.feed.detach()
        with cython.critical_section(self):
            self.runnable.append(stream)
        self.work.notify()
        return 0

    cdef int read_stream(self, InnerStream stream) except -1:
        cdef WorkItem item = None, request
        cdef bint last = False
        with cython.critical_section(self):
            request = stream.request
        if request is not None:
            stream.feed.answer(request)
        else:
            item = WorkItem.__new__(WorkItem)
            stream.feed.read(item)
            self.resize(item, bytes_in(item.value))
            last = item.value is END
            if last:
                stream.feed.reader = ENDED
        with cython.critical_section(self):
            if item is None:
                request.done = True
                if stream.request is request:
                    stream.request = None
            else:
                if stream.head is None:
                    stream.head = item
                else:
                    stream.tail.next = item
                stream.tail = item
                stream.held += 1
                stream.ended = last
                self.stream_bytes = item.size
            if not last:
                stream.paused = stream.request is None and self.is_full_locked(stream)
                if not stream.paused:
                    self.runnable.append(stream)
        self.ready.notify()
        return 0

    cdef inline bint is_full_locked(self, InnerStream stream) noexcept:
        if stream.tail is not None and stream.tail.halts:
            return True
        return stream.held >= self.stream_limit or (
            self.cannot_afford((self.busy + 1) * self.stream_bytes)
            and stream.held >= self.stream_minimum
        )

    cdef object take_from(self, InnerStream stream):
        cdef WorkItem item
        cdef bint woken
        with cython.critical_section(self):
            item = stream.head
            if item is None:
                return PENDING
            if not item.halts:
                stream.head, item.next = item.next, None
                if stream.head is None:
                    stream.tail = None
                stream.held -= 1
            woken = stream.paused and not self.is_full_locked(stream)
            if woken:
                stream.paused = False
                self.runnable.append(stream)
        if woken:
            self.work.notify()
        if item.halts:
            raise item.value
        stream.feed.note_taken(item, True)
        self.resize(item, 0)
        return item.outcome()

    cdef list outcome_to_hold(self, WorkItem item):
        # A stream that is in no slot yet is saved as the element that it is made from.
        if item.inner is None:
            return self.feed.outcome_to_hold(item, item.value, True, self.feed.stage)
        return self.feed.outcome_to_hold(item, item.inner.argument, False, self.feed.stage)

    cdef Saved save_stream(self, InnerStream stream, bint brief):
        cdef CheckpointFeed feed = stream.feed
        cdef WorkItem item, request
        cdef Saved saved
        if not feed.is_detached:
            return feed.capture(brief)
        if feed.can_replay():
            saved = feed.replay([])
            if brief or not saved.has_gaps:
                return saved
            try:
                return without_gaps(saved, self.ask_worker(stream))
            except _HoldsValues:
                pass
        if brief:
            raise _HoldsValues
        request = self.ask_worker(stream)
        items, outcomes = [], []
        with cython.critical_section(self):
            item = stream.head
            while item is not None and (request is None or item.position < request.position):
                items.append(item)
                item = item.next
        for item in items:
            if item.value is END:
                return holding(feed.stage, feed.reached, outcomes, None)
            if not item.halts:
                outcomes.append(feed.outcome_to_hold(item, item.value, item.failed, feed.stage))
        return holding(feed.stage, feed.reached, outcomes, request.outcome())

    cdef WorkItem ask_worker(self, InnerStream stream):
        # As `ask_producer`, for the feed of a stream.
        cdef WorkItem request = WorkItem()
        if not self.started:  # Ctrl-C came between this stream's start and the threads'.
            self.start()
        with cython.critical_section(self):
            stream.request = request
            if stream.paused:
                stream.paused = False
                self.runnable.append(stream)
        self.work.notify()
        while not (self.is_done(request) or stream.ended):
            self.wait()
        return request if self.is_done(request) else None


@cython.final
cdef class ParallelInterleaveReader(InterleaveReader):
    cdef InterleaveQueue queue
    cdef ReadAhead read_ahead  # of all the streams in the cycle together
    cdef Py_ssize_t cycle_length
    cdef Py_ssize_t stalls  # slots in a row that had nothing
    cdef WorkItem in_hand  # whose stream Ctrl-C kept from being opened
    cdef list restored  # streams from a state, which start with the threads

    def __del__(self):
        self.release()

    cdef int release(self) except -1:
        if self.queue is not None:
            self.queue.stop()
        return 0

    cdef int start(self, StageBase stage) except -1:
        self.configure(stage)
        self.restored = []
        self.queue = InterleaveQueue(self, stage.keyword("workers"), 0, self.is_ordered())
        self.queue.outer_ledger, self.queue.seeds = self.ledger, self.seeds
        self.queue.call = Call(stage.keyword("function"), self.queue.scope)
        self.fit_cycle(len(self.slots))
        return self.queue.feed.attach(securing(self.queue.feed.place.open(stage.inputs[0])))

    cdef int fit_cycle(self, Py_ssize_t cycle_length) except -1:
        self.cycle_length = cycle_length
        self.read_ahead = ReadAhead(2 * self.block_length * cycle_length, True)
        self.queue.set_read_ahead(ReadAhead(cycle_length, False))
        self.queue.stream_limit = self.queue.stream_minimum = 2 * self.block_length
        return 0

    cdef object fill(self):
        cdef WorkItem item = self.in_hand if self.in_hand is not None else self.queue.take_item()
        self.in_hand = None
        if item is None:
            return PENDING
        self.stalls = 0
        if item.value is END:
            return END
        item.outcome()
        cdef InnerStream stream = item.inner
        if stream.feed is None:
            try:
                self.sharded = self.vary_shards(stream.stage)
                self.open_in_turn(stream, item.position)
                self.queue.run_stream(stream)
            except BaseException:
                if is_interrupted():
                    self.in_hand, stream.feed = item, None
                raise
        return stream

    cdef int open_in_turn(self, InnerStream stream, uint64_t number) except -1:
        stream.feed = CheckpointFeed(self, self.queue.scope)
        return stream.open_in_feed(self.seeds, number)

    cdef object read(self, slot):
        if self.queue.untuned >= self.queue.tune_after:
            self.queue.tune()
        element = self.queue.take_from(slot)
        if element is PENDING:
            return element
        self.stalls = 0
        self.queue.untuned += 1
        if self.read_ahead.note_element():
            with cython.critical_section(self.queue):
                self.queue.stream_limit = self.read_ahead.size // self.cycle_length
        return element

    cdef int stall(self) except -1:
        self.stalls += 1
        if not self.queue.ordered:
            self.move_on()
        if self.queue.ordered or self.stalls >= len(self.slots):
            self.stalls = 0
            if self.queue.has_failed:  # before any worker could read the streams of a state
                self.slots = []
                self.queue.take()
            self.queue.wait()
        return 0

    cdef object pull(self):
        self.stalls = 0
        while self.restored:
            self.queue.run_stream(self.restored[-1])
            self.restored.pop()
        if not self.queue.started:
            self.queue.start()
        element = InterleaveReader.pull(self)
        if element is END:
            self.release()
        return element

    cdef Saved save(self, bint brief):
        return InterleaveReader.save(self, brief) if self.slots else None

    cdef Saved save_input(self, bint brief):
        if self.input_ended:
            return None
        if brief and self.in_hand is not None:
            raise _HoldsValues
        held, source = self.queue.save(brief)
        position = self.queue.feed.reached
        if self.in_hand is not None:
            held, position = [self.queue.outcome_to_hold(self.in_hand), *held], position - 1
        return holding(self.queue.feed.stage, position, held, source)

    cdef Saved save_slot(self, slot, bint brief):
        return (<Inner>slot).described(self.queue.save_stream(slot, brief), brief)

    cdef int restore_input(self, Saved saved, list later) except -1:
        self.queue.seeds = self.seeds
        self.fit_cycle(max(len(self.slots), 1))
        return self.queue.feed.restore(saved.inputs[0], later)

    cdef object restore_slot(self, Saved saved, argument, list later):
        cdef InnerStream stream = InnerStream()
        stream.make_again(self.queue.call, argument, self.stage, saved.position)
        if self.queue.is_shared(stream):
            self.open_in_turn(stream, saved.position)
        else:
            self.queue.open_apart(stream, saved.position)
        check_pipeline(saved, stream.stage)
        stream.feed.restore(saved.inputs[0], later)
        self.restored.append(stream)
        return stream
