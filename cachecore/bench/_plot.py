"""Charts. Only this module imports matplotlib."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from cachecore.bench import _wording as words
from cachecore.bench._model import BenchError, Result, Role, Unit

_COLOURS = {
    Role.OURS: "#1565c0",
    Role.PEER: "#90a4ae",
    Role.REFERENCE: "#dde3e6",
    Role.FLOOR: "#dde3e6",
}


def check_format(path: Path) -> None:
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise BenchError(f"cannot tell a chart's format from {path.name!r}: try .png, .svg or .pdf")


def _style() -> AbstractContextManager[None]:
    # A dollar sign in a file's name is not mathematics.
    return matplotlib.rc_context({"text.parse_math": False, "savefig.dpi": 130})


def plot_results(results: Sequence[Result], caption: str, path: Path) -> None:
    """One panel of bars for each case."""
    columns = min(len(results), 2 if len(results) <= 8 else 3)
    lines = math.ceil(len(results) / columns)
    height = 1.0 + 0.27 * max(4, *(len(result.rows) for result in results))
    with _style():
        figure = Figure(figsize=(5.8 * columns, height * lines + 0.3), layout="constrained")
        for index, result in enumerate(results, 1):
            _draw_bars(figure.add_subplot(lines, columns, index), result)
        figure.supxlabel(textwrap.fill(caption, 80 * columns), fontsize=9, color="dimgray")
        figure.savefig(path)


def _draw_bars(axes: Axes, result: Result) -> None:
    # Time is drawn as a rate. Otherwise the slowest peer would squash the bars that matter.
    timed = result.unit is Unit.NS
    rows = sorted(result.rows, key=lambda row: row.median, reverse=result.unit is Unit.HIT_RATE)
    rows.sort(key=lambda row: row.role is Role.FLOOR)
    scale, prefix = (1e3, "million") if rows[0].median < 1000 else (1e6, "thousand")
    lengths = [scale / row.median if timed else max(row.median, 0) for row in rows]
    bars = axes.barh(range(len(rows)), lengths, color=[_COLOURS[row.role] for row in rows])
    axes.bar_label(bars, [words.amount(row.median, result.unit) for row in rows], padding=3)
    names = [row.name + (" (floor)" if row.role is Role.FLOOR else "") for row in rows]
    axes.set_yticks(range(len(rows)), names)
    for label, row in zip(axes.get_yticklabels(), rows, strict=True):
        label.set_fontweight("bold" if row.role is Role.OURS else "normal")
    axes.set_ylim(max(len(rows), 4) - 0.4, -0.6)
    axes.set_xlim(0, 1.3 * max(lengths) or 1)
    axes.set_title(textwrap.fill(words.title(result), 44), loc="left", fontsize=11)
    better = "longer" if timed or result.unit is Unit.HIT_RATE else "shorter"
    axes.set_xlabel(f"{f'{prefix} calls a second' if timed else result.unit} ({better} is better)")
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right"]].set_visible(False)


def plot_hit_rates(
    sizes: Sequence[int], unit: str, rates: Mapping[str, Sequence[float]], title: str, path: Path
) -> None:
    """One line for each cache. Caches with the same figures share a line, or they would hide."""
    shared: dict[tuple[float, ...], list[str]] = {}
    for name, line in rates.items():
        shared.setdefault(tuple(line), []).append(name)
    with _style():
        figure = Figure(figsize=(8, 5), layout="constrained")
        axes = figure.add_subplot()
        for index, (line, names) in enumerate(shared.items()):
            axes.plot(sizes, line, marker="os^vD"[index % 5], label=", ".join(names), clip_on=False)
        axes.set_xscale("log")
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.minorticks_off()
        axes.set_ylim(bottom=0)
        axes.set(title=title, xlabel=f"cache size ({unit})", ylabel="hit rate (%)")
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside lower center", frameon=False)
        figure.savefig(path)
