"""Helpers for the tests of cachecore.data."""

import sys
import threading

from support import eventually

from cachecore.data import Dataset


def pulls(dataset, limit=10_000):
    """Every outcome up to the end: an element, or the type of the exception in its place."""
    outcomes = []
    with iter(dataset) as iterator:
        while len(outcomes) < limit:
            try:
                element = next(iterator)
            except StopIteration:
                break
            except Exception as error:
                outcomes.append(type(error))
            else:
                outcomes.append(element.tolist() if hasattr(element, "tolist") else element)
    return outcomes


class FailAt:
    """The identity, except for some arguments."""

    def __init__(self, *bad, error=KeyError):
        self.bad, self.error = bad, error

    def __call__(self, x):
        if x in self.bad:
            raise self.error(f"bad {x}")
        return x


def failing(count, *bad):
    return Dataset.range(count).map(FailAt(*bad))


def pipeline_threads():
    return [thread for thread in threading.enumerate() if thread.name == "cachecore.data"]


def await_sleeping_threads():
    """Returns once the pipelines' threads have stopped by themselves.

    One that is at work lets go of the GIL only inside some Python function that it has called.
    """

    def all_sleep():
        frames = sys._current_frames()
        running = [frames[thread.ident] for thread in pipeline_threads() if thread.ident in frames]
        return all(frame.f_code is threading.Thread.run.__code__ for frame in running)

    eventually(all_sleep)


# Each way to run `function` on every element of a dataset, on other threads.
THREADED = {
    "map": lambda source, function: source.map(function, 2),
    "unordered map": lambda source, function: source.map(function, 2, deterministic=False),
    "map_and_batch": lambda source, function: source.map_and_batch(
        function, 1, num_parallel_calls=2
    ).unbatch(),
    "prefetch": lambda source, function: source.map(function).prefetch(2),
    "interleave": lambda source, function: source.interleave(
        lambda x: Dataset.from_tensors(x).map(function), 2, num_parallel_calls=2
    ),
    "inner map": lambda source, function: Dataset.range(1).flat_map(
        lambda _: source.map(function, 2)
    ),
}
ORDERED = {name: stage for name, stage in THREADED.items() if name != "unordered map"}
ORDERED["sequential map"] = lambda source, function: source.map(function)


class TwoPartError(Exception):
    """Pickles, and then fails to unpickle."""

    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")
        self.second = second


def awkward(kind):
    """Returns or raises something that has trouble crossing between processes."""
    if kind == "error":
        raise ValueError(threading.Lock())
    if kind == "two-part error":
        raise TwoPartError("a", "b")
    return {"result": threading.Lock(), "arrival": TwoPartError("a", "b")}.get(kind, kind)
