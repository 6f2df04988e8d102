"""Turns the rounds that run.py measured into verdicts on the targets, and into Markdown."""

import statistics
from typing import Any

Rounds = dict[str, dict[str, list[float]]]
"""Case -> contender -> nanoseconds of wall time per hit, over all threads, in each round."""

COLUMNS = {
    "tensorflow": "TensorFlow",
    "cachecore": "cachecore",
    "cachecore_equal": "cachecore, equal strings",
    "cachecore_hashing": "cachecore, equal strings hashed on each call",
}

# Our case; what it is measured against (None: ourselves) and in which case; the least ratio.
TARGETS = [
    ("1 thread", "tensorflow", "1 thread", 3.0),
    ("2 threads, disjoint keys", None, "1 thread", 1.6),
    ("2 threads, disjoint keys", "tensorflow", "2 threads, disjoint keys", 8.0),
    ("2 threads, one hot key", "tensorflow", "2 threads, one hot key", 1.0),
]

METHOD = """\
Hits on one OpSegment of {keys:,} kernels in {sessions} sessions. cachecore runs `cc_acquire`,
`cc_value` and `cc_release` from another Cython module, without the GIL. TensorFlow runs the real
`OpSegment::FindOrCreate` of the `tensorflow-cpu` wheel from a C++ program; it takes no pin. Every
timed call checks that it got the right kernel, and each thread stays on a core of its own.

The two do not do the same work. **Our keys are hashed beforehand, and TensorFlow hashes both
strings on each call.** Our keys also hold the very string objects that were stored, so no text is
compared. The "equal strings" columns take that away: the text is compared on each call, and in the
last column both strings also go through the hash function of `str` before each lookup.

Figures are nanoseconds of wall time per hit, over all threads together, so perfect scaling halves
them: the median of {rounds} alternating rounds, with the lowest and highest. A speed ratio is the
median of the rounds' ratios."""


def speedup(ours: list[float], theirs: list[float]) -> float:
    return statistics.median(t / o for o, t in zip(ours, theirs, strict=True))


def judge(rounds: Rounds) -> list[dict[str, Any]]:
    """Each target with the speed ratio that was reached, with keys made beforehand and without."""
    verdicts = []
    for case, rival, rival_case, target in TARGETS:
        ratio, with_hashing = (
            speedup(rounds[case][ours], rounds[rival_case][rival or ours])
            for ours in ("cachecore", "cachecore_hashing")
        )
        verdicts.append(
            {
                "case": case,
                "against": f"{COLUMNS[rival or 'cachecore']}, {rival_case}",
                "target": target,
                "ratio": ratio,
                "ratio_with_hashing": with_hashing,
                "met": ratio >= target,
            }
        )
    return verdicts


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cell(times: list[float]) -> str:
    return f"{statistics.median(times):.1f} ({min(times):.1f} to {max(times):.1f})"


def markdown(result: dict[str, Any]) -> str:
    """The section of the benchmarks page, from what nogil.json holds."""
    times = table(
        ["Case", *COLUMNS.values()],
        [
            [case, *(cell(by_contender[name]) for name in COLUMNS)]
            for case, by_contender in result["ns_per_hit"].items()
        ],
    )
    targets = table(
        ["Case", "Against", "Target", "Speed ratio", "Met", "Ratio with hashing"],
        [
            [
                verdict["case"],
                verdict["against"],
                f"{verdict['target']:g}x",
                f"{verdict['ratio']:.2f}x",
                "yes" if verdict["met"] else "**no**",
                f"{verdict['ratio_with_hashing']:.2f}x",
            ]
            for verdict in result["targets"]
        ],
    )
    where = (
        "Measured by `python bench/nogil/run.py` on {machine}, with "
        "{python}, cachecore {cachecore} and tensorflow-cpu {tensorflow}."
    ).format(**result["environment"])
    heading = "## Without the GIL, beside TensorFlow's C++"
    return "\n\n".join([heading, METHOD.format(**result["settings"]), times, targets, where]) + "\n"
