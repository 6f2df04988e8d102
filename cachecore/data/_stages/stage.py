"""The base classes of stages."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from cachecore.data._iterators import (
    Indexing,
    PythonAdapter,
    PythonReader,
    Reader,
    Seeds,
    StageBase,
)
from cachecore.data._state.layout import in_order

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
    and the values of `fields` in order, so once released, neither may change, except that
    fields may be added at the end: `load` then has to do without them.

    A state loads only into the same stages with the same `order_arguments`, which by default are
    the keywords named in `decides_order` and the seed. Threads and buffers decide no order.

    A stage that draws random numbers has the keyword `seeds`, from `seeds.new_seeds`. That makes
    its passes follow the epoch, and puts them into the state. Its base is `seeds.Seeded`.

    The keyword `ram_budget`, in bytes, sets the budget for read-ahead of each iterator over a
    pipeline with that stage. The last such stage wins.

    A source that can be read by position joins the index path with `index_role =
    Indexing.SEQUENCE` and `compiled_reader = IndexReader`. It needs a known cardinality, a method
    `element_at(index)`, and the keyword `workers`, from `checks.parallel_calls`. Its elements are
    then fetched after `shuffle`, `shard` and the like, on that many threads, and it has a state.
    """

    tag: ClassVar[str | None] = None
    fields: ClassVar[tuple[str, ...]] = ()
    decides_order: ClassVar[tuple[str, ...]] = ()
    # Anything but NONE is for compiled readers that are written for it. See `indexing.pxi`.
    index_role: ClassVar[int] = Indexing.NONE
    is_profiled: ClassVar[bool] = True
    # Whether the elements are some of the input's, unchanged.
    keeps_shapes: ClassVar[bool] = False
    # Whether it gives one element for each of the input's.
    keeps_count: ClassVar[bool] = False
    # Whether a user's function makes the elements, so that the inputs' specs tell nothing of them.
    spec_is_read: ClassVar[bool] = False
    # Whether the maker of an element may write to it again after handing it on. None for as the
    # inputs. Stages that hold such elements copy them.
    lends: ClassVar[bool | None] = None
    # Whether it is a `shard`, whose input processes on other machines have to read alike.
    spans_machines: ClassVar[bool] = False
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
    def label(self) -> str:
        """What messages call it."""
        return self.operation if self.name is None else f"{self.name!r} ({self.operation})"

    @property
    def reorders(self) -> bool | None:
        """Whether each pass has another order. None for as the inputs."""
        return None

    @property
    def divides(self) -> bool:
        """Whether it is a `shard`, and one of several."""
        return False

    @property
    def cuts_at(self) -> int | None:
        """The most elements that it gives, if it may end before its input does.

        A look at a shard always may: the next rank's shard could be longer.
        """
        return None

    @property
    def compiled_reader(self) -> type[Reader]:
        """The class that runs one pass over this stage."""
        raise NotImplementedError(f"{type(self).__name__} names no compiled_reader")

    if TYPE_CHECKING:

        @property
        def input(self) -> "Stage": ...

    def compute_cardinality(self) -> int:
        """The number of elements, INFINITE or UNKNOWN, by the rules of tf.data."""
        return self.input.cardinality if self.keeps_count else UNKNOWN

    def spec_inputs(self) -> Sequence["Stage"]:
        """The stages whose specs `compute_spec` needs."""
        return () if self.spec_is_read else self.inputs

    def compute_spec(self, inputs: list[Any]) -> Any:
        """The element spec, or NotImplemented to have it read from an element. See `specs.py`."""
        return inputs[0] if self.keeps_shapes else NotImplemented

    def for_peeking(self) -> "Stage":
        """What to open in its place to look at the first elements, if reading would use them up."""
        return self

    def rows_per_element(self) -> int | None:
        """The first dimension of every element, where it is known without running a function."""
        return None

    def is_rereadable(self) -> bool:
        """Whether a new pass gives the same elements at next to no cost, in any process."""
        return False

    def order_arguments(self) -> Values:
        """Numbers, text and lists of them. They are stored in states, so they may not change."""
        arguments = {name: getattr(self, name) for name in self.decides_order}
        if isinstance(seeds := vars(self).get("seeds"), Seeds) and seeds.seed is not None:
            arguments["seed"] = seeds.seed
        return arguments

    def as_written(self, order_arguments: Values) -> Values:
        """Such arguments as the user gave them, for messages."""
        return order_arguments

    def content_fingerprint(self) -> int | None:
        """For a source whose data is at hand. A state loads only where this is the same."""
        return None

    def set_epoch(self, epoch: int) -> None:
        """Is called before a pass with an epoch."""

    def announce_epoch(self, epoch: int) -> None:
        """Calls `set_epoch` of the whole pipeline that ends here."""
        for stage in in_order(self):
            stage.set_epoch(epoch)

    def rebuilt(self, *inputs: "Stage", **changes: Any) -> "Stage":
        """The same operation on other inputs, or with other keywords."""
        copy = type(self).__new__(type(self))
        copy.define(inputs, self.name, **{**vars(self), **changes})
        return copy

    def changed(self, changes_to: Callable[["Stage"], Values]) -> "Stage":
        """The pipeline that ends here, with these other keywords for each of its stages."""
        new: dict[Stage, Stage] = {}
        for stage in in_order(self):
            inputs, changes = tuple(new[source] for source in stage.inputs), changes_to(stage)
            is_same = not changes and inputs == stage.inputs
            new[stage] = stage if is_same else stage.rebuilt(*inputs, **changes)
        return new[self]

    def save(self) -> Values:
        """The values of `fields`, by name: built-in ones, NumPy's and the user's, never ours."""
        return dict(vars(self))

    def describe(self) -> Values:
        """What decides its elements, by which a cache file is tied to it. By default its fields."""
        values = self.save()
        return {name: values[name] for name in self.fields}

    @classmethod
    def load(cls, fields: Values) -> Values:
        """The keywords of a stage that was saved with these fields."""
        return fields


