from typing import Any

def read_small_file(path: str, most_seconds: float) -> bytes | None:
    """None if it is missing, and empty if it is large. It is touched, if not done for so long."""

def find(
    function: Any,
    parameters: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    place: int | str | None,
    batch: Any,
) -> Any:
    """The Outcome of a call of a StoredFunction, or with a batch a list of them.

    Or else False if the store has no entry for any of it, and None if that is not known.
    """
