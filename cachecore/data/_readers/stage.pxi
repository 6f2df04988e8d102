# What readers need of a stage and of a Dataset, kept in C so that opening one runs no Python.

cdef enum:
    # Opening, pulling and freeing recurse once for each reader, on stacks as small as 512 KiB.
    MAX_DEPTH = 1000


cdef int check_depth(int depth) except -1:
    if depth > MAX_DEPTH:
        raise InvalidArgumentError(f"a pipeline may be at most {<int>MAX_DEPTH} stages deep")
    return 0


cdef class StageBase:
    """The storage of a `Stage`, which documents it and defines the attributes that it looks up."""

    cdef readonly tuple inputs
    cdef readonly object name
    cdef readonly object cardinality
    cdef dict keywords  # also the stage's __dict__, so that they are its attributes
    cdef type reader_class
    cdef int depth  # of the deepest chain of inputs

    def __init__(self, tuple inputs not None, name, /, **keywords):
        if self.inputs is not None:
            raise TypeError("a stage is immutable")
        if name is not None and not isinstance(name, str):
            check_text(name, "name")
        self.define(inputs, name, keywords)
        self.cardinality = self.compute_cardinality()

    @classmethod
    def from_keywords(cls, tuple inputs not None, name, dict keywords not None, cardinality):
        """A stage from values that were checked before, without its `__init__`."""
        return new_stage(cls, inputs, name, keywords, cardinality)

    def __setattr__(self, attribute, value):
        raise AttributeError("a stage is immutable")

    def __delattr__(self, attribute):
        raise AttributeError("a stage is immutable")

    @cython.final
    cdef int define(self, tuple inputs, name, dict keywords) except -1:
        cdef int levels
        for source in inputs:
            levels = 0 if type(source) is type(self) and self.joins_runs else self.levels
            self.depth = max(self.depth, (<StageBase?>source).depth + levels)
        check_depth(self.depth)
        self.inputs = inputs
        self.name = name
        self.keywords = keywords
        PyObject_GenericSetDict(self, keywords, NULL)
        self.reader_class = self.compiled_reader
        return 0


cdef StageBase new_stage(type kind, tuple inputs, name, dict keywords, cardinality):
    cdef StageBase stage = kind.__new__(kind)
    stage.define(inputs, name, keywords)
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