class PythonStage(Stage):
    """A stage whose reader is written in Python, as its nested class `Reader`.

    `TakeWhile` and `Unique` in `filtering.py` are models. The reader overrides these:

    `__init__(stage)`
        Should be cheap, and leave opening files to `read`: an iterator makes its readers at once,
        and makes them anew to load a state.
    `read()`
        Returns the next element, or END_OF_SEQUENCE. After that it is not called again and the
        inputs are released at once, so that is also how to end early. An Exception from it takes
        an element's place, and `read` is called again. One from `as_ending_pass` ends the pass
        instead, and has to leave the state as it was. `read` must let other BaseExceptions through,
        and keep what it has gathered, if need be with `rereads`.
    `save()`
        Returns a dict from which `restore` can go on, and changes nothing. The inputs' states and
        the seeds are saved for it. Built-in containers, bytes and NumPy's values are stored as
        JSON and come back as they were; other objects are copied, and need pickle. Without `save`,
        `state_dict` raises FailedPreconditionError. Once released, the dict is a stored format.
    `restore(state)`
        Is called after `__init__` and before any `read`, with a copy of that dict.
    `close()`
        Is called when the pass ends or is closed, but not if its iterator is only dropped.

    A reader takes all its randomness from `self.seeds`, two integers that depend on the stage's
    keyword `seeds`, the epoch and the pass. After `restore` they are those of the saved pass, so a
    count of draws is state enough: `philox(*self.seeds, count)` is the word that tf.data draws.

    The profile, and the note on an exception, take no code. The note has the position of the last
    element that was read from the input, or for a source or several inputs, the stage's own.
    """

    Reader: ClassVar[type[PythonReader]]
    # False promises that `save` takes about a microsecond, waits for nothing, and returns nothing
    # that will change. Threads that read ahead then call it all along, and a state needs none of
    # the elements that they hold: the reader is restored to a little earlier, and read again.
    holds_values: ClassVar[bool] = True
    # If Ctrl-C comes anywhere in `read`, the element that it read last is given to it again. Python
    # raises that only at a call or a loop's turn, so a reader that stores an element does it by an
    # assignment and then `keep_input`, and makes no call between its last change and `return`.
    rereads: ClassVar[bool] = False

    compiled_reader = PythonAdapter
    # Each of these in a pipeline holds a Python frame while it reads, and frames have a limit too.
    levels = 10
