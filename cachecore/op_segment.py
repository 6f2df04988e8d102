"""Kernels that live as long as their session is held."""

import contextlib
from collections.abc import Callable
from typing import Any

from cachecore import _core
from cachecore._base.checks import check_callable, check_flag
from cachecore._mixins import Closing, Described, StaysInProcess

__all__ = ["OpSegment"]


@_core.adopt_methods("find_or_create")
class OpSegment(_core.OpSegment, Described, Closing, StaysInProcess):
    """Keeps each session's objects for as long as somebody holds the session.

    A *session* is any unit of work with a name, and a *kernel* any object that it needs, such as a
    queue. Each kernel is built once, and disposed when its session's last hold goes. Leaving a
    `with` block closes the segment.

    Parameters
    ----------
    dispose : callable, optional
        `dispose(kernel)` is called exactly once for each kernel that was built. It may be async.
    background : bool, default False
        Whether a shared thread notices on time that a `keep_alive` has lapsed, and disposes that
        session's kernels. Otherwise the next call on the segment does.
    name : str, optional
        A label, under which `cachecore.metrics` exports the counts.

    Examples
    --------
    >>> segment = OpSegment(dispose=lambda queue: print("disposing", queue))
    >>> with segment.hold("session"):
    ...     segment.find_or_create("session", "queue", list).append(1)
    ...     segment.find_or_create("session", "queue", list).append(2)
    disposing [1, 2]
    """

    __slots__ = ()
    _send_instead = "a KernelPool, or the names and factories of the kernels"

    def __init__(
        self,
        *,
        dispose: Callable[[Any], object] | None = None,
        background: bool = False,
        name: str | None = None,
    ) -> None:
        check_callable(dispose, "dispose", optional=True)
        check_flag(background, "background")
        self._start(name, dispose, background)

    def hold(self, session_handle: str) -> contextlib.AbstractContextManager[None]:
        """Hold a session for the length of a `with` block, by `add_hold` and `remove_hold`.

        Parameters
        ----------
        session_handle : str
            The session's name.

        Raises
        ------
        FailedPreconditionError
            On entering the block, if the segment is closed.
        """
        return self._hold(session_handle)
