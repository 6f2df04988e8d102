"""RE2's regular expressions, which TensorFlow takes, written for Python's `re`."""

import functools
import re

from cachecore.data._files.globbing import POSIX_CLASSES
from cachecore.errors import InvalidArgumentError
from cachecore.tf._ops import unsupported

# RE2's classes have only ASCII's characters. A capital letter stands for all others.
_SHORT_CLASSES = {
    "d": "0-9",
    "D": r"\x00-/:-\U0010ffff",
    "s": r"\t\n\f\r ",
    "S": r"\x00-\x08\x0b\x0e-\x1f!-\U0010ffff",
    "w": "0-9A-Z_a-z",
    "W": r"\x00-/:-@\[-\^`{-\U0010ffff",
}
_NAMED_CLASSES = {**POSIX_CLASSES, "ascii": r"\x00-\x7f", "word": _SHORT_CLASSES["w"]}
_OUTSIDE_CLASSES = {
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
    r"\z": r"(?:\Z)",
    "^": "(?:^)",
    "(?<": "(?P<",
    "{,": r"\{,",
    **{f"\\{letter}": f"[{members}]" for letter, members in _SHORT_CLASSES.items()},
}

_ESCAPE = r"\\x\{[0-9A-Fa-f]+\}|\\x[0-9A-Fa-f]{2}|\\[0-7]{2,3}|\\."
_NAMED = r"\[:\^?[a-z]+:\]"
_TOKENS = re.compile(
    rf"\\Q(?P<quoted>.*?)(?:\\E|\Z)|\[(?P<negated>\^?+)(?P<members>\]?+(?:{_NAMED}|\\.|[^\]\\])*+)\]"
    rf"|{_ESCAPE}|[$^\[]|\(\?<(?=\w)|\{{,|(?P<local>\(\?[a-zA-Z-]*m[a-zA-Z-]*:)",
    re.DOTALL,
)
_MEMBERS = re.compile(
    rf"(?P<set>{_NAMED}|\\[dDsSwW])|(?P<first>{_ESCAPE}|.)(?:-(?P<last>{_ESCAPE}|.))?", re.DOTALL
)
_FLAGS = re.compile(r"\(\?[a-zA-Z]*m[a-zA-Z]*\)")


def _escape(token: str) -> str:
    if token[1:2] in ("p", "P", "C"):
        raise unsupported(f"{token} in a pattern", "list the characters, or use Python's `re`")
    return f"\\U{int(token[3:-1], 16):08x}" if token.startswith(r"\x{") else token


def _member(found: re.Match[str]) -> str:
    """A set, a range or a character of a class. Python reserves `[`, `--` and `&&` in those."""
    if (name := found["set"]) is None:
        ends = filter(None, found.group("first", "last"))
        return "-".join(_escape(end) if end[0] == "\\" else re.escape(end) for end in ends)
    if (members := _SHORT_CLASSES.get(name[1:]) or _NAMED_CLASSES.get(name[2:-2])) is None:
        raise unsupported(f"{name} in a pattern", "list the characters")
    return members


@functools.lru_cache(maxsize=256)
def compiled(pattern: str) -> re.Pattern[str]:
    # Python's `$` also matches before a last line break.
    end = "(?:$)" if _FLAGS.match(pattern) else r"(?:\Z)"

    def translated(found: re.Match[str]) -> str:
        if found["quoted"] is not None:
            return re.escape(found["quoted"])
        if found["members"] is not None:
            return f"[{found['negated']}{_MEMBERS.sub(_member, found['members'])}]"
        if found["local"]:
            raise unsupported("the flag m for a part of a pattern", "begin it with (?m)")
        if found[0] == "[":
            raise re.error("a [ is not closed")
        return end if found[0] == "$" else _OUTSIDE_CLASSES.get(found[0]) or _escape(found[0])

    try:
        return re.compile(_TOKENS.sub(translated, pattern))
    except re.error as error:
        raise InvalidArgumentError(f"the pattern {pattern!r} is invalid: {error.msg}") from None


@functools.lru_cache(maxsize=256)
def _pieces(rewrite: str, groups: int) -> list[str | int]:
    """Text, and the numbers of groups."""
    pieces: list[str | int] = []
    for piece in re.findall(r"(?s)\\.?|[^\\]+", rewrite):
        if piece[0] != "\\" or piece == "\\\\":
            pieces.append(piece.removeprefix("\\"))
        elif re.fullmatch("[0-9]", piece[1:]) and int(piece[1]) <= groups:
            pieces.append(int(piece[1]))
        else:
            raise InvalidArgumentError(f"the rewrite has {piece}, which is no group of the pattern")
    return pieces


def replaced(text: str, pattern: re.Pattern[str], rewrite: str, takes_all: bool) -> str:
    """Not by `re.sub`, which has other rules for empty matches."""
    pieces, parts = _pieces(rewrite, pattern.groups), []
    start, copied = 0, None  # where to search from, and where the last match ended
    while start <= len(text) and (found := pattern.search(text, start)):
        if found.end() == copied:  # An empty match right after another doesn't count.
            start += 1
            continue
        parts.append(text[copied or 0 : found.start()])
        parts += [it if isinstance(it, str) else found[it] or "" for it in pieces]
        start = copied = found.end()
        if not takes_all:
            break
    return "".join(parts) + text[copied:]
