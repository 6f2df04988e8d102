from typing import Any

def read_small_file(path: str, most_seconds: float) -> bytes | None:
    """None if it is missing or large. It is touched, if that was last done so long ago."""

def find(
    function: Any,
    parameters: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    place: int | str | None,
    batch: Any,
) -> Any:
    """The Outcome of a call of a StoredFunction, or with a batch a list of them. Or else None."""
