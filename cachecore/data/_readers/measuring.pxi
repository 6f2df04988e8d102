# Measuring: the bytes of elements, the budget for read-ahead, and the profile.

DEFAULT_RAM_BUDGET = 256 << 20

cdef enum:
    MAX_SIZE_DEPTH = 6
    SIZE_SAMPLES = 32  # of a longer container, the other items are taken to be like these


cdef inline Py_ssize_t bytes_in(value) noexcept:
    return 0 if type(value) is int else estimate_bytes(value, 0)


def size_in_bytes(value):
    """About how much memory the arrays and text in a value take."""
    return bytes_in(value)


cdef Py_ssize_t estimate_bytes(value, int depth) noexcept:
    cdef type kind = type(value)
    if kind is int or kind is float or value is None or depth > MAX_SIZE_DEPTH:
        return 0
    if is_flat_array(value):
        return cnp.PyArray_NBYTES(<cnp.ndarray>value)
    if is_numpy_scalar(value):
        return 0
    try:
        return measure(value, depth + 1)
    except Exception:  # An element's own methods may do anything.
        return 0


cdef Py_ssize_t measure(value, int depth) except -1:
    cdef Py_ssize_t total = 0, seen = 0
    if isinstance(value, (bytes, str, bytearray)):
        return len(value)
    if type(value) is StoredRow:
        return cnp.PyArray_NBYTES((<StoredRow>value).buffer) // len((<StoredRow>value).buffer)
    if type(value) is BatchSlot:
        return estimate_bytes((<BatchSlot>value).element, depth)
    if type(value) is HeldMapping:
        return estimate_bytes((<HeldMapping>value).whole, depth)
    if isinstance(value, (tuple, list)):
        items = value
    elif isinstance(value, dict):
        items = value.values()
    elif cnp.PyArray_CheckExact(value):
        items = value.flat
    elif hasattr(type(value), "nbytes"):
        return max(0, value.nbytes)
    elif hasattr(type(value), "getbands"):  # an image of Pillow
        return value.width * value.height * len(value.getbands())
    elif hasattr(type(value), "__dataframe__") or not hasattr(value, "__dict__"):
        return sys.getsizeof(value)
    else:
        items = vars(value).values()
    for item in items:
        total += 8 + estimate_bytes(item, depth)
        seen += 1
        if seen == SIZE_SAMPLES and not isinstance(value, dict):
            return total // seen * len(items)
    return total


@cython.final
@cython.internal
cdef class Budget:
    """The bytes that all the threads of an iterator have read ahead, and how many they may."""

    cdef Py_ssize_t limit
    cdef Py_ssize_t used  # changed within the critical section; a stale reading does no harm

    cdef inline void charge(self, Py_ssize_t count) noexcept:
        with cython.critical_section(self):
            self.used += count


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
