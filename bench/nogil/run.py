"""Times cachecore's nogil hit beside TensorFlow's own OpSegment::FindOrCreate.

Needs Linux, a C++17 compiler, and cachecore, Cython, setuptools and tensorflow-cpu installed.
"""

import argparse
import importlib.metadata
import random
import tempfile
from pathlib import Path

import cachecore
import command
import contenders
import report
from cachecore.bench import _environment

FORMAT = 2  # In 1, a target's "ratio" and "met" were those with our keys made beforehand.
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


def measure(timers: dict[str, contenders.Timer], rounds: int, seconds: float) -> report.Rounds:
    """Every round times every contender in every case."""
    trial = 100_000
    calls = {
        (case, name): max(1, round(trial * seconds / timer(shares, trial)))
        for case, shares in CASES.items()
        for name, timer in timers.items()
    }
    times: report.Rounds = {case: {name: [] for name in timers} for case in CASES}
    for case, name in command.alternate(list(calls), rounds):
        shares, each = CASES[case], calls[case, name]
        times[case][name].append(timers[name](shares, each) * 1e9 / (each * len(shares)))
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
    args = command.parse(parser)
    try:
        where = environment()
    except importlib.metadata.PackageNotFoundError as error:
        parser.error(str(error))

    command.progress.print("Compiling the driver and the TensorFlow program")
    keys = make_keys()
    with (
        tempfile.TemporaryDirectory() as folder,
        contenders.cachecore_timers(keys, Path(folder)) as ours,
        contenders.tensorflow_timer(keys, Path(folder)) as theirs,
    ):
        times = measure({"tensorflow": theirs, **ours}, args.rounds, args.seconds)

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
    command.publish(args.output / "nogil", result, report.markdown(result))


if __name__ == "__main__":
    main()
