"""RE2's regular expressions, which TensorFlow takes, written for Python's `re`."""

import functools
import re
import string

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
_NAMED_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7f",
    "blank": r"\t ",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": re.escape(string.punctuation),
    "space": r"\t-\r ",
    "upper": "A-Z",
    "word": _SHORT_CLASSES["w"],
    "xdigit": "0-9A-Fa-f",
}
_OUTSIDE_CLASSES = {
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
    r"\z": r"\Z",
    "(?<": "(?P<",
    "{,": r"\{,",
    **{f"\\{letter}": f"[{members}]" for letter, members in _SHORT_CLASSES.items()},
}

_ESCAPE = r"\\x\{[0-9A-Fa-f]+\}|\\."
_NAMED = r"\[:\^?[a-z]+:\]"
_TOKENS = re.compile(
    rf"\\Q(?P<quoted>.*?)(?:\\E|\Z)|\[(?P<negated>\^?+)(?P<members>\]?+(?:{_NAMED}|\\.|[^\]\\])*+)\]"
    rf"|{_ESCAPE}|\$|\(\?<(?=\w)|\{{,",
    re.DOTALL,
)
_MEMBERS = re.compile(rf"{_NAMED}|{_ESCAPE}|[\[&|~]|(?<=-)-", re.DOTALL)
_FLAGS = re.compile(r"\(\?[a-zA-Z-]*m")


def _escape(token: str) -> str:
    if token[1] in "pPC":
        raise unsupported(f"{token} in a pattern", "list the characters, or use Python's `re`")
    return f"\\U{int(token[3:-1], 16):08x}" if token.startswith(r"\x{") else token


def _member(found: re.Match[str]) -> str:
    token = found[0]
    if token.startswith("[:"):
        if token[2:-2] not in _NAMED_CLASSES:
            raise unsupported(f"{token} in a pattern", "list the characters")
        return _NAMED_CLASSES[token[2:-2]]
    if token[0] == "\\":
        return _SHORT_CLASSES.get(token[1]) or _escape(token)
    return f"\\{token}"  # Python keeps these for operations on sets.


@functools.lru_cache(maxsize=256)
def compiled(pattern: str) -> re.Pattern[str]:
    # Python's `$` also matches before a last line break.
    end = "$" if _FLAGS.match(pattern) else r"\Z"

    def translated(found: re.Match[str]) -> str:
        if found["quoted"] is not None:
            return re.escape(found["quoted"])
        if found["members"] is not None:
            return f"[{found['negated']}{_MEMBERS.sub(_member, found['members'])}]"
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


def replaced(text: str, pattern: re.Pattern[str], rewrite: str, count: int) -> str:
    """The text with `count` matches rewritten, or for 0 all."""
    pieces, last_end = _pieces(rewrite, pattern.groups), -1

    def replacement(found: re.Match[str]) -> str:
        nonlocal last_end
        if found.end() == last_end:  # RE2 takes no empty match right after another match.
            return ""
        last_end = found.end()
        return "".join([it if isinstance(it, str) else found[it] or "" for it in pieces])

    return pattern.sub(replacement, text, count)
