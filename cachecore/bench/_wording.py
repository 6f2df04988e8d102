"""Figures and targets in words, the same in the terminal, in plots and in the docs."""

from collections.abc import Iterable, Sequence

from cachecore.bench._model import Kind, Result, Target, Unit, Verdict

TIMES = "\N{MULTIPLICATION SIGN}"


def number(value: float) -> str:
    if abs(value) >= 100 or value == round(value):
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"


def ratio(value: float) -> str:
    return f"{value:.2f}{TIMES}" if value < 10 else number(value) + TIMES


def amount(value: float, unit: Unit) -> str:
    if unit is Unit.GROWTH:
        return ratio(value)
    if unit is Unit.HIT_RATE:
        return f"{value:.1f}%"
    if unit is Unit.CORE:
        return number(value) + unit
    if unit is Unit.NS and value >= 10_000:
        return f"{number(value / 1000)} \N{MICRO SIGN}s"
    label = unit.removesuffix("s") if value == 1 and unit not in (Unit.NS, Unit.MS) else unit
    return f"{number(value)} {label}"


def title(result: Result) -> str:
    return result.title + (f", {result.threads} threads" if result.threads > 1 else "")


def goal(target: Target, unit: Unit) -> str:
    other = target.against or "the fastest peer"
    if target.kind is Kind.SPEED:
        if target.bound == 1:
            return f"no slower than {other}"
        return f"{target.bound:g}{TIMES} the speed of {other}"
    if target.kind is Kind.COST:
        return f"at most {target.bound:g}{TIMES} the cost of {other}"
    return f"{target.kind} {amount(target.bound, unit)}"


def figure(verdict: Verdict, unit: Unit) -> str:
    if verdict.figure is None:
        return "peer not installed"
    is_ratio = verdict.target.kind in (Kind.SPEED, Kind.COST)
    return ratio(verdict.figure) if is_ratio else amount(verdict.figure, unit)


def outcome(verdict: Verdict) -> str:
    return {True: "met", False: "missed", None: "not judged"}[verdict.met]


def loss(result: Result) -> str:
    """For a case that we lose: by how much to the best peer, and to whom else."""
    best, *others = sorted(result.lost_to, key=result.lead)
    if result.unit is Unit.NS:
        margin = f"{best.name} is {ratio(1 / result.speedup(best))} as fast"
    else:
        ours, theirs = (amount(row.median, result.unit) for row in (result.ours, best))
        margin = f"{best.name} has {theirs} to our {ours}"
    return margin + (f"; also ahead: {', '.join(row.name for row in others)}" if others else "")


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
