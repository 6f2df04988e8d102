"""Chooses cases and runs each in a process of its own."""

import datetime
import difflib
import fnmatch
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from cachecore.bench import _environment
from cachecore.bench._cases import CASES
from cachecore.bench._isolation import in_fresh_process
from cachecore.bench._model import BenchError, Case, Result, Settings
from cachecore.bench._results import Run


def select(patterns: Sequence[str], quick: bool) -> list[Case]:
    if not patterns:
        return [case for case in CASES.values() if case.quick or not quick]
    chosen = {}
    for pattern in patterns:
        names = fnmatch.filter(CASES, pattern)
        if not names:
            close = difflib.get_close_matches(pattern, CASES, n=1)
            hint = f"did you mean {close[0]}?" if close else "--list shows them all"
            raise BenchError(f"no case is named {pattern!r}; {hint}")
        chosen.update({name: CASES[name] for name in names})
    return list(chosen.values())


def measure(name: str, settings: Settings, threads: int | None = None) -> Result:
    """Runs one case in this process."""
    case = CASES[name]
    usual = case.threads or 1
    count = threads if threads and case.threads else usual
    rows = case.measure(replace(settings, threads=count))
    targets = [
        target
        for target in case.targets
        if count == usual and target.free_threaded in (None, _environment.FREE_THREADED)
    ]
    rows = [replace(row, samples=[round(sample, 3) for sample in row.samples]) for row in rows]
    return Result(name, case.title, case.unit, rows, targets, count, _environment.gil_enabled())


def run_cases(
    cases: Sequence[Case],
    quick: bool,
    threads: int | None,
    track: Callable[[Sequence[str]], Iterable[str]],
) -> Run:
    """A case that fails is recorded, and the others go on."""
    packages, notes = _environment.usable_packages()
    settings = Settings(7, 5_000_000, packages) if quick else Settings(15, 8_000_000, packages)
    skipped = {
        case.name: f"needs {' and '.join(missing)}"
        for case in cases
        if (missing := [need for need in case.needs if need not in packages])
    }
    results, failed = [], {}
    for name in track([case.name for case in cases if case.name not in skipped]):
        try:
            results.append(in_fresh_process(measure, name, settings, threads))
        except BenchError as error:
            failed[name] = str(error)
    if not _environment.gil_enabled():
        notes += [f"{each.name} ran with the GIL turned back on." for each in results if each.gil]
    return Run(
        date=datetime.date.today().isoformat(),
        machine=_environment.machine(),
        python=_environment.python(),
        packages=_environment.versions(),
        quick=quick,
        results=results,
        skipped=skipped,
        failed=failed,
        notes=notes,
    )
