"""A whole run, and its JSON form. docs/reference/bench-command.md describes the fields."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cachecore.bench._model import BenchError, Kind, Result, Role, Row, Target, Unit

FORMAT = "cachecore-bench"
VERSION = 1

# Far beyond anything measured, and near enough that every ratio of two figures is finite.
_LEAST_NS, _LARGEST = 1e-30, 1e30


@dataclass(frozen=True)
class Run:
    date: str
    machine: str
    python: str
    packages: Mapping[str, str]
    quick: bool
    results: Sequence[Result]
    skipped: Mapping[str, str]  # case -> why
    failed: Mapping[str, str]
    notes: Sequence[str]

    def result(self, name: str) -> Result | None:
        return next((result for result in self.results if result.name == name), None)


def save(run: Run, path: Path) -> None:
    document = {
        "format": FORMAT,
        "version": VERSION,
        "date": run.date,
        "machine": run.machine,
        "python": run.python,
        "packages": run.packages,
        "quick": run.quick,
        "skipped": run.skipped,
        "failed": run.failed,
        "notes": run.notes,
        "cases": [_encode_result(result) for result in run.results],
    }
    path.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")


def _encode_result(result: Result) -> dict[str, Any]:
    return {
        "name": result.name,
        "title": result.title,
        "unit": result.unit,
        "threads": result.threads,
        "gil": result.gil,
        "contenders": [
            {
                "name": row.name,
                "role": row.role,
                "note": row.note,
                "median": row.median,
                "samples": row.samples,
            }
            for row in result.rows
        ],
        "targets": [
            {
                "kind": verdict.target.kind,
                "bound": verdict.target.bound,
                "against": verdict.target.against,
                "figure": verdict.figure,
                "met": verdict.met,
            }
            for verdict in result.verdicts
        ],
    }


def load(path: Path) -> Run:
    """Medians and verdicts are worked out again from the samples."""
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise BenchError(f"{path} is not JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise BenchError(f"{path} was not written by cachecore-bench --json")
    if document.get("version") != VERSION:
        raise BenchError(
            f"{path} has format version {document.get('version')!r}, "
            f"and this cachecore reads version {VERSION}"
        )
    try:
        return Run(
            date=str(document["date"]),
            machine=str(document["machine"]),
            python=str(document["python"]),
            packages=_texts(document["packages"]),
            quick=bool(document["quick"]),
            results=[_decode_result(case) for case in document["cases"]],
            skipped=_texts(document["skipped"]),
            failed=_texts(document["failed"]),
            notes=[str(note) for note in document["notes"]],
        )
    except KeyError as error:
        raise BenchError(f"{path} lacks the field {error}") from None
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise BenchError(f"{path} is damaged: {error}") from None


def _texts(mapping: Any) -> dict[str, str]:
    return {key: str(value) for key, value in dict(mapping).items()}


def _decode_result(case: Any) -> Result:
    name, unit = str(case["name"]), Unit(case["unit"])
    rows = [
        Row(str(row["name"]), Role(row["role"]), list(map(float, row["samples"])), str(row["note"]))
        for row in case["contenders"]
    ]
    if not rows or rows[0].role is not Role.OURS:
        raise ValueError(f"the first contender in {name} is not ours")
    least = _LEAST_NS if unit is Unit.NS else -_LARGEST
    for row in rows:
        complete = len(row.samples) == len(rows[0].samples) > 0
        if not complete or not all(least <= sample <= _LARGEST for sample in row.samples):
            raise ValueError(f"{row.name} has missing or impossible samples in {name}")
    has_ratios = unit is Unit.NS or (
        unit is Unit.GROWTH and all(min(row.samples) >= 1 / _LARGEST for row in rows)
    )
    targets = [_decode_target(target, unit, has_ratios) for target in case["targets"]]
    return Result(
        name, str(case["title"]), unit, rows, targets, int(case["threads"]), bool(case["gil"])
    )


def _decode_target(fields: Any, unit: Unit, has_ratios: bool) -> Target:
    target = Target(Kind(fields["kind"]), float(fields["bound"]), fields["against"])
    if not isinstance(target.against, str | None):
        raise ValueError("a target's 'against' is not a name")
    if not abs(target.bound) <= _LARGEST:
        raise ValueError(f"a target has the bound {target.bound}")
    if target.kind in (Kind.SPEED, Kind.COST) and not has_ratios:
        raise ValueError(f"a case in {unit} has a target for {target.kind}")
    return target
