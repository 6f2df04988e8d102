# The threaded readers, and the kinds of WorkQueue that they work through.


cdef class ThreadedReader(Reader):
    """The consumer's end of a WorkQueue. Nobody else refers to it, so it dies when that lets go."""

    cdef WorkQueue queue

    def __del__(self):
        self.release()

    cdef int release(self) except -1:
        if self.queue is not None:
            self.queue.stop()
        return 0

    @cython.final
    cdef int attach(self, WorkQueue queue, StageBase stage) except -1:
        self.queue = queue
        queue.input = open_reader(stage.inputs[0], queue.scope, self.depth + 1)
        return 0

    cdef object pull(self):
        while self.queue is not None:
            element = self.queue.take()
            if element is END:
                self.release()
                self.queue = None
            elif element is PENDING:
                self.queue.wait()
            else:
                return element
        return END


@cython.final
cdef class PrefetchReader(ThreadedReader):
    cdef int start(self, StageBase stage) except -1:
        read_ahead = ReadAhead(stage.keyword("buffer_size"), stage.keyword("grows"))
        return self.attach(WorkQueue(self.scope, read_ahead, 0, True), stage)


@cython.final
cdef class ParallelMapReader(ThreadedReader):
    cdef int start(self, StageBase stage) except -1:
        workers = stage.keyword("workers")
        ordered = stage.keyword("ordered")
        self.attach(WorkQueue(self.scope, ReadAhead(2 * workers, True), workers, ordered), stage)
        self.queue.call = Call(stage.keyword("function"), self.queue.scope)
        return 0


def _serve_executor(queue_ref, Wakeup wakeup not None, pending):
    try:
        _serve(queue_ref, wakeup, False)
    finally:
        pending.abandon()


@cython.final
@cython.internal
cdef class ExecutorQueue(WorkQueue):
    """Its one worker sends the items away in chunks and publishes what comes back."""

    cdef object sender

    cdef int begin(self) except -1:
        self.sender.prepare()
        return WorkQueue.begin(self)

    cdef int wait(self) except -1:
        # Taking items may have made a short chunk worth sending.
        self.work.notify()
        return WorkQueue.wait(self)

    cdef int spawn_worker(self) except -1:
        self.scope.threads.spawn(_serve_executor, weakref.ref(self), self.work, self.sender.pending)
        return 0

    cdef list claim_chunk(self):
        cdef Py_ssize_t size = self.sender.chunk_size
        cdef bint starving = self.sender.has_idle_worker()
        cdef list items = []
        with cython.critical_section(self):
            # A short chunk is worth its overhead only if the consumer is not what holds things up.
            starving &= self.held < self.limit or self.unclaimed is self.head
            if self.backlog >= size or self.input_over or starving:
                while self.unclaimed is not None and len(items) < size:
                    items.append(self.claim_locked())
        return items

    cdef bint do_work(self) except -1:
        cdef WorkItem item
        for items, outcomes in self.sender.collect():
            for item, (failed, value) in zip(items, outcomes):
                ends = failed and isinstance(value, OutOfRangeError)
                item.value = END if ends else value
                item.failed = failed and not ends
                self.publish(item)
        self.set_limit(self.sender.read_ahead())
        while not self.scope.stopped and self.sender.has_room():
            items = self.claim_chunk()
            if not items:
                break
            elements = [item.outcome() for item in items]
            self.sender.send(items, elements, self.work, self.scope.cancellation)
        return not self.scope.stopped


@cython.final
cdef class ExecutorMapReader(ThreadedReader):
    cdef int start(self, StageBase stage) except -1:
        sender = stage.make_sender(self.scope.context)
        cdef ExecutorQueue queue = ExecutorQueue(
            self.scope, ReadAhead(sender.read_ahead(), False), 1, stage.keyword("ordered")
        )
        queue.sender = sender
        return self.attach(queue, stage)


@cython.final
@cython.internal
cdef class InnerStream:
    """An inner dataset of a parallel interleave, and what has been read from it."""

    cdef Reader reader  # belongs to the worker that took the stream from the runnable queue
    cdef WorkItem head, tail
    cdef Py_ssize_t held
    cdef bint paused  # full, and so neither in that queue nor with a worker


@cython.final
@cython.internal
cdef class InterleaveQueue(WorkQueue):
    """Its items turn into streams, which the same workers then read, one element at a time."""

    cdef int depth
    # Guarded by the critical section, as are the streams' items:
    cdef object runnable
    cdef Py_ssize_t stream_limit

    def __cinit__(self):
        self.runnable = deque()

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
        try:
            result = self.call.on_element(item.value)
            stream.reader = open_result(result, "map_func", self.scope, self.depth)
        except BaseException as error:
            item.value = error
            item.failed = True
        else:
            item.value = stream
            with cython.critical_section(self):
                self.runnable.append(stream)
        self.publish(item)
        return 0

    cdef int read_stream(self, InnerStream stream) except -1:
        cdef WorkItem item = read_item(stream.reader)
        cdef bint last = item.value is END
        if last:
            stream.reader = ENDED
        with cython.critical_section(self):
            if stream.head is None:
                stream.head = item
            else:
                stream.tail.next = item
            stream.tail = item
            stream.held += 1
            if not last:
                stream.paused = stream.held >= self.stream_limit
                if not stream.paused:
                    self.runnable.append(stream)
        self.ready.notify()
        return 0

    cdef object take_from(self, InnerStream stream):
        cdef WorkItem item
        cdef bint woken
        with cython.critical_section(self):
            item = stream.head
            if item is None:
                return PENDING
            stream.head, item.next = item.next, None
            if stream.head is None:
                stream.tail = None
            stream.held -= 1
            woken = stream.paused and stream.held < self.stream_limit
            if woken:
                stream.paused = False
                self.runnable.append(stream)
        if woken:
            self.work.notify()
        return item.outcome()


@cython.final
cdef class ParallelInterleaveReader(InterleaveReader):
    cdef InterleaveQueue queue
    cdef ReadAhead read_ahead  # of all the streams in the cycle together
    cdef Py_ssize_t cycle_length
    cdef Py_ssize_t stalls  # slots in a row that had nothing

    def __del__(self):
        self.release()

    cdef int release(self) except -1:
        if self.queue is not None:
            self.queue.stop()
        return 0

    cdef int start(self, StageBase stage) except -1:
        self.cycle_length = stage.keyword("cycle_length")
        self.block_length = stage.keyword("block_length")
        self.slots = [None] * self.cycle_length
        self.read_ahead = ReadAhead(2 * self.block_length * self.cycle_length, True)
        self.queue = InterleaveQueue(
            self.scope,
            ReadAhead(self.cycle_length, False),
            stage.keyword("workers"),
            stage.keyword("ordered"),
        )
        self.queue.stream_limit = 2 * self.block_length
        self.queue.depth = self.depth + 1
        self.queue.call = Call(stage.keyword("function"), self.queue.scope)
        self.queue.input = open_reader(stage.inputs[0], self.queue.scope, self.depth + 1)
        return 0

    cdef object fill(self):
        stream = self.queue.take()
        if stream is not PENDING:
            self.stalls = 0
        return stream

    cdef object read(self, slot):
        element = self.queue.take_from(slot)
        if element is PENDING:
            return element
        self.stalls = 0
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
            self.queue.wait()
        return 0

    cdef object pull(self):
        self.stalls = 0
        element = InterleaveReader.pull(self)
        if element is END:
            self.release()
        return element
