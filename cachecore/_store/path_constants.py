"""What the strings in a function's code say about the files that it may read."""

import os
from collections.abc import Iterator
from typing import Any

from cachecore._base.bytecode import Path, Step

# With these, code gets from a path to one that is not under it.
_TO_OTHER_PATHS = {
    "dirname",
    "parent",
    "parents",
    "splitext",
    "with_name",
    "with_stem",
    "with_suffix",
}


def _strings_in(constant: Any) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, tuple | frozenset):
        yield from sorted(text for item in constant for text in _strings_in(item))


def whole_texts(steps: list[Step]) -> Iterator[str]:
    """Without those that mean something only under another path, as in `f"{root}/var"` and
    `root.glob("*.csv")`."""
    for before, step, after in zip(steps, steps[1:], [*steps[2:], steps[0]], strict=False):
        if not step.name.endswith("_CONST") or (
            before.name == "LOAD_ATTR" and before.value in ("glob", "iglob", "rglob")
        ):
            continue
        is_added = after.name == "BINARY_OP" and after.value in ("+", "+=")
        is_tail = is_added or before.name.startswith("FORMAT_")
        yield from (it for it in _strings_in(step.value) if not (is_tail and it.startswith("/")))


def tails_of_globals(steps: list[Step], names: tuple[str, ...]) -> Iterator[tuple[Path, str]]:
    """For each use of a global or its attribute, the constant path that is joined to it, or "".

    So `ROOT / "data"` names less than all of a project's folder, which has its outputs too.
    """
    stays_under = _TO_OTHER_PATHS.isdisjoint(names)
    for start, step in enumerate(steps):
        if step.name in ("LOAD_GLOBAL", "LOAD_NAME"):
            end = start + 1
            while steps[end].name == "LOAD_ATTR":
                end += 1
            tail = _tail(steps[start - 1], steps[end : end + 16]) if stays_under else ""
            yield tuple(it.value for it in steps[start:end]), tail


def _tail(before: Step, after: list[Step]) -> str:
    def text_at(at: int) -> str:
        is_text = at + 1 < len(after) and after[at].name == "LOAD_CONST"
        return after[at].value if is_text and isinstance(after[at].value, str) else ""

    if after[0].name.startswith("FORMAT_") and text_at(1).startswith("/"):
        is_last = after[2].name == "BUILD_STRING"
        return (text_at(1) if is_last else os.path.dirname(text_at(1))).lstrip("/")
    if before[:2] == ("LOAD_ATTR", "join"):
        count = next(at for at in range(len(after)) if not text_at(at))
        # The last may only begin an argument, as in `join(ROOT, "part" + number)`.
        count -= not after[count].name.endswith("CALL")
        return "/".join(map(text_at, range(count)))
    parts: list[str] = []
    while text_at(2 * len(parts)) and after[2 * len(parts) + 1][:2] == ("BINARY_OP", "/"):
        parts.append(text_at(2 * len(parts)))
    return "/".join(parts)
