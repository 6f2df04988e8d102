"""Kernels that live as long as their session is held."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from cachecore import _core
from cachecore._checks import check_callable, check_text
from cachecore._mixins import Closing, Described, StaysInProcess

__all__ = ["OpSegment"]


@_core.adopt_methods("find_or_create")
class OpSegment(_core.OpSegment, Described, Closing, StaysInProcess):
    """Builds each of a session's kernels once, and disposes them when its last hold goes.

    `dispose(kernel)` is called exactly once for every kernel that was built.
    """

    __slots__ = ()
    _send_instead = "a KernelPool, or the names and factories of the kernels"

    def __init__(
        self, *, dispose: Callable[[Any], object] | None = None, name: str | None = None
    ) -> None:
        check_callable(dispose, "dispose", optional=True)
        self._open(name, dispose=dispose)

    def hold(self, session_handle: str) -> contextlib.AbstractContextManager[None]:
        """Hold a session for the length of a `with` statement."""
        check_text(session_handle, "session_handle")
        return _holding(self, session_handle)


@contextlib.contextmanager
def _holding(segment: OpSegment, session_handle: str) -> Iterator[None]:
    segment.add_hold(session_handle)
    try:
        yield
    finally:
        segment.remove_hold(session_handle)
