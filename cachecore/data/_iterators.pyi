import enum
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import Any, Final, Self, final

from typing_extensions import disjoint_base

from cachecore import CapturedFunction, IteratorContext
from cachecore.data._dataset import Dataset
from cachecore.data._profile import Profile

@final
class Iterator:
    """One pass over a Dataset, from `iter(dataset)` or `dataset.make_iterator(ctx)`.

    Threads may share it: they take turns. Leaving a `with` block closes it. Dropping it stops its
    threads too, but does not wait for them.

    Parameters
    ----------
    dataset : Dataset
        The pipeline to run.
    ctx : IteratorContext, optional
        Where the pipeline's functions are instantiated. By default, a new context.
    epoch : int, optional
        Decides every seeded choice, whatever was iterated before. See `Dataset.make_iterator`.
    profile : bool, default False
        Whether to time every stage, for `profile()`.

    Raises
    ------
    TypeError
        If `dataset` is not a Dataset, or `ctx` not an IteratorContext.
    InvalidArgumentError
        If `epoch` is negative.
    NotFoundError
        If a CapturedFunction names a function that the context does not have.

    Examples
    --------
    >>> with iter(Dataset.range(10).prefetch(2)) as iterator:
    ...     next(iterator), next(iterator)
    (0, 1)
    """

    def __new__(
        cls,
        dataset: DatasetBase,
        ctx: IteratorContext | None = None,
        *,
        epoch: int | None = None,
        profile: bool = False,
    ) -> Self: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> Any: ...
    def next(self) -> Any:
        """Returns the next element, as `next(iterator)` does.

        An exception from the pipeline takes its element's place, and the next call goes on. A
        failure that is no element's fault, such as a dead worker, ends the pass instead, and its
        state stays just before that.

        Raises
        ------
        StopIteration
            At the end of the pass.
        FailedPreconditionError
            If the iterator is closed, is read by one of its own functions, or left its threads
            in the parent of a fork.
        """

    def get_next(self) -> Any:
        """Returns the next element, as `next` does, but raises as TensorFlow does at the end.

        Raises
        ------
        OutOfRangeError
            At the end of the pass.
        """

    def state_dict(self) -> dict[str, Any]:
        """Returns where this pass stands: just after the last element that `next` gave.

        Taking a state changes nothing. It is plain JSON, unless a stage holds objects other than
        numbers, text, bytes and NumPy's, in built-in containers. Then it needs pickle.

        Returns
        -------
        dict
            What `load_state_dict` takes, in this release and in later ones.

        Raises
        ------
        FailedPreconditionError
            If the iterator is closed, or a stage cannot save its state.

        Examples
        --------
        >>> dataset = Dataset.range(5).prefetch(2)
        >>> iterator, resumed = iter(dataset), iter(dataset)
        >>> next(iterator), next(iterator)
        (0, 1)
        >>> resumed.load_state_dict(iterator.state_dict())
        >>> list(resumed)
        [2, 3, 4]
        """
    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Goes to where the pass stood whose state this is, and takes on its epoch.

        The pipeline has to be the same, but for its threads, its executors and its read-ahead.
        Without an epoch, the Dataset's later passes follow on as they would have there. After a
        `shard` with `drop_remainder` it may be that of another rank, or another number of them.

        Parameters
        ----------
        state_dict : dict
            From `state_dict()`. It is not changed.

        Raises
        ------
        InvalidArgumentError
            If the state is damaged, or is of other stages, other arguments that decide the order or
            other arrays. The iterator then stays where it was.
        FailedPreconditionError
            If the iterator is closed.
        """
    @property
    def _shares_inner_order(self) -> bool: ...
    def profile(self) -> Profile:
        """Returns where the time has gone so far. Any thread may ask, also after `close`.

        Returns
        -------
        Profile
            The figures of each stage, and the bottleneck. It prints as a table.

        Raises
        ------
        FailedPreconditionError
            If the iterator was not made with `profile=True`.
        """
    def close(self) -> None:
        """Stops the pass: cancels its steps, starts no new call, and waits for running calls.

        Any thread may close the iterator, any number of times. From then on, `next` raises
        `FailedPreconditionError`.
        """

    def __enter__(self) -> Self: ...
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> None: ...

@disjoint_base
class StageBase:
    """The storage of a `Stage`, which documents it and defines the attributes that it looks up."""
    def define(self, inputs: tuple[StageBase, ...], name: str | None, /, **keywords: Any) -> None:
        """Completes the stage. Its `__init__` ends with this, which costs less than `super()`."""
    @property
    def input(self) -> StageBase:
        """The first input, which for most stages is the only one."""
    @property
    def inputs(self) -> tuple[Any, ...]: ...
    @property
    def name(self) -> str | None: ...
    @property
    def cardinality(self) -> int: ...
    @property
    def indexing(self) -> int: ...
    @property
    def is_lent(self) -> bool: ...
    @property
    def has_variables(self) -> bool: ...
    @property
    def shares_order(self) -> bool: ...
    @classmethod
    def from_keywords(
        cls,
        inputs: tuple[StageBase, ...],
        name: str | None,
        keywords: dict[str, Any],
        cardinality: int,
    ) -> Self:
        """A stage from values that were checked before, without its `__init__`."""

@disjoint_base
class DatasetBase:
    """The storage of a `Dataset`: the last stage of its pipeline."""
    @property
    def _stage(self) -> Any: ...
    @classmethod
    def _from_stage(cls, stage: StageBase) -> Dataset: ...

END_OF_SEQUENCE: Final[object]
DEFAULT_RAM_BUDGET: Final[int]
GRAPH_SEED: Final[int]
ENDS_PASS: Final[str]
MAX_CYCLE_LENGTH: Final[int]
LONGEST_LOOK: Final[int]

class Indexing(enum.IntEnum):
    """What a stage is to the index path."""

    NONE = 0
    PLAIN = 1
    SELECTS = 3
    ZIPS = 5
    ARRAYS = 9
    SEQUENCE = 17

@disjoint_base
class PythonReader:
    """One pass over a `PythonStage`, whose docstring tells the whole protocol.

    The methods that are not for overriding work only while one of those that are is running.
    """
    def __init__(self, stage: StageBase) -> None: ...
    def save(self) -> dict[str, Any]:
        """Override: a dict of all that `restore` needs, beside the inputs and the seeds."""
    def restore(self, state: dict[str, Any]) -> None:
        """Override: goes on from what `save` returned. It follows `__init__`, and reads nothing."""
    def close(self) -> None:
        """Override: lets go of files and the like, when the pass ends or is closed."""
    @property
    def seeds(self) -> tuple[int, int]:
        """Two integers below 2**64 for this pass, if the stage has the keyword `seeds`."""
    def keep_input(self) -> None:
        """Says that the reader has made the last element its own, so Ctrl-C is not to repeat it."""
    def read_input(self, position: int = 0) -> Any:
        """The next element of an input, or END_OF_SEQUENCE. It also does `check_interrupts`."""
    def check_interrupts(self) -> None:
        """Answers `close()` and Ctrl-C. Call it in any long loop that reads no input."""
    def bind(self, function: Callable[..., Any] | CapturedFunction) -> Callable[[Any], Any]:
        """A callable that runs the user's function on an element as a step, unpacking a tuple."""
    def dataset_of(self, stage: StageBase) -> DatasetBase:
        """A Dataset that ends with this stage, for a reader whose elements are datasets."""

