"""One owner's function instances, with state that no other owner shares."""

from cachecore import _core
from cachecore._mixins import Closing, Described, StaysInProcess
from cachecore.function_library_runtime import FunctionLibraryRuntime

__all__ = ["FunctionHandleCache"]


@_core.adopt_methods("instantiate")
class FunctionHandleCache(_core.FunctionHandleCache, Described, Closing, StaysInProcess):
    """Instantiates functions for one owner, and releases them all when the owner is done.

    It holds one reference to each instance, however often that is asked for, and shares no instance
    with another cache. Leaving a `with` block closes it.

    Parameters
    ----------
    lib : FunctionLibraryRuntime
        The runtime that builds and runs the instances.
    name : str, optional
        A label, under which `cachecore.metrics` exports the counts.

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

    def __init__(self, lib: FunctionLibraryRuntime, *, name: str | None = None) -> None:
        self._attach(lib, name)
