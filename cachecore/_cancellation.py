"""Telling running work that it is no longer wanted."""

from collections.abc import Callable
from typing import Any, cast

from cachecore import _core
from cachecore._base.checks import check_callable


class CancellationManager:
    """A flag that tells running work that it is no longer wanted, with callbacks.

    It interrupts nothing: the work has to check `is_cancelled` or register a callback. The flag is
    set once and stays set. Any thread, finalizer, signal handler or forked child may use it.

    Examples
    --------
    >>> manager = CancellationManager()
    >>> token = manager.register_callback(lambda: print("stopping"))
    >>> manager.start_cancel()
    stopping
    >>> manager.is_cancelled()
    True
    """

    __slots__ = ("__weakref__", "_callbacks", "_cancelled", "_dependents")

    def __init__(self) -> None:
        # _engine/functions/cancellation.pxi describes these, and works on them.
        self._cancelled = False
        self._callbacks: dict[object, tuple[Callable[[], object], int]] = {}
        self._dependents: set[CancellationManager] = set()

    def is_cancelled(self) -> bool:
        """Whether `start_cancel` has been called."""
        return self._cancelled

    def start_cancel(self) -> None:
        """Set the flag, and call each registered callback once, on this thread.

        If a callback raises, the others still run. An `Exception` goes to the `cachecore` logger.
        Any other, such as `KeyboardInterrupt` or asyncio's `CancelledError`, is raised at the end.
        A forked child calls none that a thread which stayed in the parent had registered.
        """
        _core.cancel_all([self])

    def register_callback(self, callback: Callable[[], object]) -> object:
        """Have a function called on cancellation, or at once if that has happened.

        Parameters
        ----------
        callback : callable
            Called without arguments.

        Returns
        -------
        object
            A token for `deregister_callback`.
        """
        check_callable(callback, "callback")
        token = object()
        _core.add_cancellation_callback(self, token, callback)
        return token

    def deregister_callback(self, token: object) -> bool:
        """Withdraw a callback, so that cancellation does not call it.

        Parameters
        ----------
        token : object
            What `register_callback` returned.

        Returns
        -------
        bool
            False if the callback has been called or withdrawn already.
        """
        return self._callbacks.pop(token, None) is not None

    # Stored pickles have a state of this form. Threads and steps mean nothing in another process.
    def __getstate__(self) -> tuple[Any, dict[str, Any]]:
        attributes, slots = cast(tuple[Any, dict[str, Any]], super().__getstate__())
        del slots["_dependents"]
        slots["_callbacks"] = {token: pair[0] for token, pair in self._callbacks.copy().items()}
        return attributes, slots

    def __setstate__(self, state: tuple[Any, dict[str, Any]]) -> None:
        attributes = {**(state[0] or {}), **state[1]}
        CancellationManager.__init__(self)
        for token, callback in attributes.pop("_callbacks").items():
            _core.add_cancellation_callback(self, token, callback)
        for name, value in attributes.items():
            setattr(self, name, value)
