# The figures of a profile, and the timing that gives them.


@cython.final
@cython.internal
cdef class Record:
    """The figures of one stage, or of the like stages of one stage's inner datasets."""

    cdef str name
    cdef int depth
    cdef bint is_shown
    cdef dict siblings  # all the records of this pipeline, this one among them
    cdef dict inner  # those of its inner datasets
    cdef Record owner  # the stage whose inner dataset this is in, or None
    # Guarded by the critical section:
    cdef Py_ssize_t elements, threads, held_bytes, most_bytes
    cdef double seconds, waited

    cdef Record beside(self, StageBase stage):
        return record_in(self.siblings, stage, self.owner)

    cdef void add(self, Py_ssize_t elements, double seconds, double waited) noexcept:
        with cython.critical_section(self):
            self.elements += elements
            self.seconds += seconds
            self.waited += waited

    cdef void hold(self, Py_ssize_t count) noexcept:
        with cython.critical_section(self):
            self.held_bytes += count
            self.most_bytes = max(self.most_bytes, self.held_bytes)

    cdef list report(self, Py_ssize_t outer_threads):
        cdef Record record
        threads = max(self.threads, 1)
        if not self.threads and self.owner is not None:
            threads = outer_threads
        rows = []
        for record in sorted(self.inner.copy().values(), key=_depth_of):
            rows += record.report(threads)
        figures = self.elements, self.seconds, self.waited, threads, self.most_bytes
        return [*rows, StageProfile(self.name, *figures)] if self.is_shown else rows


def _depth_of(Record record not None):
    return record.depth


cdef Record record_in(dict records, StageBase stage, Record owner):
    key = stage if owner is None else (stage.operation, stage.name, stage.depth)
    cdef Record record = records.get(key)
    if record is None:
        record = Record.__new__(Record)
        record.name = ("" if owner is None else f"{owner.name}/") + (stage.name or stage.operation)
        record.depth, record.siblings, record.inner, record.owner = stage.depth, records, {}, owner
        record.is_shown = stage.is_profiled
        record = records.setdefault(key, record)
    return record


@cython.final
@cython.internal
cdef class Stopwatch:
    """Times a stage's own work: all until `stop`, but what other stopwatches of the thread time."""

    cdef double began, outer_nested

    def __cinit__(self):
        self.outer_nested = THIS_THREAD.timed_seconds
        THIS_THREAD.timed_seconds = 0.0
        self.began = perf_counter()

    cdef int stop(self, Record record, Py_ssize_t elements, bint is_awaited) except -1:
        cdef double seconds = perf_counter() - self.began, nested = THIS_THREAD.timed_seconds
        THIS_THREAD.timed_seconds = self.outer_nested + seconds
        if record is not None:
            record.add(elements, seconds - nested, nested if is_awaited else 0)
        return 0
