"""Telling running work that it is no longer wanted."""

import logging
from collections.abc import Callable

from cachecore._checks import check_callable

logger = logging.getLogger("cachecore")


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

    __slots__ = ("__weakref__", "_callbacks", "_cancelled")

    def __init__(self) -> None:
        self._cancelled = False
        self._callbacks: dict[object, Callable[[], object]] = {}

    def is_cancelled(self) -> bool:
        """Whether `start_cancel` has been called."""
        return self._cancelled

    def start_cancel(self) -> None:
        """Set the flag, and call each registered callback once, on this thread.

        An exception from a callback goes to the `cachecore` logger, and the others still run.
        """
        self._cancelled = True
        for token in self._callbacks.copy():
            self._call(token)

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
        self._callbacks[token] = callback
        if self._cancelled:
            self._call(token)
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

    def _call(self, token: object) -> None:
        # Whoever takes a callback out of the dict calls it, so there is no lock to be left held.
        if (callback := self._callbacks.pop(token, None)) is not None:
            try:
                callback()
            except Exception:
                logger.exception("a cancellation callback failed")
