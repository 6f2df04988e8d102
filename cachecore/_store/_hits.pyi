from collections.abc import Iterable
from typing import Any, Self, final

def topic_of(digest: str) -> int: ...
def digest_of(naming: Any, prefix: str, name: str, token: Any) -> str:
    """That of one argument of the function with this prefix."""

def call_of(naming: Any, prefix: str, digests: Iterable[str]) -> str:
    """The digest of a call, from those of its arguments."""

@final
class Opened:
    """`os.open` for a `with` block. If Ctrl-C comes before that, it is closed when dropped."""
    def __new__(cls, path: str, flags: int) -> Self: ...
    def __enter__(self) -> int: ...
    def __exit__(self, _kind: object, _error: object, _traceback: object, /) -> None: ...
    def __del__(self) -> None: ...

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