@disjoint_base
class StageVariable:
    """A value that a stage chose by itself, and that a state therefore has to bring along."""
    def __init__(self, value: Any = None) -> None: ...
    @property
    def value(self) -> Any: ...
    def settle(self, number: int) -> None:
        """Takes a value that is the same in every process. `number` sets it apart from others."""

@final
class CacheStorage(StageVariable):
    """Where the iterators of one `cache` leave its elements. The value is the origin in use."""

@final
class Seeds(StageVariable):
    """The seeds of one stage, and the count of its passes. A pickle goes on from the same pass."""

    shards: Any
    family: int
    def __init__(self, key: int, stream: int, reshuffle: bool | None, passes: int = 0) -> None: ...
    @property
    def seed(self) -> int | None:
        """What is left of the user's seed, or None if there was none."""
    @property
    def first_pass(self) -> int: ...
    @property
    def next_pass(self) -> int:
        """From which a pickle goes on. Before a `shard`, only epochs count."""
    @property
    def reshuffle(self) -> bool | None: ...
    @property
    def is_relied_on(self) -> bool: ...
    @property
    def is_settled(self) -> bool: ...
    @property
    def fixed(self) -> int | None:
        """The number that a `shard` has made it go by, or None."""
    def fix(self, number: int) -> None: ...

