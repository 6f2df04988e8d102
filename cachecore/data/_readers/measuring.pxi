# Measuring: the bytes of elements, the budget for read-ahead, and the profile.

DEFAULT_RAM_BUDGET = 256 << 20

cdef enum:
    # An element may refer to anything, itself included, so looking into it has to be bounded.
    MAX_SIZE_DEPTH = 8
    MAX_SIZE_VISITS = 4096  # at each depth: the items of a container share what it may have
    # Of a longer container, the other items are taken to be like these.
    SEQUENCE_SAMPLES = 32
    FIELD_SAMPLES = 512

# A lazy or broadcast array may claim any size, and sums of sizes must not overflow.
cdef double MAX_ELEMENT_BYTES = min(2.0**38, PY_SSIZE_T_MAX / 4096.0)


cdef inline Py_ssize_t bytes_in(value) noexcept:
    if type(value) is int:
        return 0
    return <Py_ssize_t>min(estimate_bytes(value, 0, MAX_SIZE_VISITS), MAX_ELEMENT_BYTES)


def size_in_bytes(value):
    """About how much memory the arrays and text in a value take."""
    return bytes_in(value)


cdef double estimate_bytes(value, int depth, Py_ssize_t visits) noexcept:
    cdef type kind = type(value)
    if kind is int or kind is float or value is None:
        return 0
    if kind is str or kind is bytes:
        return len(value)
    if is_flat_array(value):
        return cnp.PyArray_NBYTES(<cnp.ndarray>value)
    if is_numpy_scalar(value) or depth > MAX_SIZE_DEPTH:
        return 0
    try:
        return measure(value, depth + 1, visits)
    except Exception:  # An element's own methods may do anything.
        return 0


cdef double measure(value, int depth, Py_ssize_t visits) except -1:
    cdef Py_ssize_t samples = SEQUENCE_SAMPLES
    cdef double total = 0
    if isinstance(value, (tuple, list, set, frozenset)) or type(value) is DEQUE:
        items = value
    elif isinstance(value, dict):
        items, samples = value.values(), FIELD_SAMPLES
    elif isinstance(value, (bytes, str, bytearray)):
        return len(value)
    elif type(value) is StoredRow:
        return cnp.PyArray_NBYTES((<StoredRow>value).buffer) // len((<StoredRow>value).buffer)
    elif type(value) is BatchSlot:
        return estimate_bytes((<BatchSlot>value).element, depth, visits)
    elif type(value) is HeldMapping:
        return estimate_bytes((<HeldMapping>value).whole, depth, visits)
    elif cnp.PyArray_CheckExact(value):
        items = value.flat
    elif isinstance(value, SHARED_KINDS):
        return 0
    elif hasattr(type(value), "nbytes"):
        return max(0, int(value.nbytes))
    elif hasattr(type(value), "getbands"):  # an image of Pillow
        return max(0, value.width * value.height * len(value.getbands()))
    elif hasattr(type(value), "__dataframe__") or not (
        hasattr(value, "__dict__") or hasattr(type(value), "__slots__")
    ):
        return sys.getsizeof(value)
    else:
        items, samples = gc.get_referents(value), FIELD_SAMPLES
    cdef Py_ssize_t count = len(items)
    samples = min(samples, visits, count)
    for item in items if samples == count else islice(items, samples):
        total += 8 + estimate_bytes(item, depth, visits // samples)
    return total * count / samples if samples else 0


cdef tuple SHARED_KINDS = (type, ModuleType, FunctionType, DatasetBase)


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
