"""What a memoized function's Job asks of its store."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cachecore._base.lifetimes import Ages

if TYPE_CHECKING:
    from cachecore._core import Outcome, Watch


class Keeper:
    """This one finds, records and keeps nothing. Its subclasses are in `_store`."""

    may_block = False  # Whether `advance`, and what `keep` returns, have to stay off an event loop.

    def advance(self, outcomes: list[Any]) -> list[int] | float:
        """Fills in what it finds. Returns which to build now, if any, or for how long to wait."""
        return [position for position, outcome in enumerate(outcomes) if outcome is None]

    def start_recording(self) -> None: ...
    def stop_recording(self) -> None: ...
    def keep(
        self, built: "dict[int, Outcome]", ages: list[Ages], seconds: float
    ) -> Callable[[], None]:
        """As soon as the function has returned. The rest of the work is in what it returns."""
        return lambda: None

    def old_result(self, position: int, default: Any) -> Any:
        return default

    def watch_for_stale(self, position: int) -> "Watch | None":
        """By which a waiter knows whether it may still have the old result."""
        return None

    def close(self, on_loop: bool) -> None: ...


NO_KEEPER = Keeper()
