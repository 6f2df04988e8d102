"""Alternating rounds, and the one loop that every contender's statement runs in."""

import functools
import gc
import textwrap
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from time import perf_counter_ns
from typing import Any, TypeVar

from cachecore.bench._model import BenchError, Role, Row, Settings

_T = TypeVar("_T")

Loop = Callable[[Sequence[Any]], list[Any]]
Trial = Callable[[], tuple[int, int]]  # does some work; returns nanoseconds and calls

# Several of the interpreter's 5 ms turns, so that threads under the GIL really take turns.
_THREADED_TRIAL_NS = 30_000_000
FEW_ROUNDS = 5  # for trials that take long


@dataclass(frozen=True)
class Contender:
    name: str
    role: Role
    trial: Trial
    # Runs after the last round. Raises BenchError if the wrong work was timed; may return a note.
    check: Callable[[], str | None] = lambda: None


def require(condition: bool, name: str, fault: str) -> None:
    if not condition:
        raise BenchError(f"{name} {fault}")


def compile_loop(
    fields: str, statement: str, names: Mapping[str, object], *, collect: bool = False
) -> Loop:
    """Makes `for <fields> in keys: <statement>`, with `names` as local variables.

    Source text, as in timeit, keeps an adapter's call out of the figure, and gives each contender
    bytecode of its own to specialise. With `collect`, the loop returns each value of `found`.
    """
    body = statement + ("\nresults.append(found)" if collect else "")
    source = (
        f"def loop(keys, {', '.join(f'{name}={name}' for name in names)}):\n"
        "    results = []\n"
        f"    for {fields} in keys:\n"
        f"{textwrap.indent(body, ' ' * 8)}\n"
        "    return results\n"
    )
    scope: dict[str, Any] = dict(names)
    # Under this module's globals: free-threaded 3.14.7 can collect a dict that is made to be a
    # function's globals while that function runs.
    exec(source, globals(), scope)
    loop: Loop = scope["loop"]
    return loop


def time_pass(loop: Loop, keys: Sequence[Any]) -> tuple[int, int]:
    start = perf_counter_ns()
    loop(keys)
    return perf_counter_ns() - start, len(keys)


def time_drain(start: Callable[[], Iterable[Any]]) -> int:
    began = perf_counter_ns()
    deque(start(), maxlen=0)
    return perf_counter_ns() - began


def looping(fields: str, statement: str, names: Mapping[str, object], keys: Sequence[Any]) -> Trial:
    """A trial of one pass over the keys, by `compile_loop`."""
    return functools.partial(time_pass, compile_loop(fields, statement, names), keys)


def on_threads(count: int, work: Callable[[int], _T]) -> list[_T]:
    """Runs `work(0)` to `work(count - 1)`, each on its own thread, starting together."""
    barrier = threading.Barrier(count)

    def run(index: int) -> _T:
        barrier.wait()
        return work(index)

    with ThreadPoolExecutor(count) as pool:
        try:
            return list(pool.map(run, range(count)))
        finally:
            barrier.abort()  # frees the others if a thread could not start


def time_threads(loop: Loop, parts: Sequence[Sequence[Any]]) -> tuple[int, int]:
    """Wall time and the calls of all threads together, one thread to each part."""
    if len(parts) == 1:
        return time_pass(loop, parts[0])

    def work(index: int) -> tuple[int, int, int]:
        keys, calls = parts[index], 0
        start = now = perf_counter_ns()
        while now - start < _THREADED_TRIAL_NS:
            loop(keys)
            calls += len(keys)
            now = perf_counter_ns()
        return start, now, calls

    starts, ends, calls = zip(*on_threads(len(parts), work), strict=True)
    return max(ends) - min(starts), sum(calls)


def in_turns(measures: Sequence[Callable[[], _T]], rounds: int) -> list[list[_T]]:
    """The samples of each. Every other round is in reverse, so that drift favours none."""
    turns: list[tuple[Callable[[], _T], list[_T]]] = [(measure, []) for measure in measures]
    for index in range(rounds):
        for measure, samples in reversed(turns) if index % 2 else turns:
            samples.append(measure())
    return [samples for _, samples in turns]


def alternate(contenders: Sequence[Contender], settings: Settings) -> list[Row]:
    """Gives each contender a turn in every round, after a warm-up, and then checks it."""
    for contender in contenders:
        contender.trial()
    measures = [functools.partial(_sample, each.trial, settings.sample_ns) for each in contenders]
    turns = zip(contenders, in_turns(measures, settings.rounds), strict=True)
    return [Row(each.name, each.role, samples, each.check() or "") for each, samples in turns]


def alternate_briefly(contenders: Sequence[Contender], settings: Settings) -> list[Row]:
    return alternate(contenders, replace(settings, rounds=min(settings.rounds, FEW_ROUNDS)))


def _sample(trial: Trial, duration_ns: int) -> float:
    elapsed = calls = 0
    gc.disable()
    try:
        deadline = perf_counter_ns() + duration_ns
        while not elapsed or perf_counter_ns() < deadline:
            took, made = trial()
            elapsed += took
            calls += made
    finally:
        gc.enable()
    return elapsed / calls
