"""Cold behaviour that the facade classes share."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

from cachecore._base.stats import Stats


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


class StaysInProcess:
    """Refuses to be pickled or copied, and says what to send."""

    __slots__ = ()
    _send_instead: ClassVar[str]

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(
            f"{type(self).__name__} can't be pickled or copied: send {self._send_instead} instead"
        )