def philox(key: int, stream: int, position: int) -> int:
    """The random 32 bits that tf.data draws at this position for these seeds."""

def size_in_bytes(value: Any) -> int:
    """About how much memory the arrays and text in a value take."""

class Stopped(BaseException):
    """Unwinds the readers of a cancelled scope. The Iterator turns it into the user's error."""

class Halt(BaseException):
    """Carries an error that spoils all to the Iterator, and leaves each reader as it was before."""

def fingerprint(value: Any) -> int:
    """A digest of a value's content, which is the same in every process and release."""

def secured_item(box: list[Any]) -> Any:
    """The one item of a list that has the only reference to it, safe from its maker's writes."""

def is_tuple(value: object) -> bool: ...
def with_children(template: Any, children: list[Any]) -> Any:
    """A tuple or dict of the template's type and keys that holds the children."""

def map_leaves(function: Callable[[Any], Any], structure: Any) -> Any: ...
def snapshot(value: Any) -> Any:
    """A copy that writes to the value don't reach. Objects of unknown classes stay shared."""

def is_keyed(leaf: object) -> bool:
    """Whether this leaf is a Mapping that is sliced and batched as a dict is."""

def sliceable(structure: Any) -> tuple[Any, int]:
    """The structure with arrays for leaves, and the number of rows that they all have."""

@disjoint_base
class Reader:
    """One pass over one stage. By itself, a pass that has ended, or a place to open others from."""

# Python only names these, as a stage's `compiled_reader`. They are described in _readers/.
AsyncMapReader: type[Reader]
BatchReader: type[Reader]
CacheReader: type[Reader]
ComparingShardReader: type[Reader]
ConcatenateReader: type[Reader]
DatasetReader: type[Reader]
EnumerateReader: type[Reader]
EvenStrideReader: type[Reader]
ExecutorMapReader: type[Reader]
FilterReader: type[Reader]
FirstPassReader: type[Reader]
GatheringReader: type[Reader]
GeneratorReader: type[Reader]
GroupReader: type[Reader]
IgnoreErrorsReader: type[Reader]
IndexReader: type[Reader]
InterleaveReader: type[Reader]
IterableReader: type[Reader]
ListReader: type[Reader]
MapAndBatchReader: type[Reader]
MapReader: type[Reader]
ParallelInterleaveReader: type[Reader]
ParallelMapReader: type[Reader]
PassThroughReader: type[Reader]
PrefetchReader: type[Reader]
PythonAdapter: type[Reader]
RangeReader: type[Reader]
ReduceReader: type[Reader]
RepeatReader: type[Reader]
ScanReader: type[Reader]
SeedingReader: type[Reader]
ShuffleReader: type[Reader]
SingleReader: type[Reader]
SlicesReader: type[Reader]
StatefulReader: type[Reader]
StatelessReader: type[Reader]
StrideReader: type[Reader]
TakeReader: type[Reader]
ThreadedReader: type[Reader]
TypedRangeReader: type[Reader]
UnbatchReader: type[Reader]
WholeRoundsReader: type[Reader]
ZipReader: type[Reader]
