"""Values that cross to another process one by one, so that one which can't spoils no other.

Left to the executor, a single value that fails to pickle fails its whole chunk, and one that fails
to unpickle breaks a process pool for good, or leaves a Dask future waiting for ever.

They go by pickle and not by the codec. Nothing here is stored, both ends run the same program, and
only pickle keeps functions, cycles and shared parts.
"""

import contextlib
import pickle
import traceback
from collections.abc import Callable, Iterable
from typing import Any, Self

from cachecore._codec.exceptions import rebuild_exception
from cachecore.data._parallel.picklers import dumps_of
from cachecore.errors import UnknownError

Outcome = tuple[bool, Any]  # whether it failed, and the exception or the value
_Pickled = tuple[bytes, str | None]  # a pickle, and the text of the traceback if it is of a failure
_Dumps = Callable[[Any, int], bytes]


class RemoteTraceback(Exception):
    """The `__cause__` of an exception from another process: where it was raised there."""


class LazyPickle:
    """Outcomes that are pickled only if the executor pickles this object. Threads never do."""

    def __init__(self, outcomes: list[Outcome], pickler: str) -> None:
        self._outcomes = outcomes
        self._pickler = pickler
        self._pickled: list[_Pickled] | None = None

    def __getstate__(self) -> list[_Pickled]:
        if self._pickled is None:
            self._pickled = _dump_each(self._outcomes, self._pickler)
        return self._pickled

    def __setstate__(self, pickled: list[_Pickled]) -> None:
        self._outcomes = []
        self._pickled = pickled

    @property
    def was_unpickled(self) -> bool:
        return not self._outcomes and self._pickled is not None

    @classmethod
    def eager(cls, outcomes: Iterable[Outcome], pickler: str) -> Self:
        """Pickles each outcome before the next is made, which may be in the same buffer."""
        pickles = cls([], pickler)
        pickles._pickled = _dump_each(outcomes, pickler)
        return pickles

    def outcomes(self) -> list[Outcome]:
        return self._outcomes or [_load(*item) for item in self._pickled or ()]

    def pickled_bytes(self) -> int:
        return sum(len(data) for data, _ in self._pickled or ())


def _dump_each(outcomes: Iterable[Outcome], pickler: str) -> list[_Pickled]:
    dumps = dumps_of(pickler)
    return [_dump(failed, value, dumps) for failed, value in outcomes]


def _dump(failed: bool, value: Any, dumps: _Dumps) -> _Pickled:
    if not failed:
        try:
            return dumps(value, pickle.HIGHEST_PROTOCOL), None
        except Exception as error:
            return _dump(True, error, dumps)
    text = "".join(traceback.format_exception(value))
    usable = []
    for candidate in (value, _WithoutInit(value)):
        with contextlib.suppress(Exception):
            data = dumps(candidate, pickle.HIGHEST_PROTOCOL)
            twin = pickle.loads(data)
            usable.append(data)
            # An `__init__` that builds the message would build it around itself.
            if str(twin) == str(value):
                return data, text
    if usable:
        return usable[0], text
    summary = traceback.format_exception_only(value)[0].strip()
    return pickle.dumps(UnknownError(f"an exception could not be pickled: {summary}")), text


def _load(data: bytes, traceback_text: str | None) -> Outcome:
    try:
        value = pickle.loads(data)
    except Exception as error:
        return True, error
    if traceback_text is None:
        return False, value
    value.__cause__ = RemoteTraceback(f"\n{traceback_text}")
    return True, value


class _WithoutInit:
    """Pickles an exception whose `__init__` does not take its own `args`."""

    def __init__(self, error: BaseException) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuild_exception, (type(self._error), self._error.args), vars(self._error)
