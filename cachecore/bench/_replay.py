"""`cachecore-bench replay`: hit rate by cache size, on a user's own log of keys."""

import functools
import gzip
import io
import re
import sys
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from cachecore.bench import _terminal
from cachecore.bench._environment import usable_packages
from cachecore.bench._hit_rates import hit_rates
from cachecore.bench._model import BenchError

_LONGEST_KEY = 65_536
_NOT_TEXT = re.compile(r"[\x00-\x08\x0e-\x19]")


@dataclass(frozen=True)
class Log:
    name: str
    keys: Sequence[int]  # numbered in order of first use
    distinct: int


def _unpacked(file: io.BufferedReader) -> io.BufferedReader | gzip.GzipFile:
    # One byte is all that a pipe is sure to show. No text starts with this one.
    return gzip.GzipFile(fileobj=file) if file.peek(1).startswith(b"\x1f") else file


def read_log(path: str, encoding: str) -> Log:
    """One key a line. Space around a key and blank lines don't count; `-` is standard input."""
    piped = path == "-"
    name = "standard input" if piped else path.encode(errors="replace").decode()
    numbers: dict[str, int] = {}
    keys = []
    try:
        # Keys are only compared, so a byte that the encoding lacks can stand for itself.
        with (
            open(0 if piped else path, "rb", closefd=not piped) as stored,
            io.TextIOWrapper(_unpacked(stored), encoding, "surrogateescape") as file,
        ):
            lines = iter(functools.partial(file.readline, _LONGEST_KEY + 1), "")
            for position, line in enumerate(lines, 1):
                if _NOT_TEXT.search(line):
                    raise BenchError(
                        f"{name} is binary (line {position}); "
                        "if it is UTF-16 text, add --encoding utf-16"
                    )
                if len(line.removesuffix("\n")) > _LONGEST_KEY:
                    raise BenchError(
                        f"line {position} of {name} is over {_LONGEST_KEY:,} characters long"
                    )
                if key := line.strip():
                    keys.append(numbers.setdefault(key, len(numbers)))
    except LookupError:
        raise BenchError(f"--encoding: {encoding!r} is not a text encoding") from None
    except UnicodeError as error:
        raise BenchError(f"{name} is not {encoding} text: {error}") from None
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise BenchError(f"{name} is a damaged gzip file: {error}") from None
    if not keys:
        raise BenchError(f"{name} has no keys")
    return Log(name, keys, len(numbers))


def default_sizes(log: Log) -> list[int]:
    return sorted({max(1, log.distinct * percent // 100) for percent in (1, 5, 10, 20, 50)})


def replay(log: Log, sizes: Sequence[int]) -> dict[str, list[float]]:
    """Each cache's hit rate in percent, one for each size."""
    packages, notes = usable_packages()
    for note in notes:
        print(note, file=sys.stderr)
    rates: dict[str, list[float]] = {}
    for _, size in zip(_terminal.track([f"size {size:,}" for size in sizes]), sizes, strict=True):
        # Room that no key can use changes nothing, and some peers would allocate it.
        for row in hit_rates(log.keys, min(size, 2 * log.distinct), packages, handles=False):
            rates.setdefault(row.name, []).append(row.median)
    return rates


def show_replay(log: Log, sizes: Sequence[int], rates: dict[str, list[float]]) -> None:
    out = _terminal.console()
    out.print(f"{log.name}: {len(log.keys):,} accesses, {log.distinct:,} distinct keys")
    out.print(f"With no bound, {1 - log.distinct / len(log.keys):.1%} would hit.")
    column = max(len("100.0%"), len(f"{max(sizes):,}")) + 2
    per_table = max(1, (out.width - max(map(len, rates)) - 1) // column)
    for start in range(0, len(sizes), per_table):
        part = slice(start, start + per_table)
        table = _terminal.table("hit rate at size", *(f"{size:,}" for size in sizes[part]))
        for name, line in rates.items():
            table.add_row(name, *(f"{rate:.1f}%" for rate in line[part]))
        out.print("", table)
