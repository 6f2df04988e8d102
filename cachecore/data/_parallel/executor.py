"""Sending the calls of a `map` to an executor, in chunks."""

import concurrent.futures
import contextlib
import functools
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from typing import Any

from cachecore import CancellationManager, CapturedFunction, IteratorContext
from cachecore._process.threads import shielded
from cachecore.data._elements.generators import with_generator
from cachecore.data._failures import as_ending_pass
from cachecore.data._parallel import draws
from cachecore.data._parallel.dask import is_killed_worker, submitter
from cachecore.data._parallel.lazy_pickle import LazyPickle, Outcome
from cachecore.data._parallel.picklers import pickler_for
from cachecore.data._parallel.threads import THIS_THREAD, ThreadGroup, work_for
from cachecore.errors import CancelledError, OutOfRangeError

# A chunk should dwarf the executor's cost for a task, and still leave the load easy to balance.
_POOL_CHUNK_SECONDS = 0.03
_CLUSTER_CHUNK_SECONDS = 0.12
_CHUNK_BYTES = 4 << 20
_MAX_CHUNK_SIZE = 256

_MAX_WATCHED_DRAWS = 1000

# The outcomes, the seconds and bytes that they took, and the starts of the function's generators
# that were drawn from, each with its owner. That is None if it has no generators.
_Reply = tuple[LazyPickle, float, int, list[tuple[int, Any]] | None]
_Measure = Callable[[Any], int]


class _Chunk:
    """One task. It is opaque, because Dask looks for keys and tasks inside lists and tuples."""

    # These stay behind when the chunk is pickled: they are for threads of this process.
    groups: frozenset[ThreadGroup] = frozenset()
    cancellation: CancellationManager | None = None
    secure: Callable[[list[Any]], Any] | None = None  # for a function that reuses a buffer

    def __init__(
        self, function: LazyPickle, elements: LazyPickle, pickler: str, measure: _Measure | None
    ) -> None:
        self.measure = measure  # None for a chunk whose size the user has fixed
        self.function = function
        self.elements = elements
        self.pickler = pickler
        self.result_bytes = 0
        self.sender = draws.this_process()
        self.watches_draws = False
        # An executor may run equal submissions only once, as Dask does.
        self.nonce = uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self.nonce

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "groups": frozenset(), "cancellation": None, "secure": None}


def map_chunk(chunk: _Chunk) -> _Reply:
    before = THIS_THREAD.groups
    work_for(before | chunk.groups)
    try:
        return _run(chunk)
    finally:
        work_for(before)


def _run(chunk: _Chunk) -> _Reply:
    [loaded] = chunk.function.outcomes()
    if (process := draws.this_process()) != chunk.sender:
        draws.reseed_global_generators()
    is_remote = chunk.elements.was_unpickled  # Then the reply will be pickled too.
    held = draws.HeldGenerators([loaded[1]] if is_remote and chunk.watches_draws else [])
    began = time.perf_counter()
    outcomes = _outcomes(chunk, *loaded)
    if held.functions:
        outcomes = held.looking_again(outcomes)
    if is_remote:
        reply = LazyPickle.eager(outcomes, chunk.pickler)
    else:
        reply = LazyPickle(list(outcomes), chunk.pickler)
    seconds = time.perf_counter() - began
    drawn = [(start, (process, at)) for start, at in held.take_used()] if held.starts else None
    return reply, seconds, chunk.result_bytes, drawn


def _outcomes(chunk: _Chunk, unusable: bool, function: Any) -> Iterator[Outcome]:
    for failed, element in chunk.elements.outcomes():
        if chunk.cancellation is not None and chunk.cancellation.is_cancelled():
            return
        if unusable or failed:
            yield True, as_ending_pass(function) if unusable else element
            continue
        raised, value = _call(function, element, chunk.secure or list.pop)
        yield raised, value
        if raised and isinstance(value, OutOfRangeError):
            return
        if chunk.measure is not None and not raised:
            chunk.result_bytes += chunk.measure(value)
            if chunk.result_bytes > 2 * _CHUNK_BYTES:  # They have grown. The rest is sent again.
                return


def _call(function: Callable[..., Any], element: Any, unbox: Callable[..., Any]) -> Outcome:
    try:
        try:
            return False, unbox(
                [function(*element) if type(element) is tuple else function(element)]
            )
        except StopIteration as error:
            raise RuntimeError("a function of the pipeline raised StopIteration") from error
    except BaseException as error:
        return True, error


class _InContext:
    """Calls a CapturedFunction. In another process, the context is that process's default."""

    def __init__(self, function: CapturedFunction, context: IteratorContext | None = None) -> None:
        self._function = function
        self._context = IteratorContext() if context is None else context

    def __reduce__(self) -> tuple[Any, ...]:
        return _InContext, (self._function,)

    def __call__(self, *args: Any) -> Any:
        return self._function.run(self._context, list(args))


def _call_with_generator(function: Callable[..., Any], seeded: list[Any]) -> Any:
    return function(*with_generator(seeded))


