"""One owner's function instances, with state that no other owner shares."""

from cachecore import _core
from cachecore._mixins import Closing, Described, StaysInProcess
from cachecore.function_library_runtime import FunctionLibraryRuntime

__all__ = ["FunctionHandleCache"]


@_core.adopt_methods("instantiate")
class FunctionHandleCache(_core.FunctionHandleCache, Described, Closing, StaysInProcess):
    """Instantiates functions in `lib` under its own `state_handle`, and releases each once."""

    __slots__ = ()
    _send_instead = "the functions' names and attrs"

    def __init__(self, lib: FunctionLibraryRuntime, *, name: str | None = None) -> None:
        self._attach(lib, name)
