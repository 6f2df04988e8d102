"""`cachecore-bench compare`: the change in each ratio between two runs."""

from collections.abc import Iterator

from rich.text import Text

from cachecore.bench import _terminal
from cachecore.bench import _wording as words
from cachecore.bench._model import BenchError, Result, Role, Row, Unit
from cachecore.bench._results import Run


def show_comparison(old: Run, new: Run) -> None:
    pairs = [
        (before, after)
        for after in new.results
        if (before := old.result(after.name))
        and (before.unit, before.threads) == (after.unit, after.threads)
    ]
    if not pairs:
        raise BenchError("the two runs have no case in common at the same number of threads")
    out = _terminal.console()
    for label, run in (("old", old), ("new", new)):
        heading = f"{label}: {run.date}, {run.python} on {run.machine}"
        out.print(heading, style="dim", soft_wrap=True)
    table = _terminal.table("", "old", "new", "change", "")
    for before, after in pairs:
        table.add_row(after.name, style="bold")
        for line in _lines(before, after):
            table.add_row(*line)
    out.print("Ratios are our speed over that contender's.\n", table)
    for before, after in pairs:
        was = {verdict.target: verdict.met for verdict in before.verdicts}
        for verdict in after.verdicts:
            if {was.get(verdict.target), verdict.met} == {True, False}:
                goal = words.goal(verdict.target, after.unit)
                out.print(f"Now {words.outcome(verdict)}: {after.name}, {goal}")
    compared = {after.name for _, after in pairs}
    if rest := sorted({result.name for result in (*old.results, *new.results)} - compared):
        out.print(f"Not in both runs with the same threads: {', '.join(rest)}")


def _lines(before: Result, after: Result) -> Iterator[tuple[str, str, str, str, Text]]:
    timed = after.unit is Unit.NS
    for row in after.rows:
        earlier = before.row(row.name)
        # Times differ from one machine to the next, so they are compared as ratios.
        if earlier is None or (row is after.ours if timed else row.role is not Role.OURS):
            continue
        noise = _spread(earlier, row)
        if timed:
            was, now = before.speedup(earlier), after.speedup(row)
            figures = words.ratio(was), words.ratio(now)
            noise += _spread(before.ours, after.ours)
        else:
            was, now = earlier.median, row.median
            figures = words.amount(was, after.unit), words.amount(now, after.unit)
        if abs(now - was) <= noise * abs(was):
            remark = Text("" if now == was else "within spread", "dim")
        elif (now > was) == (timed or after.unit is Unit.HIT_RATE):
            remark = Text("better", "green")
        else:
            remark = Text("worse", "red")
        yield f"  {row.name}", *figures, f"{(now - was) / abs(was):+.0%}" if was else "", remark


def _spread(*rows: Row) -> float:
    return sum(row.spread or 0 for row in rows)
