"""Matching file names as `tf.io.matching_files` does, which is by POSIX's `fnmatch`, and `**`.

Python's `glob` differs: it hides names that start with a dot, and has no `[^a]`, `[[:digit:]]` or
backslash.
"""

import os
import posixpath
import re
import stat
import string
from collections.abc import Iterator
from functools import partial
from urllib.parse import unquote

from cachecore.data._files import urls
from cachecore.data._files.paths import as_status, is_url

POSIX_CLASSES = {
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
        return POSIX_CLASSES.get(name, "")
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


class _Disk:
    """What is missing is passed over. What can't be read may hide matches, and so is an error."""

    def names_in(self, folder: str) -> list[str]:
        return os.listdir(folder)

    def folder_identity(self, path: str) -> object:
        """None if it is no folder."""
        with as_status(f"cannot list {path}"):
            try:
                status = os.stat(path)
            except OSError as error:
                if isinstance(error, PermissionError):
                    raise
                return None  # such as a broken link
        return (status.st_dev, status.st_ino) if stat.S_ISDIR(status.st_mode) else None

    def plain(self, name: str) -> str:
        return name

    def paths_in(self, folder: str) -> Iterator[tuple[str, str]]:
        """Each with its name."""
        with as_status(f"cannot list {folder}"):
            try:
                names = self.names_in(folder)
            except (FileNotFoundError, NotADirectoryError):
                names = []
        return ((posixpath.join(folder, name), self.plain(name)) for name in names)

    def beneath(self, folder: str, ancestors: frozenset[object]) -> Iterator[tuple[str, bool]]:
        """All paths at any depth, and whether each is a folder, but for links to an ancestor."""
        for path, _ in self.paths_in(folder):
            identity = self.folder_identity(path)
            if identity is None:
                yield path, False
            elif identity not in ancestors:
                yield path, True
                yield from self.beneath(path, ancestors | {identity})

    def step(self, folder: str, component: str, is_last: bool) -> list[str]:
        """The matches of one component of a pattern. They are folders, unless it is the last."""
        if component == "**":
            found = self.beneath(folder, frozenset({self.folder_identity(folder)} - {None}))
            paths = [path for path, is_folder in found if is_folder != is_last]
            return paths if is_last else [folder, *paths]
        matches = _matcher(self.plain(component)).fullmatch
        paths = [path for path, name in self.paths_in(folder) if matches(name)]
        return [path for path in paths if is_last or self.folder_identity(path) is not None]

    def expand(self, folder: str, pattern: str) -> list[str]:
        paths, components = [folder], list(filter(None, pattern.split("/")))
        for place, component in enumerate(components, 1):
            steps = (self.step(path, component, place == len(components)) for path in paths)
            paths = list(dict.fromkeys(path for found in steps for path in found))
        return paths


class _Remote(_Disk):
    def __init__(self, url: str) -> None:
        self.url = url
        self.system, self.path = urls.retried(url, partial(urls.file_system, url))
        self.folders: set[str] = set()

    def names_in(self, folder: str) -> list[str]:
        names = []
        for entry in urls.retried(self.url, partial(self.system.ls, folder, detail=True)):
            path = entry["name"].rstrip("/")
            # A server's page of links also has some that only sort it.
            if path != folder.rstrip("/") and self.plain(name := posixpath.basename(path)):
                names.append(name)
                if entry["type"] == "directory":
                    self.folders.add(posixpath.join(folder, name))
        return names

    def folder_identity(self, path: str) -> object:
        return path if path in self.folders else None

    def plain(self, name: str) -> str:
        return unquote(name.partition("?")[0]) if urls.is_http(self.path) else name

    def exists(self) -> bool:
        try:
            urls.retried(self.url, partial(self.system.info, self.path))
        except FileNotFoundError:
            return False
        return True


def _fixed_folder(pattern: str) -> str | None:
    """What comes before the first component with a wildcard, or None if there is no wildcard."""
    # In a web address, "?" starts the query, and the host may be in brackets.
    address = re.match(r"https?://[^/]*+([^?]*)", pattern)
    wildcard = _WILDCARD.search(pattern, *(address.span(1) if address else ()))
    return None if wildcard is None else pattern[: pattern.rfind("/", 0, wildcard.start()) + 1]


def matching_files(pattern: str) -> list[str]:
    """The files and directories that match, in no order. Only `**` matches across a slash."""
    if not is_url(pattern):
        pattern = pattern.replace(os.sep, "/")
        if (folder := _fixed_folder(pattern)) is None:
            return [pattern] if os.path.exists(pattern) else []
        return _Disk().expand(folder or "./", pattern[len(folder) :])
    remote = _Remote(pattern)
    if (folder := _fixed_folder(remote.path)) is None:
        return [pattern] if remote.exists() else []
    rest = remote.path[len(folder) :]
    paths = remote.expand(folder, rest)
    # fsspec drops the URL's start, and with it a host or a chain. The matches get it back.
    before, found, after = pattern.partition(rest)
    if not found or (pattern.startswith("file://") and "%" in before):
        return [remote.system.unstrip_protocol(path) for path in paths]
    return [before + path[len(folder) :] + after.lstrip("/") for path in paths]
