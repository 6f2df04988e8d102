"""One owner's function instances, with state that no other owner shares."""

from cachecore import _core
from cachecore._base.checks import as_int
from cachecore._mixins import Closing, Described, StaysInProcess
from cachecore.errors import InvalidArgumentError
from cachecore.function_library_runtime import FunctionLibraryRuntime

__all__ = ["FunctionHandleCache"]


@_core.adopt_methods("instantiate", "run")
class FunctionHandleCache(_core.FunctionHandleCache, Described, Closing, StaysInProcess):
    """Instantiates functions for one owner, and releases them all when the owner is done.

    It holds one reference to each instance, however often that is asked for, and shares no instance
    with another cache. Leaving a `with` block closes it.

    Parameters
    ----------
    lib : FunctionLibraryRuntime
        The runtime that builds and runs the instances.
    maxsize : int, optional
        How many instances to keep. It evicts as `memoize` does, and releases what it evicts. By
        default there is no bound.
    name : str, optional
        A label, under which `cachecore.metrics` exports the counts.

    Raises
    ------
    InvalidArgumentError
        If `maxsize` is less than 1, which would release each handle before it could be used.

    Examples
    --------
    >>> lib = FunctionLibraryRuntime()
    >>> lib.register("scale", lambda factor: lambda x: factor * x)
    >>> with FunctionHandleCache(lib) as functions:
    ...     lib.run(functions.instantiate("scale", {"factor": 2}), [21])
    42
    >>> lib.stats().entries
    0
    """

    __slots__ = ()
    _send_instead = "the functions' names and attrs"

    def __init__(
        self, lib: FunctionLibraryRuntime, *, maxsize: int | None = None, name: str | None = None
    ) -> None:
        if maxsize is not None and (maxsize := as_int(maxsize, "maxsize")) < 1:
            raise InvalidArgumentError("maxsize must be 1 or more, or None for no bound")
        self._attach(lib, name, maxsize)
