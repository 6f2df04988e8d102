"""What the command prints: progress, the list of cases and the table of a run."""

import sys
import textwrap
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from cachecore.bench import _wording as words
from cachecore.bench._cases import CASES, HEADLINES
from cachecore.bench._environment import CACHE_PEERS
from cachecore.bench._model import Result, Role, Unit
from cachecore.bench._results import Run

_COLOURS = {True: "green", False: "red", None: "dim"}


def console(*, stderr: bool = False) -> Console:
    """Names come from users' files, so no text is read as markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def table(first: str, *figures: str) -> Table:
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    made.add_column(first, overflow="fold")
    for heading in figures:
        made.add_column(heading, justify="right", no_wrap=True)
    return made


def track(steps: Sequence[str]) -> Iterator[str]:
    """Yields `steps`, showing on standard error which one is running."""
    if not sys.stderr.isatty():
        for index, step in enumerate(steps, 1):
            print(f"[{index}/{len(steps)}] {step}", file=sys.stderr, flush=True)
            yield step
        return
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    label = TextColumn("{task.description}", markup=False)
    # Drawn seldom, because drawing takes a core from the case that is being timed.
    with Progress(
        *columns, label, console=console(stderr=True), transient=True, refresh_per_second=1
    ) as progress:
        task = progress.add_task("", total=len(steps))
        for index, step in enumerate(steps):
            progress.update(task, description=step, completed=index, refresh=True)
            yield step


def show_cases() -> None:
    listing = Table.grid(padding=(0, 1))
    for case in CASES.values():
        needs = f" (needs {', '.join(case.needs)})" if case.needs else ""
        listing.add_row(case.name, "*" if case.quick else "", case.title + needs)
    console().print(listing, "\n* runs with --quick")


def show_run(run: Run) -> None:
    out = console()
    out.print(f"{run.python} on {run.machine}", style="dim", soft_wrap=True)
    for name in HEADLINES:
        if (result := run.result(name)) and (peer := result.best_peer):
            out.print(
                Text.assemble(
                    f"{result.ours.name} hit: {words.amount(result.ours.median, result.unit)}, ",
                    (words.ratio(result.speedup(peer)), "bold"),
                    f" the fastest peer ({peer.name})",
                )
            )
    for result in run.results:
        _show_result(out, result)
    _show_summary(out, run)


def _show_result(out: Console, result: Result) -> None:
    out.print(Text.assemble("\n", (result.name, "bold"), f": {words.title(result)}"))
    if result.unit is Unit.NS:
        out.print(_line("", "per call", "spread", "our speed", ""), style="dim")
    for row in result.rows:
        style = "bold" if row.role is Role.OURS else "red" if row in result.lost_to else ""
        compared = result.unit is Unit.NS and row is not result.ours
        line = _line(
            row.name,
            words.amount(row.median, result.unit),
            "" if row.spread is None else f"±{row.spread:.0%}",
            words.ratio(result.speedup(row)) if compared else "",
            row.note or ("" if row.role in (Role.OURS, Role.PEER) else row.role),
        )
        out.print(line, style=style)
    for verdict in result.verdicts:
        out.print(
            Text.assemble(
                (f"  {words.outcome(verdict)}", _COLOURS[verdict.met]),
                f": {words.goal(verdict.target, result.unit)}",
                f" ({words.figure(verdict, result.unit)})",
            )
        )


def _line(name: str, figure: str, spread: str, ratio: str, remark: str) -> str:
    # Fixed widths line the cases up with each other. A remark may use an empty ratio's room.
    return f"  {name:<28}{figure:>13}{spread:>8}{ratio and ratio.rjust(11)}  {remark}".rstrip()


def _show_summary(out: Console, run: Run) -> None:
    judged = [
        (r, verdict) for r in run.results for verdict in r.verdicts if verdict.met is not None
    ]
    missed = [
        f"{r.name}: {words.goal(verdict.target, r.unit)} ({words.figure(verdict, r.unit)})"
        for r, verdict in judged
        if not verdict.met
    ]
    lost = [f"{result.name}: {words.loss(result)}" for result in run.results if result.lost_to]
    notes = list(run.notes)
    if absent := [name for name in CACHE_PEERS if name not in run.packages]:
        notes.append(f"Peers that are not installed: {' '.join(absent)}")
    if judged:
        out.print(f"\nTargets met: {len(judged) - len(missed)} of {len(judged)}", style="bold")
    for heading, lines in (
        ("Targets missed", missed),
        ("Cases we lose", lost),
        ("Skipped", [f"{name}: {why}" for name, why in run.skipped.items()]),
        ("Failed", [f"{name}: {why}" for name, why in run.failed.items()]),
        ("Notes", notes),
    ):
        if lines:
            out.print(f"\n{heading}", style="bold")
            for line in lines:
                out.print(
                    textwrap.fill(line, out.width, initial_indent="  ", subsequent_indent="    ")
                )
