"""Telling running work that it is no longer wanted."""

import logging
from collections.abc import Callable

from cachecore._checks import check_callable

logger = logging.getLogger("cachecore")


class CancellationManager:
    """A flag that is set once, with callbacks. It stops nothing by itself.

    It has no lock, so finalizers, signal handlers and forked children may use it: whoever takes a
    callback out of the dict is the one to call it.
    """

    __slots__ = ("__weakref__", "_callbacks", "_cancelled")

    def __init__(self) -> None:
        self._cancelled = False
        self._callbacks: dict[object, Callable[[], object]] = {}

    def is_cancelled(self) -> bool:
        """Whether `start_cancel` has been called."""
        return self._cancelled

    def start_cancel(self) -> None:
        """Set the flag and call each callback once. Their errors go to the `cachecore` logger."""
        self._cancelled = True
        for token in self._callbacks.copy():
            self._call(token)

    def register_callback(self, callback: Callable[[], object]) -> object:
        """Call `callback()` on cancellation, or now if that has happened. Returns a token."""
        check_callable(callback, "callback")
        token = object()
        self._callbacks[token] = callback
        if self._cancelled:
            self._call(token)
        return token

    def deregister_callback(self, token: object) -> bool:
        """Withdraw a callback. Returns False if it is too late for that."""
        return self._callbacks.pop(token, None) is not None

    def _call(self, token: object) -> None:
        if (callback := self._callbacks.pop(token, None)) is not None:
            try:
                callback()
            except Exception:
                logger.exception("a cancellation callback failed")
