"""Cold behaviour that the facade classes share."""

import contextlib
from typing import TYPE_CHECKING, Any, ClassVar, Self

from cachecore import _core, _libraries  # noqa: F401  It hands its rules to the engine.
from cachecore._stats import Stats
from cachecore.errors import FailedPreconditionError

_core.load_helpers()


class Described:
    """A cache whose repr gives its name and counts."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def name(self) -> str | None: ...
        def stats(self) -> Stats: ...

    def __repr__(self) -> str:
        stats = self.stats()
        name = "" if self.name is None else f" {self.name!r}"
        counts = f"entries={stats.entries} hits={stats.hits} misses={stats.misses}"
        return f"<{type(self).__name__}{name} {counts}>"


class Closing:
    """Calls `close()` at the end of a `with` statement."""

    __slots__ = ()

    if TYPE_CHECKING:

        def close(self) -> None: ...

    def __enter__(self) -> Self:
        """Return the object itself."""
        return self

    def __exit__(self, *exc_info: object) -> None:
        """Call `close()`."""
        self.close()


class OnePerProcess:
    """A cache that is pickled as a token and its settings, and whose copy is itself.

    The settings come second, as the pickle's state, because a callback may refer back to the cache.
    """

    __slots__ = ()

    def _pickled_state(self: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        return dict(self._settings), dict(getattr(self, "__dict__", {}))

    def __setstate__(self: Any, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
        settings, attributes = state
        if not hasattr(self, "_settings"):
            for name, value in attributes.items():
                vars(self).setdefault(name, value)
            with contextlib.suppress(FailedPreconditionError):  # Another thread came first.
                self._start(**settings)
            self._settings = settings

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class StaysInProcess:
    """Refuses to be pickled or copied, and says what to send."""

    __slots__ = ()
    _send_instead: ClassVar[str]

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(
            f"{type(self).__name__} can't be pickled or copied: send {self._send_instead} instead"
        )
