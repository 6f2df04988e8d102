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
        return queue.feed.attach(securing(queue.feed.place.open(stage.inputs[0])))

    cdef Saved save(self, bint brief):
        if self.queue is None:
            return None
        held, source = self.queue.save(brief)
        saved = new_saved(self.stage, self.position + len(held), [source], None, brief)
        return holding(self.stage, self.position, held, saved)

    cdef int restore(self, Saved saved, list later) except -1:
        return self.queue.feed.restore(saved.inputs[0], later)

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
        cdef WorkQueue queue = WorkQueue(self, 0, 0, True)
        queue.set_read_ahead(ReadAhead(stage.keyword("buffer_size"), stage.keyword("grows")))
        return self.attach(queue, stage)


@cython.final
cdef class ParallelMapReader(ThreadedReader):
    cdef int start(self, StageBase stage) except -1:
        self.attach(WorkQueue(self, stage.keyword("workers"), 0, self.is_ordered()), stage)
        self.queue.call = new_map_call(stage, self.queue.scope)
        self.queue.secures_results = True
        return 0


def _serve_elsewhere(queue_ref, ThreadWakeup wakeup not None, pending):
    # For a worker whose calls run on an executor or a loop.
    try:
        _serve(queue_ref, wakeup, False)
    finally:
        pending.abandon()


@cython.final
@cython.internal
cdef class ExecutorQueue(WorkQueue):
    """Its one worker sends the items away in chunks and publishes what comes back."""

    cdef object sender
    cdef list returned  # the worker's: items that a chunk left undone, the oldest last

    def __cinit__(self):
        self.returned = []

    cdef int begin(self) except -1:
        self.sender.prepare()
        return WorkQueue.begin(self)

    cdef int wait(self) except -1:
        # Taking items may have made a short chunk worth sending.
        self.work.notify()
        return WorkQueue.wait(self)

    cdef int spawn_worker(self) except -1:
        pending = self.sender.pending
        self.scope.threads.spawn(_serve_elsewhere, weakref.ref(self), self.work, pending)
        return 0

    cdef list claim_chunk(self):
        cdef Py_ssize_t size = self.sender.chunk_size
        cdef Py_ssize_t results = size * (len(self.sender.pending) + 1)
        cdef bint starving = self.sender.has_idle_worker()
        cdef list items = []
        with cython.critical_section(self):
            if self.returned:
                if not self.throttles_locked(self.returned[-1], results):
                    while self.returned and len(items) < size:
                        items.append(self.returned.pop())
                return items
            if self.throttles_locked(self.unclaimed, results):
                return items
            # A short chunk is worth its overhead only if the consumer is not what holds things up.
            starving &= self.held < self.limit or self.unclaimed is self.head
            if self.backlog >= size or self.input_over or starving or self.is_draining:
                while self.unclaimed is not None and len(items) < size:
                    items.append(self.claim_locked())
        return items

    cdef int receive(self, list items, list outcomes, list undone) except -1:
        cdef WorkItem item
        for item, (failed, value) in zip(items, outcomes):
            self.publish_outcome(item, failed, value)
        if undone:
            for item, element in zip(items[len(outcomes):], undone):
                item.value = element
                self.returned.append(item)
            self.returned.sort(key=_position_of, reverse=True)
        return 0

    cdef bint do_work(self) except -1:
        cdef WorkItem item
        for items, outcomes, undone, seconds in self.sender.collect():
            if self.record is not None:
                self.record.add(0, seconds, 0)
            self.receive(items, outcomes, undone)
        self.set_limit(self.sender.read_ahead())
        while not self.scope.stopped and self.sender.has_room():
            items = self.claim_chunk()
            if not items:
                break
            elements = [item.outcome() for item in items]
            self.sender.send(items, elements, self.work, self.scope.cancellation)
        return not self.scope.stopped


def _position_of(WorkItem item not None):
    return item.position


@cython.final
cdef class ExecutorMapReader(ThreadedReader):
    cdef int start(self, StageBase stage) except -1:
        sender = stage.make_sender(self.scope.context)
        cdef ExecutorQueue queue = ExecutorQueue(self, 1, 0, self.is_ordered())
        queue.set_read_ahead(ReadAhead(sender.read_ahead(), False))
        if self.record is not None:
            self.record.threads = sender.workers
        queue.sender = sender
        return self.attach(queue, stage)