def remote_function(function: Any, context: IteratorContext, is_random: bool) -> Any:
    """What the executor's workers are to call on each element."""
    if isinstance(function, CapturedFunction):
        function = _InContext(function, context)
    return functools.partial(_call_with_generator, function) if is_random else function


class PendingFutures(set[Future[_Reply]]):
    """The futures that are out. A sleeping thread holds this and nothing of the user's."""

    def abandon(self) -> None:
        concurrent.futures.wait([future for future in self if not future.cancel()])
        self.clear()


class ChunkSender:
    """One iterator's traffic with an executor. Once that has begun, one thread uses it."""

    def __init__(
        self,
        function: Any,
        executor: Executor,
        workers: int,
        chunk_size: int | None,
        measure: _Measure,
        secure: Callable[[list[Any]], Any],
    ) -> None:
        self._secure = secure
        self._pickler = pickler_for(executor)
        self._draws: dict[int, Any] | None = {}  # who drew from each start; None once none can
        self._measure = measure if chunk_size is None else None
        self._function = LazyPickle([(False, function)], self._pickler)
        self._executor = executor
        self._submit = submitter(executor)
        self.workers = workers
        is_pool = isinstance(executor, ProcessPoolExecutor | ThreadPoolExecutor)
        self._chunk_seconds = _POOL_CHUNK_SECONDS if is_pool else _CLUSTER_CHUNK_SECONDS
        self._sent: dict[Future[_Reply], tuple[list[Any], LazyPickle]] = {}
        self.chunk_size = chunk_size or 1
        self.pending = PendingFutures()

    def prepare(self) -> None:
        """Makes a pool that forks at its first task do so before the stage has threads."""
        if isinstance(self._executor, ProcessPoolExecutor):
            with contextlib.suppress(RuntimeError):  # `send` reports it, element by element
                shielded(functools.partial(self._executor.submit, int))

    def read_ahead(self) -> int:
        return (2 * self.workers + 1) * self.chunk_size

    def has_idle_worker(self) -> bool:
        return len(self.pending) < self.workers

    def has_room(self) -> bool:
        return len(self.pending) < 2 * self.workers

    def send(
        self,
        items: list[Any],
        elements: list[Any],
        on_done: Callable[[Any], None],
        cancellation: CancellationManager,
    ) -> None:
        payload = LazyPickle([(False, element) for element in elements], self._pickler)
        chunk = _Chunk(self._function, payload, self._pickler, self._measure)
        chunk.groups, chunk.cancellation, chunk.secure = (
            THIS_THREAD.groups,
            cancellation,
            self._secure,
        )
        chunk.watches_draws = self._draws is not None
        try:
            future = self._submit(map_chunk, chunk)
        except Exception as error:
            future = Future()
            future.set_exception(_as_broken(error))
        self._sent[future] = items, payload
        self.pending.add(future)
        future.add_done_callback(on_done)

    def collect(self) -> Iterator[tuple[list[Any], list[Outcome], list[Any], float]]:
        """For each chunk that is back: its items, outcomes, elements left undone, and seconds."""
        for future in [future for future in self._sent if future.done()]:
            self.pending.remove(future)
            items, sent = self._sent.pop(future)
            if future.cancelled():
                error: Any = as_ending_pass(CancelledError("the executor cancelled its calls"))
            elif (error := future.exception()) is not None and not is_killed_worker(error):
                # The errors of elements come as outcomes, so this worker can't run any chunk.
                as_ending_pass(error)
            if error is None and self._repeats_draws(future.result()[3]):
                error = draws.repeated_draws()
            if error is not None:
                yield items, [(True, error)] * len(items), [], 0.0
                continue
            reply, seconds, result_bytes, _ = future.result()
            outcomes = reply.outcomes()
            if self._measure is not None and outcomes:
                size = max(sent.pickled_bytes() + reply.pickled_bytes(), result_bytes)
                self._adapt(len(outcomes), seconds, size)
            is_cut_short = result_bytes > 2 * _CHUNK_BYTES
            undone = sent.outcomes()[len(outcomes) :] if is_cut_short else []
            yield items, outcomes, [element for _, element in undone], seconds

    def _repeats_draws(self, drawn: list[tuple[int, Any]] | None) -> bool:
        """Whether a generator has drawn from where another did. Threads of a worker share one."""
        if drawn is None or self._draws is None or len(self._draws) > _MAX_WATCHED_DRAWS:
            self._draws = None
            return False
        return any(self._draws.setdefault(start, owner) != owner for start, owner in drawn)

    def _adapt(self, count: int, seconds: float, size: int) -> None:
        load = max(seconds / self._chunk_seconds, size / _CHUNK_BYTES, 1e-9) / count
        self.chunk_size = max(1, min(int(1 / load), 4 * self.chunk_size, _MAX_CHUNK_SIZE))


def _as_broken(error: Exception) -> BrokenExecutor:
    # Without its traceback, whose frames would tie the stage into a cycle.
    error.__traceback__ = None
    if isinstance(error, BrokenExecutor):
        return error
    broken = BrokenExecutor(f"the executor takes no more work: {error}")
    broken.__cause__ = error
    return broken
