"""A drop-in for `joblib.Memory`, on a store."""

import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any

from cachecore._base.call import Call
from cachecore._base.checks import Duration, as_bound, as_seconds, check_callable
from cachecore._base.names import name_in_store
from cachecore._core import follow, wall_clock
from cachecore._memoize.job import Job
from cachecore._memoize.options import DEFAULTS, checked
from cachecore._memoize.signatures import as_names
from cachecore._memoize.spec import Spec
from cachecore.errors import InvalidArgumentError
from cachecore.store import Location, Store, as_store

__all__ = ["Memory"]

_UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}


class Memory:
    """`joblib.Memory`'s interface, with the tracking of `memoize(store=...)`.

    Nothing is kept in memory: each hit is read afresh, and is the caller's to change. A call may
    change its arguments. It works as the `memory` of scikit-learn's `Pipeline`.

    Parameters
    ----------
    location : path, URL, Store or None, default None
        None caches nothing.
    backend, compress, verbose, backend_options
        Taken for joblib's sake. The backend has to be "local". Nothing is compressed or printed.
    mmap_mode : {None, "r"}, optional
        With "r", large arrays are mapped read-only instead of copied.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     square = Memory(Store(folder, secret="example")).cache(lambda x: x * x)
    ...     square(3), square.check_call_in_cache(3)
    (9, True)
    """

    def __init__(
        self,
        location: Location | Store | None = None,
        backend: str = "local",
        mmap_mode: str | None = None,
        compress: bool | int = False,
        verbose: int = 1,
        backend_options: dict[str, Any] | None = None,
    ) -> None:
        if backend != "local":
            raise InvalidArgumentError(f"backend must be 'local', not {backend!r}")
        self._store, self._mmap_mode = as_store(location), _checked_mode(mmap_mode)

    @property
    def location(self) -> str | None:
        """That of its store, or None if it has none."""
        return None if self._store is None else self._store.location

    def cache(
        self,
        func: Callable[..., Any] | None = None,
        ignore: Iterable[str] | None = None,
        verbose: int | None = None,
        mmap_mode: str | bool | None = False,
        cache_validation_callback: Callable[[dict[str, Any]], object] | None = None,
    ) -> Any:
        """Cache a function. Without one, it gives a decorator.

        Parameters
        ----------
        func : callable, optional
            It may be an `async def`.
        ignore : iterable of str, optional
            As for `memoize`.
        verbose
            Taken for joblib's sake.
        mmap_mode : {None, "r"}, optional
            In place of this object's own.
        cache_validation_callback : callable, optional
            Gets a dict of an entry's `time` and `duration`, and says whether it may be used.

        Returns
        -------
        callable
            With `call`, `check_call_in_cache`, `explain`, `clear` and `func`.
        """
        if cache_validation_callback is not None and not callable(cache_validation_callback):
            raise InvalidArgumentError("cache_validation_callback needs to be callable")
        mode = self._mmap_mode if mmap_mode is False else _checked_mode(mmap_mode)
        options = self._store, as_names(ignore or ()), mode, cache_validation_callback

        def decorate(function: Any) -> Any:
            check_callable(function, "func")
            return _Cached(function.func if isinstance(function, _Cached) else function, *options)

        return decorate if func is None else decorate(func)

    def eval(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call a function as if it were cached.

        Parameters
        ----------
        func : callable
            The function.
        *args, **kwargs
            Its arguments.
        """
        return self.cache(func)(*args, **kwargs)

    def clear(self, warn: bool = True) -> None:
        """Remove all entries.

        Parameters
        ----------
        warn
            Taken for joblib's sake.
        """
        if self._store is not None:
            self._store.clear()

    def reduce_size(
        self,
        bytes_limit: int | str | None = None,
        items_limit: int | None = None,
        age_limit: Duration | None = None,
    ) -> None:
        """Remove the entries that were used longest ago, until all the limits are met.

        Parameters
        ----------
        bytes_limit : int or str, optional
            Such as "500M" or "2G".
        items_limit : int, optional
            How many entries to keep.
        age_limit : timedelta or float, optional
            How long an entry may have gone unused.
        """
        most_bytes, most = as_bytes(bytes_limit), as_bound(items_limit, "items_limit")
        age = as_seconds(age_limit, "age_limit")
        if self._store is None:
            return
        backend, total, victims = self._store._open()[0], 0, []
        for count, it in enumerate(sorted(backend.listing(), key=lambda it: -it.last_use), 1):
            total += it.size
            limits = (total, most_bytes), (count, most), (wall_clock() - it.last_use, age)
            if any(limit is not None and amount > limit for amount, limit in limits):
                victims.append(it.address)
        backend.discard(victims)

    def __repr__(self) -> str:
        return f"Memory(location={self.location!r})"


def as_bytes(size: int | str | None) -> int | None:
    if not isinstance(size, str):
        return as_bound(size, "a number of bytes")
    text = size.strip().upper().removesuffix("B").removesuffix("I")
    try:
        number = float(text[:-1]) * _UNITS[text[-1]] if text[-1:] in _UNITS else float(text)
        return as_bound(int(number), "a number of bytes")
    except (ValueError, OverflowError):
        raise InvalidArgumentError(f"{size!r} is no size: write it as 500M or 2G") from None


def _checked_mode(mode: Any) -> str | None:
    if mode not in (None, "r"):
        raise InvalidArgumentError(
            f"mmap_mode must be None or 'r', not {mode!r}: entries never change"
        )
    return "r" if mode else None


class _Cached:
    """A function under `Memory.cache`."""

    def __init__(self, func: Any, store: Store | None, *options: Any, name: str = "") -> None:
        functools.update_wrapper(self, func, updated=())
        ignore, mode, validate = options
        self.func, self.ignore = func, list(ignore)
        name = name or name_in_store(func, has_version=False)
        self._made_of = store, options, name
        settings = checked(**DEFAULTS | {"store": store, "ignore": ignore if store else ()})
        # A library that is handed a Memory, as scikit-learn is, is not thereby own code.
        self._own_spec = Spec(func, "", settings | {"stored_as": name}, claims_on_import=True)
        self._stored = stored = self._own_spec.stored
        if stored is not None:
            stored.maps_arrays, stored.tracker.allows_changes = mode == "r", True
            if validate is not None:
                stored.accepts = lambda it: bool(
                    validate({"time": it.created, "duration": it.seconds})
                )

    @property
    def _spec(self) -> Spec:
        return self._own_spec

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._stored is None:
            return self.func(*args, **kwargs)
        job = Job(self._spec, None, Call(args, kwargs))
        return _result_of(job) if self._spec.is_async else job.run().result

    def __get__(self, instance: Any, _owner: Any = None) -> Any:
        is_function = inspect.isfunction(self.func) and instance is not None
        return types.MethodType(self, instance) if is_function else self

    def call(self, *args: Any, **kwargs: Any) -> tuple[Any, dict[str, float]]:
        """Run it whatever is stored. Returns the result, and its `time` and `duration`."""
        if self._stored is not None:
            self._stored.forget(Call(args, kwargs))
        began = wall_clock()
        return self(*args, **kwargs), {"time": began, "duration": wall_clock() - began}

    def check_call_in_cache(self, *args: Any, **kwargs: Any) -> bool:
        """Whether that call would hit."""
        return self._stored is not None and self._stored.explain(Call(args, kwargs))[0] == [None]

    def explain(self, *args: Any, **kwargs: Any) -> str:
        """Why that call would hit or miss, and what is tracked."""
        if self._stored is None:
            return "it would miss: there is no location"
        [reason], notes = self._stored.explain(Call(args, kwargs))
        return "\n".join([f"it would miss: {reason}" if reason else "it would hit", *notes])

    def clear(self, warn: bool = True) -> None:
        """Remove its entries."""
        if self._stored is not None:
            self._stored.clear()

    def __reduce__(self) -> Any:
        module, qualname = getattr(self, "__module__", ""), getattr(self, "__qualname__", "")
        found = follow(sys.modules.get(module), tuple(qualname.split(".")), None)
        if found is self and module != "__main__":  # A worker may have no copy of a script.
            return qualname
        return _restore, (self.func, *self._made_of)

    def __repr__(self) -> str:
        return f"<cached {self.func!r}>"


async def _result_of(job: Job) -> Any:
    return (await job.arun()).result


# Stored pickles name this function and have these arguments.
def _restore(func: Any, store: Store | None, options: tuple[Any, ...], name: str) -> _Cached:
    return _Cached(func, store, *options, name=name)
