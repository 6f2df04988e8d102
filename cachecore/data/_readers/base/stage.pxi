# What readers need of a stage and of a Dataset, kept in C so that opening one runs no Python.

cdef enum:
    # Opening, pulling and freeing recurse once for each reader, on stacks as small as 512 KiB.
    MAX_DEPTH = 1000

cdef enum:
    # The bits of a stage's `indexing`. It has any only if all its inputs do, and then theirs too.
    PASSES_INDICES = 1
    HOLDS_OR_DROPS = 2
    HAS_TUPLES = 4
    FROM_ARRAYS = 8
    FROM_SEQUENCE = 16


class Indexing(enum.IntEnum):
    """What a stage is to the index path."""

    NONE = 0
    PLAIN = PASSES_INDICES
    SELECTS = PASSES_INDICES | HOLDS_OR_DROPS
    ZIPS = PASSES_INDICES | HAS_TUPLES
    ARRAYS = PASSES_INDICES | FROM_ARRAYS
    SEQUENCE = PASSES_INDICES | FROM_SEQUENCE


cdef int check_depth(int depth) except -1:
    if depth > MAX_DEPTH:
        raise InvalidArgumentError(f"a pipeline may be at most {<int>MAX_DEPTH} stages deep")
    return 0


cdef class StageBase:
    """The storage of a `Stage`, which documents it and defines the attributes that it looks up."""

    cdef readonly tuple inputs
    cdef readonly object name
    cdef readonly object cardinality
    cdef list keywords  # names and values in turn; the stage's __dict__ has them too
    cdef type reader_class
    cdef int depth  # of the deepest chain of inputs
    cdef readonly int indexing
    cdef Py_ssize_t ram_budget  # the keyword of the last stage that has one, or 0
    cdef object ordered  # the same of the stages that have `settings`, or None
    cdef readonly bint is_lent  # `lends`, or where that is None, the same of any input
    cdef readonly bint has_variables  # itself or in its inputs
    cdef bint reshuffles  # whether its order is another in each pass, as far as the stages tell
    cdef readonly bint shares_order  # whether a `shard` divides such an order among ranks
    cdef dict all_variables  # None until they are needed

    def define(self, tuple inputs not None, name, /, **keywords):
        """Completes the stage. Its `__init__` ends with this, which costs less than `super()`."""
        if self.inputs is not None:
            raise TypeError("a stage is immutable")
        if name is not None:
            check_text(name, "name")
        self.store(inputs, name, keywords)
        self.cardinality = self.compute_cardinality()

    @property
    def input(self):
        """The first input, which for most stages is the only one."""
        return self.inputs[0]

    @classmethod
    def from_keywords(cls, tuple inputs not None, name, dict keywords not None, cardinality):
        """A stage from values that were checked before, without its `__init__`."""
        return new_stage(cls, inputs, name, keywords, cardinality)

    def __setattr__(self, attribute, value):
        raise AttributeError("a stage is immutable")

    def __delattr__(self, attribute):
        raise AttributeError("a stage is immutable")

    @cython.final
    cdef int store(self, tuple inputs, name, dict keywords) except -1:
        cdef StageBase source
        cdef int levels
        self.indexing = self.index_role
        for each in inputs:
            source = <StageBase?>each
            levels = 0 if type(source) is type(self) and self.joins_runs else self.levels
            self.depth = max(self.depth, source.depth + levels)
            self.has_variables |= source.has_variables
            self.reshuffles |= source.reshuffles
            self.shares_order |= source.shares_order
            self.is_lent |= source.is_lent
            self.ram_budget = source.ram_budget or self.ram_budget
            if source.ordered is not None:
                self.ordered = source.ordered
            if self.indexing:
                self.indexing = source.indexing and (source.indexing | self.indexing)
        check_depth(self.depth)
        self.inputs = inputs
        self.name = name
        self.keywords = []
        for keyword, value in keywords.items():
            self.keywords.append(keyword)
            self.keywords.append(value)
            self.has_variables |= self.varies_with(value)
        self.ram_budget = keywords.get("ram_budget") or self.ram_budget
        if "settings" in keywords and keywords["ordered"] is not None:
            self.ordered = keywords["ordered"]
        PyObject_GenericSetDict(self, keywords, NULL)
        self.reader_class = self.compiled_reader
        if self.has_variables:
            if (reorders := self.reorders) is not None:
                self.reshuffles = reorders
            self.shares_order = self.reshuffles and (self.shares_order or self.divides)
        if (lends := self.lends) is not None:
            self.is_lent = lends
        return 0

    @cython.final
    cdef inline bint varies_with(self, value) noexcept:
        # What a cache holds depends on the pass only if its input does.
        if type(value) is CacheStorage:
            return self.has_variables
        return isinstance(value, StageVariable)

    @cython.final
    cdef object variables(self):
        # Those of the whole pipeline, in order, as the keys of a dict.
        cdef StageBase stage
        cdef dict found = {}
        if not self.has_variables:
            return found
        with cython.critical_section(self):
            known = self.all_variables
        if known is not None:
            return known
        for stage in in_order(self):
            for _, value in sorted(vars(stage).items()):
                if stage.varies_with(value):
                    found[value] = None
        with cython.critical_section(self):
            if self.all_variables is None:
                self.all_variables = found
        return found

    @cython.final
    cdef inline object keyword(self, str name):
        # Names written in source are interned. Finding one by address is far quicker than a
        # lookup, which would be a good part of opening a small inner dataset.
        cdef PyObject** items = tuple_items(self.keywords)
        cdef Py_ssize_t index
        for index in range(0, len(self.keywords), 2):
            if items[index] == <PyObject*>name:
                return <object>items[index + 1]
        return getattr(self, name)


cdef StageBase new_stage(type kind, tuple inputs, name, dict keywords, cardinality):
    cdef StageBase stage = kind.__new__(kind)
    stage.store(inputs, name, keywords)
    stage.cardinality = cardinality
    return stage


cdef class DatasetBase:
    """The storage of a `Dataset`: the last stage of its pipeline."""

    cdef StageBase stage

    @property
    def _stage(self):
        return stage_of(self)

    @classmethod
    def _from_stage(cls, StageBase stage not None):
        return new_dataset(cls, stage)


cdef DatasetBase new_dataset(type kind, StageBase stage):
    cdef DatasetBase dataset = kind.__new__(kind)
    dataset.stage = stage
    return dataset


cdef StageBase stage_of(dataset):
    if not isinstance(dataset, DatasetBase) or (<DatasetBase>dataset).stage is None:
        raise TypeError("a Dataset must come from a source such as Dataset.from_iterable")
    return (<DatasetBase>dataset).stage
