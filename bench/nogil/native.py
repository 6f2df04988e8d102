"""Times NativeCache beside the caches that a C++ library would otherwise use.

Needs Linux and a C++20 compiler. For oneTBB and RocksDB, make an environment for --peers:
micromamba create -p DIR -c conda-forge tbb-devel rocksdb
"""

import argparse
import contextlib
import ctypes
import itertools
import random
import tempfile
from array import array
from pathlib import Path
from typing import Any

import cachecore
import command
import native_report as report
from cachecore.bench import _environment
from native_contenders import OURS, PEERS, build_driver, contender, library_versions

FORMAT = 1
HIT_KEYS = 1000
ZIPF_KEYS, EXPONENT, CAPACITY = 100_000, 0.99, 10_000
WARM_UP_CALLS = 300_000


def make_cases() -> dict[str, list["array[int]"]]:
    """The numbers of the keys that each thread goes round."""
    rng = random.Random(0)
    keys = rng.sample(range(1 << 24), ZIPF_KEYS)
    weights = list(itertools.accumulate(rank**-EXPONENT for rank in range(1, ZIPF_KEYS + 1)))
    zipf = [rng.choices(keys, cum_weights=weights, k=1 << 20) for _ in range(2)]
    cases = {
        report.ONE: [keys[:HIT_KEYS]],
        report.DISJOINT: [keys[: HIT_KEYS // 2], keys[HIT_KEYS // 2 : HIT_KEYS]],
        report.HOT: [keys[:1], keys[:1]],
        report.ZIPF_ALONE: zipf[:1],
        report.ZIPF: zipf,
    }
    return {case: [array("I", share) for share in shares] for case, shares in cases.items()}


def measure(driver: ctypes.PyDLL, names: list[str], rounds: int, seconds: float) -> dict[str, Any]:
    cases = make_cases()
    times: report.Rounds = {case: {} for case in cases}
    misses: report.Rounds = {case: {} for case in cases if case not in report.HITS}
    with contextlib.ExitStack() as stack:
        entrants = []
        for (case, keys), name in itertools.product(cases.items(), names):
            if case in report.HITS or name == OURS or PEERS[name].bounded:
                cache = stack.enter_context(contender(driver, name, CAPACITY, keys))
                calls = max(1, round(WARM_UP_CALLS * seconds / cache.race(WARM_UP_CALLS)[0]))
                entrants.append((case, name, cache, calls))
        for case, name, cache, calls in command.alternate(entrants, rounds):
            elapsed, builds = cache.race(calls)
            all_calls = calls * len(cases[case])
            times[case].setdefault(name, []).append(elapsed * 1e9 / all_calls)
            if case in misses:
                misses[case].setdefault(name, []).append(builds / all_calls)
            elif builds:
                raise RuntimeError(f"{name} missed in the case {case!r}")
    return {"ns_per_call": times, "miss_ratio": misses, "targets": report.judge(times)}


def builds_for_one_key(driver: ctypes.PyDLL, name: str) -> int:
    with contender(driver, name, CAPACITY, [array("I", [1])] * 8) as cache:
        return cache.race(1, build_ms=100)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, metavar="DIR", help="where oneTBB and RocksDB are")
    args = command.parse(parser)
    prefix = args.peers and args.peers.resolve()
    versions = {"cachecore": cachecore.__version__}
    try:
        versions |= library_versions(prefix) if prefix else {}
    except OSError as error:
        parser.error(str(error))
    names = [OURS, *(name for name, peer in PEERS.items() if prefix or not peer.needs_libraries)]
    with tempfile.TemporaryDirectory() as folder:
        driver = build_driver(Path(folder), prefix)
    result = {
        "format": FORMAT,
        "environment": {"machine": _environment.machine(), "versions": versions},
        "settings": {
            "hit_keys": HIT_KEYS,
            "zipf_keys": ZIPF_KEYS,
            "exponent": EXPONENT,
            "capacity": CAPACITY,
            "rounds": args.rounds,
            "seconds": args.seconds,
        },
        **measure(driver, names, args.rounds, args.seconds),
        "builds_for_one_key": {name: builds_for_one_key(driver, name) for name in names},
    }
    command.publish(args.output / "native", result, report.markdown(result))


if __name__ == "__main__":
    main()
