"""`cachecore-bench replay`: hit rate by cache size, on a user's own log of keys."""

import functools
import gzip
import io
import math
import re
import sys
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from cachecore.bench import _terminal
from cachecore.bench._environment import usable_packages
from cachecore.bench._model import BenchError
from cachecore.bench._weighted import POLICIES, Workload
from cachecore.bench._workloads import hit_rates

_LONGEST_KEY = 65_536
_NOT_TEXT = re.compile(r"[\x00-\x08\x0e-\x19]")
_SEPARATOR = r"(?<!\s)(?:\s*+,\s*+|\s++)"
_MOST_OF_A_COLUMN = {"bytes": 2**48, "seconds": 10**9}

COLUMNS = ("key", *_MOST_OF_A_COLUMN, "other")
Figures = dict[str, list[float]]  # for each cache, one for each size


@dataclass(frozen=True)
class Log(Workload):
    """Its keys are numbered in order of first use."""

    name: str = ""
    distinct: int = 0


def _unpacked(file: io.BufferedReader) -> io.BufferedReader | gzip.GzipFile:
    # One byte is all that a pipe is sure to show. No text starts with this one.
    return gzip.GzipFile(fileobj=file) if file.peek(1).startswith(b"\x1f") else file


def _line_pattern(columns: Sequence[str]) -> re.Pattern[str]:
    # The key has all that the other columns leave, so it may have separators of its own.
    groups = {"key": r"(?P<key>.+?)", "other": r"[^\s,]++"}
    parts = [groups.get(column, rf"(?P<{column}>[^\s,]++)") for column in columns]
    return re.compile(_SEPARATOR.join(parts), re.DOTALL)


def _amount(text: str, column: str, where: str) -> float:
    try:
        amount = float(text)
    except ValueError:
        amount = math.nan
    most = _MOST_OF_A_COLUMN[column]
    if not 0 <= amount <= most:
        raise BenchError(f"{where}: {text[:40]!r} is not a number of {column} from 0 to {most:,}")
    return amount


def read_log(path: str, encoding: str, columns: Sequence[str] = ("key",)) -> Log:
    """One access a line. Space around it and blank lines don't count; `-` is standard input."""
    pattern = _line_pattern(columns)
    amounts: dict[str, dict[int, float]] = {it: {} for it in _MOST_OF_A_COLUMN if it in columns}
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
                if not (line := line.strip()):
                    continue
                if (fields := pattern.fullmatch(line)) is None:
                    raise BenchError(f"line {position} of {name} has no {len(columns)} columns")
                keys.append(numbers.setdefault(fields["key"], len(numbers)))
                for column, by_key in amounts.items():
                    where = f"line {position} of {name}"
                    by_key.setdefault(keys[-1], _amount(fields[column], column, where))
    except LookupError:
        raise BenchError(f"--encoding: {encoding!r} is not a text encoding") from None
    except UnicodeError as error:
        raise BenchError(f"{name} is not {encoding} text: {error}") from None
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise BenchError(f"{name} is a damaged gzip file: {error}") from None
    if not keys:
        raise BenchError(f"{name} has no keys")
    sizes = {key: math.ceil(size) for key, size in amounts.get("bytes", {}).items()}
    return Log(keys, sizes or None, amounts.get("seconds"), name, len(numbers))


def default_sizes(log: Log) -> list[int]:
    whole = sum(map(log.size_of, range(log.distinct)))
    return sorted({max(1, whole * percent // 100) for percent in (1, 5, 10, 20, 50)})


def replay(log: Log, sizes: Sequence[int]) -> tuple[Figures, Figures]:
    """The hit rates in percent, and if the log has costs, the seconds spent building."""
    is_weighted = log.sizes is not None or log.costs is not None
    packages, notes = ((), []) if is_weighted else usable_packages()
    for note in notes:
        print(note, file=sys.stderr)
    rates: Figures = {}
    seconds: Figures = {}
    for _, size in zip(_terminal.track([f"size {size:,}" for size in sizes]), sizes, strict=True):
        if not is_weighted:
            # Room that no key can use changes nothing, and some peers would allocate it.
            for row in hit_rates(log.keys, min(size, 2 * log.distinct), packages, handles=False):
                rates.setdefault(row.name, []).append(row.median)
            continue
        for name, policy in POLICIES.items():
            built = policy(log, size)
            rates.setdefault(name, []).append(log.hit_rate(built))
            if log.costs is not None:
                seconds.setdefault(name, []).append(log.seconds(built))
    return rates, seconds


def show_replay(log: Log, sizes: Sequence[int], rates: Figures, seconds: Figures) -> None:
    out = _terminal.console()
    out.print(f"{log.name}: {len(log.keys):,} accesses, {log.distinct:,} distinct keys")
    out.print(f"With no bound, {1 - log.distinct / len(log.keys):.1%} would hit.")
    at = "at size" if log.sizes is None else "at bytes"
    _show_figures(f"hit rate {at}", sizes, rates, "{:.1f}%")
    if seconds:
        _show_figures(f"building {at}", sizes, seconds, "{:,.2f} s")


def _show_figures(heading: str, sizes: Sequence[int], figures: Figures, form: str) -> None:
    out = _terminal.console()
    cells = {heading: [f"{size:,}" for size in sizes]}
    cells |= {name: list(map(form.format, line)) for name, line in figures.items()}
    column = max(len(cell) for line in cells.values() for cell in line) + 2
    per_table = max(1, (out.width - max(map(len, cells)) - 1) // column)
    for start in range(0, len(sizes), per_table):
        part = slice(start, start + per_table)
        table = _terminal.table(heading, *cells[heading][part])
        for name in figures:
            table.add_row(name, *cells[name][part])
        out.print("", table)
