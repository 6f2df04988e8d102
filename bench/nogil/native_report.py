"""Turns the rounds that native.py measured into verdicts on the targets, and into Markdown."""

import statistics
from typing import Any

from native_contenders import HYPER_CLOCK, MUTEX, OURS, PEERS, TBB
from report import Rounds, cell, speedup, table

ONE, DISJOINT, HOT = HITS = "1 thread", "2 threads, disjoint keys", "2 threads, one hot key"
ZIPF_ALONE, ZIPF = "Zipf with evictions, 1 thread", "Zipf with evictions, 2 threads"

# Our case; the contenders whose fastest it is measured against, and in which case; the least ratio.
TARGETS = [
    (ONE, [MUTEX], ONE, 1.2),
    *((case, [OURS], ONE, 1.6) for case in (DISJOINT, HOT)),
    *((case, [MUTEX], case, 4.0) for case in (DISJOINT, HOT)),
    *((case, rivals, case, 1.0) for rivals in ([TBB], HYPER_CLOCK) for case in HITS),
    (ZIPF, [name for name, peer in PEERS.items() if peer.bounded], ZIPF, 1.0),
]

METHOD = """\
Each call hashes a key of 16 bytes, finds or builds its value, reads that while keeping it alive,
and lets go. All run from C++, each thread on a core of its own, and every result is checked. Hits
go round {hit_keys:,} keys. The Zipf cases draw from {zipf_keys:,} keys with the exponent
{exponent}, for a cache of {capacity:,}. A build only allocates 64 bytes there, so a miss costs what
the cache makes it cost, and a better hit rate counts for little.

"mutex and map" is `std::mutex` with an `unordered_map` of `shared_ptr`, and oneTBB is
`concurrent_hash_map`; neither has a bound. The two with a mutex build while they hold it, which is
their fastest form, and stops all other keys meanwhile. RocksDB's shards each have a fixed share of
the bound, where ours is one for the whole cache.

Times are nanoseconds of wall time per call, over all threads together: the median of {rounds}
alternating rounds, with the lowest and highest. A ratio is the median of the rounds' ratios."""


def judge(rounds: Rounds) -> list[dict[str, Any]]:
    """Each target whose rivals were there, with the speed ratio against the fastest of them."""
    verdicts = []
    for case, rivals, rival_case, target in TARGETS:
        if all(rival in rounds[rival_case] for rival in rivals):
            ratio, rival = min(
                (speedup(rounds[case][OURS], rounds[rival_case][rival]), rival) for rival in rivals
            )
            against = rival if rival_case == case else f"{rival}, {rival_case}"
            verdicts.append({"case": case, "against": against, "target": target, "ratio": ratio})
    return verdicts


def markdown(result: dict[str, Any]) -> str:
    """The section of the benchmarks page, from what native.json holds."""
    times, misses = result["ns_per_call"], result["miss_ratio"][ZIPF]
    contenders = table(
        ["Cache", *times, "Zipf misses", "Builds when 8 threads miss one key"],
        [
            [
                name,
                *(cell(case[name]) if name in case else "" for case in times.values()),
                f"{statistics.median(misses[name]):.1%}" if name in misses else "",
                str(builds),
            ]
            for name, builds in result["builds_for_one_key"].items()
        ],
    )
    targets = table(
        ["Case", "Against", "Target", "Speed ratio", "Met"],
        [
            [
                verdict["case"],
                verdict["against"],
                f"{verdict['target']:g}x",
                f"{verdict['ratio']:.2f}x",
                "yes" if verdict["ratio"] >= verdict["target"] else "**no**",
            ]
            for verdict in result["targets"]
        ],
    )
    environment = result["environment"]
    versions = ", ".join(f"{name} {version}" for name, version in environment["versions"].items())
    where = f"Measured by `python bench/nogil/native.py` on {environment['machine']}: {versions}."
    heading = "## NativeCache, beside caches for C++"
    method = METHOD.format(**result["settings"])
    return "\n\n".join([heading, method, contenders, targets, where]) + "\n"
