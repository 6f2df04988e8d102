"""Turns the rounds that run.py measured into verdicts on the targets, and into Markdown."""

import statistics
from typing import Any

Rounds = dict[str, dict[str, list[float]]]
"""Case -> contender -> nanoseconds of wall time per hit, over all threads, in each round."""

SAME_WORK, PREPARED = "cachecore_hashing", "cachecore"
COLUMNS = {
    "tensorflow": "TensorFlow",
    SAME_WORK: "cachecore",
    PREPARED: "cachecore, keys made beforehand",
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

On each call, both hash the two strings and compare their text: TensorFlow with its own hash
function, and we with that of `str`. The last column spares only us that work. It is what a loop
gets that makes its keys once, which `cc_acquire` is meant for and TensorFlow has no way to do.
Making a key needs the GIL, and that is timed in neither column.

Figures are nanoseconds of wall time per hit, over all threads together, so perfect scaling halves
them: the median of {rounds} alternating rounds, with the lowest and highest. A speed ratio is the
median of the rounds' ratios."""


def speedup(ours: list[float], theirs: list[float]) -> float:
    return statistics.median(t / o for o, t in zip(ours, theirs, strict=True))


def judge(rounds: Rounds) -> list[dict[str, Any]]:
    """Each target, judged on the same work, and again with our keys made beforehand."""
    verdicts = []
    for case, rival, rival_case, target in TARGETS:
        ratio, prepared = (
            speedup(rounds[case][ours], rounds[rival_case][rival or ours])
            for ours in (SAME_WORK, PREPARED)
        )
        verdicts.append(
            {
                "case": case,
                "against": f"{COLUMNS[rival or SAME_WORK]}, {rival_case}",
                "target": target,
                "ratio": ratio,
                "ratio_with_prepared_keys": prepared,
                "met": ratio >= target,
            }
        )
    return verdicts


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cell(times: list[float]) -> str:
    return f"{statistics.median(times):.1f} ({min(times):.1f} to {max(times):.1f})"


def judged(ratio: float, target: float) -> str:
    return f"{ratio:.2f}x, {'met' if ratio >= target else '**missed**'}"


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
        ["Case", "Against", "Target", "Speed ratio", "With keys made beforehand"],
        [
            [
                verdict["case"],
                verdict["against"],
                f"{verdict['target']:g}x",
                judged(verdict["ratio"], verdict["target"]),
                judged(verdict["ratio_with_prepared_keys"], verdict["target"]),
            ]
            for verdict in judge(result["ns_per_hit"])
        ],
    )
    where = (
        "Measured by `python bench/nogil/run.py` on {machine}, with "
        "{python}, cachecore {cachecore} and tensorflow-cpu {tensorflow}."
    ).format(**result["environment"])
    heading = "## Without the GIL, beside TensorFlow's C++"
    return "\n\n".join([heading, METHOD.format(**result["settings"]), times, targets, where]) + "\n"
