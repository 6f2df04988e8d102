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
    def define(
        self, inputs: tuple[StageBase, ...], name: str | None, /, **keywords: Any
    ) -> None: ...
    @property
    def input(self) -> StageBase: ...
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
    ) -> Self: ...

@disjoint_base
class DatasetBase:
    @property
    def _stage(self) -> Any: ...
    @classmethod
    def _from_stage(cls, stage: StageBase) -> Self: ...

END_OF_SEQUENCE: Final[object]

@disjoint_base
class PythonReader:
    def __init__(self, stage: StageBase) -> None: ...
    def read_input(self, position: int = 0) -> Any: ...
    def check_interrupts(self) -> None: ...
    def bind(self, function: Callable[..., Any] | CapturedFunction) -> Callable[[Any], Any]: ...

@final
class CacheStorage: ...

@final
class Seeds:
    def __new__(cls, key: int, stream: int, reshuffle: bool, passes: int = 0) -> Self: ...
    @property
    def key(self) -> int: ...
    @property
    def stream(self) -> int: ...
    @property
    def reshuffle(self) -> bool: ...
    @property
    def passes(self) -> int: ...

class Stopped(BaseException): ...

def is_tuple(value: object) -> bool: ...
def rebuild(template: Any, children: list[Any]) -> Any: ...
def map_leaves(function: Callable[[Any], Any], structure: Any) -> Any: ...
def snapshot(value: Any) -> Any: ...
def sliceable(structure: Any) -> tuple[Any, int]: ...

@disjoint_base
class Reader: ...

@disjoint_base
class StatefulReader(Reader): ...

@disjoint_base
class ThreadedReader(Reader): ...

@disjoint_base
class GatheringReader(Reader): ...

@final
class PythonAdapter(Reader): ...

@disjoint_base
class RangeReader(Reader): ...

@final
class TypedRangeReader(RangeReader): ...

@final
class SingleReader(Reader): ...

@disjoint_base
class IterableReader(Reader): ...

@final
class GeneratorReader(IterableReader): ...

@final
class ListReader(Reader): ...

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
class ReduceReader(StatefulReader): ...

@disjoint_base
class InterleaveReader(Reader): ...

@final
class GroupReader(Reader): ...

@final
class PassThroughReader(Reader): ...

@final
class TakeReader(Reader): ...

@final
class StrideReader(Reader): ...

@final
class IgnoreErrorsReader(Reader): ...

@final
class RepeatReader(Reader): ...

@final
class CacheReader(Reader): ...

@final
class ConcatenateReader(Reader): ...

@final
class ZipReader(Reader): ...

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
class BatchReader(GatheringReader): ...

@final
class MapAndBatchReader(GatheringReader): ...
