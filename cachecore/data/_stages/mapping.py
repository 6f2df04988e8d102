"""Stages that call a function on each element, and give what it returns."""

from concurrent.futures import Executor
from typing import Any

from cachecore import IteratorContext
from cachecore._base.checks import wrong_type
from cachecore.data import _iterators as readers
from cachecore.data._iterators import secured_item, size_in_bytes, snapshot
from cachecore.data._parallel.event_loop import AwaitedCalls
from cachecore.data._parallel.executor import ChunkSender, remote_function
from cachecore.data._parallel.processors import usable_processors
from cachecore.data._stages import checks, seeds
from cachecore.data._stages.checks import Function
from cachecore.data._stages.stage import Stage, Values

_MAX_CHUNK_SIZE = 1 << 20
_AUTOTUNED_CALLS = 64  # of an async function


class Seeding(seeds.Seeded, tag="seeding"):
    """Makes the map that follows it a `random_map`, by giving each element its seeds."""

    operation = "random_map"
    compiled_reader = readers.SeedingReader
    fields = seeds.FIELDS
    is_profiled = False
    keeps_count = True

    def __init__(self, input: Stage, seed: int | None) -> None:
        self.define((input,), None, seeds=seeds.new_seeds(seed))


class _Mapping(Stage):
    keeps_count = True
    spec_is_read = True

    @property
    def operation(self) -> str:
        return "random_map" if isinstance(self.input, Seeding) else "map"


class Map(_Mapping, tag="map"):
    compiled_reader = readers.MapReader
    lends = True
    fields = ("function",)

    def __init__(self, input: Stage, function: Function, name: str | None) -> None:
        self.define((input,), name, function=function)


class ParallelMap(_Mapping, tag="parallel_map"):
    compiled_reader = readers.ParallelMapReader
    lends = False
    fields = ("function", "workers", "ordered")

    def __init__(
        self, input: Stage, function: Function, workers: int, ordered: bool | None, name: str | None
    ) -> None:
        self.define((input,), name, function=function, workers=workers, ordered=ordered)


class AsyncMap(ParallelMap, tag="async_map"):
    compiled_reader = readers.AsyncMapReader

    function: Function
    workers: int

    @property
    def max_calls(self) -> int:
        return _AUTOTUNED_CALLS if self.workers == checks.AUTOTUNE else self.workers

    def make_calls(self, context: IteratorContext) -> AwaitedCalls:
        is_random = isinstance(self.input, Seeding)
        return AwaitedCalls(remote_function(self.function, context, is_random), secured_item)


class ExecutorMap(_Mapping):
    compiled_reader = readers.ExecutorMapReader
    lends = False

    function: Function
    executor: Executor
    workers: int
    chunk_size: int | None

    def __init__(
        self,
        input: Stage,
        function: Function,
        workers: int,
        ordered: bool | None,
        executor: Executor,
        chunk_size: int | None,
        name: str | None,
    ) -> None:
        if not isinstance(executor, Executor):
            expected = "a concurrent.futures.Executor, such as Dask's client.get_executor()"
            raise wrong_type("executor", expected, executor)
        if chunk_size is not None:
            chunk_size = checks.integer(chunk_size, "chunk_size", 1, _MAX_CHUNK_SIZE)
        self.define(
            (input,),
            name,
            function=function,
            workers=workers,
            ordered=ordered,
            executor=executor,
            chunk_size=chunk_size,
        )

    def make_sender(self, context: IteratorContext) -> ChunkSender:
        workers = self.workers if self.workers > 0 else usable_processors()
        function = remote_function(
            self.function, context, is_random=isinstance(self.input, Seeding)
        )
        return ChunkSender(
            function, self.executor, workers, self.chunk_size, size_in_bytes, secured_item
        )

    def save(self) -> Values:
        raise TypeError("an executor cannot be pickled: send the Dataset from before that map")


class Scan(Stage, tag="scan"):
    compiled_reader = readers.ScanReader
    lends = False
    fields = ("function", "initial_state")
    keeps_count = True
    spec_is_read = True

    def __init__(self, input: Stage, state: Any, function: Function, name: str | None) -> None:
        checks.function(function, "scan_func")
        self.define((input,), name, function=function, initial_state=snapshot(state))


class Reduce(Stage):
    """Its one element is the final state. Users never hold it, so it has no pickle."""

    operation = "reduce"
    compiled_reader = readers.ReduceReader

    def __init__(self, input: Stage, state: Any, function: Function, name: str | None) -> None:
        checks.function(function, "reduce_func")
        self.define((input,), name, function=function, initial_state=state)

    def compute_cardinality(self) -> int:
        return 1
