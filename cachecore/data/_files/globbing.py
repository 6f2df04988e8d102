"""Matching file names as `tf.io.matching_files` does, which is by POSIX's `fnmatch`.

Python's `glob` differs: it hides names that start with a dot, and has no `[^a]`, `[[:digit:]]` or
backslash.
"""

import os
import posixpath
import re
import string
from collections.abc import Callable

from cachecore.data._files.paths import file_system, is_url

_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": re.escape(string.punctuation),
    "space": r" \t-\r",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}
_WILDCARD = re.compile(r"[*?[\\]")
# A set in brackets, whose first member may be "]"; or one character, perhaps after a backslash.
_TOKEN = re.compile(r"\[([!^]?+)((?>\[:\w+:\]|\\.|.)(?:\[:\w+:\]|\\.|[^]])*+)\]|\\?(.)", re.DOTALL)
_MEMBER = re.compile(r"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)


def _member(found: re.Match[str]) -> str:
    name, first, last = found[1], found[2], found[3] or found[2]
    if name:
        return _CLASSES.get(name, "")
    return f"{re.escape(first)}-{re.escape(last)}" if first <= last else ""


def _matcher(pattern: str) -> re.Pattern[str]:
    """The regular expression for one component of a path."""
    runs = [""]  # what stands between the stars
    for token in _TOKEN.finditer(pattern):
        if token[0] == "*":
            runs.append("")
        elif token[2]:
            members = _MEMBER.sub(_member, token[2]) + "/"  # never empty, and in no name
            runs[-1] += f"[{'^' if token[1] else ''}{members}]"
        else:
            runs[-1] += "." if token[0] == "?" else re.escape(token[3])
    # A run between two stars may as well match as early as it can, which rules out backtracking.
    middle = "".join(f"(?>.*?{run})" for run in runs[1:-1])
    return re.compile(runs[0] + middle + (f".*{runs[-1]}" if runs[1:] else ""), re.DOTALL)


def _expand(
    pattern: str, exists: Callable[[str], bool], names_in: Callable[[str], list[str]]
) -> list[str]:
    wildcard = _WILDCARD.search(pattern)
    if wildcard is None:
        return [pattern] if exists(pattern) else []
    cut = pattern.rfind("/", 0, wildcard.start()) + 1
    paths = [pattern[:cut] or "./"]
    for component in filter(None, pattern[cut:].split("/")):
        matches = _matcher(component).fullmatch
        paths = [
            posixpath.join(folder, name)
            for folder in paths
            for name in names_in(folder)
            if matches(name)
        ]
    return paths


def _local_names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def matching_files(pattern: str) -> list[str]:
    """The files and directories that match, in no order. A wildcard never matches a slash."""
    if not is_url(pattern):
        return _expand(pattern.replace(os.sep, "/"), os.path.exists, _local_names)
    system, inner = file_system(pattern)

    def names_in(folder: str) -> list[str]:
        listed = system.ls(folder, detail=False) if system.isdir(folder) else []
        paths = {path.rstrip("/") for path in listed} - {folder.rstrip("/")}
        return [posixpath.basename(path) for path in paths]

    # fsspec drops the URL's start, and with it a host or a chain. The matches get it back.
    wildcard = _WILDCARD.search(inner)
    if wildcard is None:
        return [pattern] if system.exists(inner) else []
    cut = inner.rfind("/", 0, wildcard.start()) + 1
    before, found, after = pattern.rpartition(inner[cut:])
    paths = _expand(inner, system.exists, names_in)
    if not (cut and found):
        return [system.unstrip_protocol(path) for path in paths]
    return [before + path[cut:] + after.lstrip("/") for path in paths]
