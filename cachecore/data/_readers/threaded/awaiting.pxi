# The `map` of an async function. Its calls are tasks, which `_parallel/event_loop.py` runs.


@cython.final
@cython.internal
cdef class AwaitingQueue(WorkQueue):
    """The loop claims its items, and `busy` counts the tasks.

    Its one worker only passes wakings on to the loop, and at the end sees the tasks out.
    """

    cdef object calls
    cdef Py_ssize_t max_calls

    cdef int begin(self) except -1:
        self.calls.prepare(self.scope.threads)
        return WorkQueue.begin(self)

    cdef int spawn_worker(self) except -1:
        self.scope.threads.spawn(_serve_elsewhere, weakref.ref(self), self.work, self.calls.tasks)
        return 0

    cdef bint do_work(self) except -1:
        cdef bint can_start
        with cython.critical_section(self):
            # Otherwise the next call to end will look.
            can_start = self.unclaimed is not None and self.busy < self.max_calls
        if can_start:
            self.calls.on_loop(self.start_calls)
        return not self.scope.stopped

    def start_calls(self):
        while not self.scope.stopped:
            job = None
            with cython.critical_section(self):
                if self.busy < self.max_calls:
                    job = self.next_job_locked()
                self.busy += job is not None and job is not END
            if job is None or job is END:
                break
            self.calls.start((<WorkItem>job).outcome(), self.end_call, job)

    def end_call(self, WorkItem item not None, bint failed, value, double seconds):
        if self.scope.stopped:
            return
        if self.record is not None:
            self.record.add(0, seconds, 0)
        self.publish_outcome(item, failed, value)
        with cython.critical_section(self):
            self.busy -= 1
        self.start_calls()


@cython.final
cdef class AsyncMapReader(ThreadedReader):
    cdef int start(self, StageBase stage) except -1:
        cdef AwaitingQueue queue = AwaitingQueue(self, 1, 0, self.is_ordered())
        queue.calls, queue.max_calls = stage.make_calls(self.scope.context), stage.max_calls
        queue.set_read_ahead(ReadAhead(2 * queue.max_calls, False))
        if self.record is not None:
            self.record.threads = queue.max_calls
        return self.attach(queue, stage)
