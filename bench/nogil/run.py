"""Times cachecore's nogil hit beside TensorFlow's own OpSegment::FindOrCreate.

Needs Linux, a C++17 compiler, and cachecore, Cython, setuptools and tensorflow-cpu installed.
"""

import argparse
import importlib.metadata
import json
import os
import random
import tempfile
from pathlib import Path

from rich.console import Console
from rich.markdown import Markdown
from rich.progress import track

import cachecore
import contenders
import report
from cachecore.bench import _environment

FORMAT = 1
SESSIONS = 10
KEYS = 1000
CASES = {
    "1 thread": [range(KEYS)],
    "1 thread, one hot key": [range(1)],
    "2 threads, disjoint keys": [range(KEYS // 2), range(KEYS // 2, KEYS)],
    "2 threads, shared keys": [range(KEYS), range(KEYS)],
    "2 threads, one hot key": [range(1), range(1)],
}


def make_keys() -> list[contenders.Key]:
    """Handles of 16 hex digits, like TensorFlow's, and node names as a graph has them."""
    rng = random.Random(0)
    sessions = [f"{rng.getrandbits(64):016x}" for _ in range(SESSIONS)]
    keys = [(s, f"model/layer_{i}/MatMul") for s in sessions for i in range(KEYS // SESSIONS)]
    rng.shuffle(keys)
    return keys


def measure(
    timers: dict[str, contenders.Timer], rounds: int, seconds: float, console: Console
) -> report.Rounds:
    """Every round times every contender in every case, and reverses the order of the last."""
    trial = 100_000
    calls = {
        (case, name): max(1, round(trial * seconds / timer(shares, trial)))
        for case, shares in CASES.items()
        for name, timer in timers.items()
    }
    order = list(calls)
    times: report.Rounds = {case: {name: [] for name in timers} for case in CASES}
    # No refresh thread: it would take a core from the timed ones.
    for _ in track(range(rounds), "Timing", console=console, auto_refresh=False):
        for case, name in order:
            shares, each = CASES[case], calls[case, name]
            times[case][name].append(timers[name](shares, each) * 1e9 / (each * len(shares)))
        order.reverse()
    return times


def environment() -> dict[str, object]:
    return {
        "machine": _environment.machine(),
        "python": _environment.python(),
        "cachecore": cachecore.__version__,
        "tensorflow": importlib.metadata.version("tensorflow-cpu"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21, help="default: %(default)s")
    parser.add_argument(
        "--seconds", type=float, default=0.1, help="length of one timing; default: %(default)s"
    )
    parser.add_argument(
        "--output",
        type=Path,
        default=contenders.HERE.parent / "results",
        help="folder for nogil.json and nogil.md; default: bench/results",
    )
    args = parser.parse_args()
    if args.rounds < 1 or not 0 < args.seconds <= 60:
        parser.error("--rounds must be at least 1, and --seconds above 0 and at most 60")
    if len(contenders.CPUS) < 2:
        parser.error("this benchmark needs two cores")
    try:
        where = environment()
        args.output.mkdir(parents=True, exist_ok=True)
    except (importlib.metadata.PackageNotFoundError, OSError) as error:
        parser.error(str(error))

    progress = Console(stderr=True)
    if os.getloadavg()[0] > 0.5:
        progress.print("This machine is busy, so the figures for two threads will mean little.")
    progress.print("Compiling the driver and the TensorFlow program")
    keys = make_keys()
    with (
        tempfile.TemporaryDirectory() as folder,
        contenders.cachecore_timers(keys, Path(folder)) as ours,
        contenders.tensorflow_timer(keys, Path(folder)) as theirs,
    ):
        times = measure({"tensorflow": theirs, **ours}, args.rounds, args.seconds, progress)

    result = {
        "format": FORMAT,
        "environment": where,
        "settings": {
            "keys": KEYS,
            "sessions": SESSIONS,
            "rounds": args.rounds,
            "seconds": args.seconds,
        },
        "ns_per_hit": times,
        "targets": report.judge(times),
    }
    section = report.markdown(result)
    (args.output / "nogil.json").write_text(json.dumps(result, indent=1) + "\n", encoding="utf-8")
    (args.output / "nogil.md").write_text(section, encoding="utf-8")
    Console().print(Markdown(section))


if __name__ == "__main__":
    main()
