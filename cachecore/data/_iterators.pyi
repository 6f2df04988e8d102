from collections.abc import Callable
from types import TracebackType
from typing import Any, Final, Self, final

from typing_extensions import disjoint_base

from cachecore import CapturedFunction, IteratorContext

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

    Raises
    ------
    TypeError
        If `dataset` is not a Dataset, or `ctx` not an IteratorContext.
    NotFoundError
        If a CapturedFunction names a function that the context does not have.

    Examples
    --------
    >>> with iter(Dataset.range(10).prefetch(2)) as iterator:
    ...     next(iterator), next(iterator)
    (0, 1)
    """

    def __new__(cls, dataset: DatasetBase, ctx: IteratorContext | None = None) -> Self: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> Any: ...
    def next(self) -> Any:
        """Returns the next element, as `next(iterator)` does.

        An exception from the pipeline takes its element's place, and the next call goes on.

        Raises
        ------
        StopIteration
            At the end of the pass.
        FailedPreconditionError
            If the iterator is closed, is read by one of its own functions, or left its threads
            in the parent of a fork.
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
    def _from_stage(cls, stage: StageBase) -> Self: ...

END_OF_SEQUENCE: Final[object]

@disjoint_base
class PythonReader:
    """One pass over a `PythonStage`. A subclass defines `read()`, and may define `__init__(stage)`.

    `read` returns the next element, or END_OF_SEQUENCE. After that it is not called again and the
    inputs are released at once, so that is also how to end early. An Exception from it takes an
    element's place, and `read` is called again. It must let other BaseExceptions through.

    The methods below work only while `__init__` or `read` is running.
    """
    def __init__(self, stage: StageBase) -> None: ...
    def read_input(self, position: int = 0) -> Any:
        """The next element of an input, or END_OF_SEQUENCE. It also does `check_interrupts`."""
    def check_interrupts(self) -> None:
        """Answers `close()` and Ctrl-C. Call it in any long loop that reads no input."""
    def bind(self, function: Callable[..., Any] | CapturedFunction) -> Callable[[Any], Any]:
        """A callable that runs the user's function on an element as a step, unpacking a tuple."""

@final
class CacheStorage:
    """Where the iterators of one `cache` leave its elements."""

@final
class Seeds:
    """The seeds of one `shuffle`, pass by pass. A pickle goes on from the same pass."""
    def __new__(cls, key: int, stream: int, reshuffle: bool, passes: int = 0) -> Self: ...
    @property
    def key(self) -> int: ...
    @property
    def stream(self) -> int: ...
    @property
    def reshuffle(self) -> bool: ...
    @property
    def passes(self) -> int: ...

class Stopped(BaseException):
    """Unwinds the readers of a cancelled scope. The Iterator turns it into the user's error."""

def is_tuple(value: object) -> bool: ...
def rebuild(template: Any, children: list[Any]) -> Any:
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
    """One pass over one stage. By itself, a pass that has ended."""

@disjoint_base
class StatefulReader(Reader): ...

@disjoint_base
class ThreadedReader(Reader):
    """The consumer's end of a WorkQueue. Nobody else refers to it, so it dies when that lets go."""

@disjoint_base
class GatheringReader(Reader): ...

@final
class PythonAdapter(Reader):
    """Runs the stage's `Reader`, a PythonReader, and owns its inputs."""

@disjoint_base
class RangeReader(Reader): ...

@final
class TypedRangeReader(RangeReader): ...

@final
class SingleReader(Reader): ...

@disjoint_base
class IterableReader(Reader):
    """Reads what `function(*args)` returns. Each read is a step, so `close` can cancel it."""

@final
class GeneratorReader(IterableReader):
    """Copies what is yielded, since generators often fill one buffer again and again."""

@final
class ListReader(Reader):
    """The elements of a list that nobody changes; with `copies`, snapshots of them."""

@final
class SlicesReader(Reader): ...

@final
class UnbatchReader(Reader): ...

@final
class MapReader(Reader): ...

@final
class FilterReader(Reader): ...

@final
class ScanReader(StatefulReader): ...

@final
class ReduceReader(StatefulReader):
    """Its one element is the final state."""

@disjoint_base
class InterleaveReader(Reader):
    """Reads a block from each slot in turn. With one slot it is `flat_map`.

    The threaded subclass shares `pull`, and with it the order of elements.
    """

@final
class GroupReader(Reader): ...

@final
class PassThroughReader(Reader): ...

@final
class TakeReader(Reader): ...

@final
class StrideReader(Reader):
    """`skip` and `shard`: leaves out some elements at the start, and a gap after each one kept."""

@final
class IgnoreErrorsReader(Reader): ...

@final
class RepeatReader(Reader): ...

@final
class CacheReader(Reader): ...

@final
class ConcatenateReader(Reader): ...

@final
class ZipReader(Reader):
    """Reads every input once for each element, also when one fails, so that they stay in step."""

@final
class EnumerateReader(Reader): ...

@final
class ShuffleReader(Reader): ...

@final
class PrefetchReader(ThreadedReader): ...

@final
class ParallelMapReader(ThreadedReader): ...

@final
class ExecutorMapReader(ThreadedReader): ...

@final
class ParallelInterleaveReader(InterleaveReader): ...

@final
class BatchReader(GatheringReader):
    """`batch`, and with a padder `padded_batch`. An error costs the rows so far."""

@final
class MapAndBatchReader(GatheringReader):
    """Batches keep their boundaries: an error spoils its whole batch and no other."""
