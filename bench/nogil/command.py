"""The options and the output that run.py and native.py have in common."""

import argparse
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from rich.console import Console
from rich.markdown import Markdown
from rich.progress import track

from contenders import CPUS, HERE

T = TypeVar("T")
progress = Console(stderr=True)


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    parser.add_argument("--rounds", type=int, default=21, help="default: %(default)s")
    parser.add_argument(
        "--seconds", type=float, default=0.1, help="length of one timing; default: %(default)s"
    )
    parser.add_argument(
        "--output",
        type=Path,
        default=HERE.parent / "results",
        help="folder for the JSON and the Markdown; default: bench/results",
    )
    args = parser.parse_args()
    if args.rounds < 1 or not 0 < args.seconds <= 60:
        parser.error("--rounds must be at least 1, and --seconds above 0 and at most 60")
    if len(CPUS) < 2:
        parser.error("this benchmark needs two cores")
    try:
        args.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(str(error))
    if os.getloadavg()[0] > 0.5:
        progress.print("This machine is busy, so the figures for two threads will mean little.")
    return args


def alternate(order: list[T], rounds: int) -> Iterator[T]:
    """Each item once in every round, which reverses the order of the last."""
    # No refresh thread: it would take a core from the timed ones.
    for number in track(range(rounds), "Timing", console=progress, auto_refresh=False):
        yield from reversed(order) if number % 2 else order


def publish(stem: Path, result: dict[str, Any], section: str) -> None:
    stem.with_suffix(".json").write_text(json.dumps(result, indent=1) + "\n", encoding="utf-8")
    stem.with_suffix(".md").write_text(section, encoding="utf-8")
    Console().print(Markdown(section))
