"""The base classes of stages."""

from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from cachecore.data._iterators import PythonAdapter, PythonReader, Reader, StageBase

INFINITE = -1
UNKNOWN = -2

Values: TypeAlias = dict[str, Any]

STAGES_BY_TAG: dict[str, type["Stage"]] = {}


class Stage(StageBase):
    """One operation of a pipeline, with its checked arguments. It never changes.

    A subclass's `__init__` checks the user's arguments, and ends with
    `self.define(inputs, name, **keywords)`. The keywords become read-only attributes, and
    are what the compiled reader starts from. `cardinality` is then computed, once.

    A stage that pickles is declared with a `tag`, which registers it. Stored pickles hold the tag
    and the values of `fields` in order, so once released, neither may change.
    """

    tag: ClassVar[str | None] = None
    fields: ClassVar[tuple[str, ...]] = ()
    # Whether the elements are some of the input's, unchanged.
    keeps_shapes: ClassVar[bool] = False
    # What the stage adds to the depth of a pipeline, and whether a run of them adds that once.
    levels: ClassVar[int] = 1
    joins_runs: ClassVar[bool] = False

    def __init_subclass__(cls, tag: str | None = None) -> None:
        super().__init_subclass__()
        cls.tag = tag
        if tag is not None and STAGES_BY_TAG.setdefault(tag, cls) is not cls:
            raise TypeError(f"the tag {tag!r} belongs to {STAGES_BY_TAG[tag].__name__}")

    @property
    def operation(self) -> str:
        """The method of Dataset that the user called. By default, the tag."""
        return self.tag or type(self).__name__

    @property
    def compiled_reader(self) -> type[Reader]:
        """The class that runs one pass over this stage."""
        raise NotImplementedError(f"{type(self).__name__} names no compiled_reader")

    if TYPE_CHECKING:

        @property
        def input(self) -> "Stage": ...

    def compute_cardinality(self) -> int:
        """The number of elements, INFINITE or UNKNOWN, by the rules of tf.data."""
        return UNKNOWN

    def rows_per_element(self) -> int | None:
        """The first dimension of every element, where it is known without running a function."""
        return None

    def save(self) -> Values:
        """The values of `fields`, by name: built-in ones, NumPy's and the user's, never ours."""
        return dict(vars(self))

    @classmethod
    def load(cls, fields: Values) -> Values:
        """The keywords of a stage that was saved with these fields."""
        return fields


class PythonStage(Stage):
    """A stage whose reader is written in Python, as its nested class `Reader`."""

    Reader: ClassVar[type[PythonReader]]

    compiled_reader = PythonAdapter
    # Each of these in a pipeline holds a Python frame while it reads, and frames have a limit too.
    levels = 10
