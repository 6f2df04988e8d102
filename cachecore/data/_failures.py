"""What an error costs. `ignore_errors` passes on those that cost more than one element."""

import inspect
import itertools
import sys
import traceback
from concurrent.futures import BrokenExecutor
from typing import TypeVar

from cachecore.errors import FailedPreconditionError

_E = TypeVar("_E", bound=BaseException)

# Attributes and not classes, so that the error keeps its type, also through a pickle.
ENDS_PASS = "_cachecore_spoils_all"
_UNIGNORABLE = "_cachecore_unignorable"
OF_ALL_RANKS = "_cachecore_of_all_ranks"  # It arose before an even shard, and used up no round.


def as_ending_pass(error: _E) -> _E:
    """For a failure that is no element's fault. It ends the pass, whose state stays before it."""
    vars(error)[ENDS_PASS] = True
    return error


def ends_pass(error: BaseException) -> bool:
    return isinstance(error, BrokenExecutor) or ENDS_PASS in vars(error)


def passes_out_of_step(way_out: str) -> FailedPreconditionError:
    """For a pass over a reshuffled shard that reads on where an earlier one had stopped."""
    message = (
        "an earlier pass stopped short of this one, or was not over the shard. Unless every "
        "rank made it too, they now shuffle differently and their shards overlap: name each "
        f"epoch with {way_out}"
    )
    return as_ending_pass(FailedPreconditionError(message))


def as_unignorable(error: _E) -> _E:
    """For an error that takes good elements with it. The pass goes on after it."""
    vars(error)[_UNIGNORABLE] = True
    return error


def is_unignorable(error: BaseException) -> bool:
    return _UNIGNORABLE in vars(error)


def is_outage(error: BaseException | None, by_context: bool = False) -> bool:
    """It goes by the causes too: fsspec reports whatever keeps it from a file as not finding it."""
    aiohttp = sys.modules.get("aiohttp")
    broken = (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError) if aiohttp else ()
    while error is not None:
        is_busy = (status := http_status(error)) in (408, 429) or 500 <= status < 600
        if is_busy or isinstance(error, (ConnectionError, TimeoutError, *broken)):
            return True
        error = error.__cause__ or (error.__context__ if by_context else None)
    return False


def http_status(error: BaseException | None) -> int:
    """0 for an error that has none."""
    statuses = getattr(error, "status", None), getattr(error, "__dict__", {}).get("code")
    return next((status for status in statuses if type(status) is int), 0)


def has_ended_generator(error: BaseException) -> bool:
    """Whether what `next` raised came out of a generator, if only through iterators around it."""
    # Only so far, since each of a long chain of iterators asks in turn.
    for frame, _ in itertools.islice(traceback.walk_tb(error.__traceback__), 64):
        is_ours = frame.f_globals.get("__name__", "").startswith("cachecore.")
        if not (is_ours or frame.f_code.co_name == "__next__"):
            return bool(frame.f_code.co_flags & inspect.CO_GENERATOR)
    return False
