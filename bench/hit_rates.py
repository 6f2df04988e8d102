"""Measures hit rates on public traces, and writes bench/results/hit_rates.md.

    python bench/hit_rates.py FOLDER

FOLDER holds the traces under the names in TRACES and SIZED, as the Caffeine simulator ships them
(github.com/ben-manes/caffeine). They are not part of this repository.
"""

import argparse
import gzip
import lzma
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cachecore.bench._environment import usable_packages, versions
from cachecore.bench._model import Role, Row
from cachecore.bench._peers import FUNCTOOLS
from cachecore.bench._weighted import POLICIES, Workload
from cachecore.bench._wording import markdown_table
from cachecore.bench._workloads import hit_rates

TRACES = (
    "gli.trace.gz",
    "multi1.trace.gz",
    "orm-busy.trace.xz",
    "sprite.trace.gz",
    "web07.trace.xz",
)
SIZED = "request.trace.xz"
ACCESSES = 200_000
MEAN_TARGET = 59
SHORTFALL_TARGET = 3

INTRODUCTION = f"""\
## Hit rate on public traces

Percent of the first {ACCESSES:,} accesses that hit, from an empty cache with room for a twentieth
and for a fifth of the distinct keys. LRU is `functools.lru_cache`. Made with
`python bench/hit_rates.py FOLDER`."""

CREDIT = """\
The traces come by way of the [Caffeine](https://github.com/ben-manes/caffeine) simulator. `web07`
and `orm-busy` are a shop's web and database accesses, copyright headissue GmbH, Jens Wilke, under
CC BY 4.0. `gli`, `multi1` and `sprite` are block traces published by the authors of the LIRS
algorithm. `request` is AdaptSize's sample of requests to a CDN. cachecore's policy was chosen with
these traces in view, so measure your own keys with `cachecore-bench replay`."""

WITH_SIZES = """\
Under a bound on bytes, on `request`, where each key keeps its first size. The target is GDSF's."""

Point = tuple[str, int, list[Row]]  # a trace, a size, and each cache's hit rate


def read_trace(path: Path) -> list[int]:
    """The .xz traces hold big-endian 32-bit keys; the others, a key or a `*` on each line."""
    if path.suffix == ".xz":
        with lzma.open(path) as binary:
            return list(map(int, np.frombuffer(binary.read(4 * ACCESSES), ">u4")))
    with gzip.open(path, "rt") as text:
        return [int(word) for word in text.read().split() if word != "*"][:ACCESSES]


def sized_table(path: Path) -> str:
    """Each line of this trace has a time, a key and a size."""
    with lzma.open(path, "rt") as text:
        accesses = [(int(key), int(size)) for _, key, size in map(str.split, text)]
    sizes = dict(reversed(accesses))
    work = Workload([key for key, _ in accesses], sizes)
    rows = []
    for percent in 5, 20:
        room = sum(sizes.values()) * percent // 100
        rates = [work.hit_rate(policy(work, room)) for policy in POLICIES.values()]
        rows.append([f"{percent}%", *(f"{rate:.1f}" for rate in rates)])
    return markdown_table(["Room, of all distinct bytes", *POLICIES], rows)


def render(points: Sequence[Point], sized: str) -> str:
    first = points[0][2]
    rates = {row.name: [rows[i].median for _, _, rows in points] for i, row in enumerate(first)}
    means = {name: statistics.mean(line) for name, line in rates.items()}
    figures = [[trace, size, *(f"{r.median:.1f}" for r in rows)] for trace, size, rows in points]
    figures.append(["**Mean**", "", *(f"**{mean:.1f}**" for mean in means.values())])
    targets = []
    for name in (row.name for row in first if row.role is Role.OURS):
        under = max(lru - ours for lru, ours in zip(rates[FUNCTOOLS], rates[name], strict=True))
        for goal, figure, met in (
            (f"a mean of {MEAN_TARGET}%", f"{means[name]:.1f}%", means[name] >= MEAN_TARGET),
            (
                f"nowhere more than {SHORTFALL_TARGET} points under LRU",
                f"{max(under, 0):.1f} at worst",
                under <= SHORTFALL_TARGET,
            ),
        ):
            targets.append([name, goal, figure, "met" if met else "**missed**"])
    headings = ["LRU" if name == FUNCTOOLS else name for name in rates]
    peers = ", ".join(f"{name} {version}" for name, version in versions().items() if name in rates)
    blocks = [
        INTRODUCTION + (f" Peers: {peers}." if peers else ""),
        markdown_table(["Trace", "Size", *headings], figures),
        markdown_table(["Cache", "Target", "Measured", "Result"], targets),
        WITH_SIZES,
        sized,
        CREDIT,
    ]
    return "\n\n".join(blocks) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures hit rates on public traces.")
    parser.add_argument("folder", type=Path, help=f"holds {', '.join(TRACES)} and {SIZED}")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results/hit_rates.md")
    options = parser.parse_args()
    if missing := [name for name in (*TRACES, SIZED) if not (options.folder / name).is_file()]:
        sys.exit(f"{options.folder} lacks {', '.join(missing)}")
    packages, _ = usable_packages()
    points = []
    for name in TRACES:
        keys = read_trace(options.folder / name)
        for size in (len(set(keys)) // 20, len(set(keys)) // 5):
            print(f"{name}, size {size}", file=sys.stderr)
            points.append((name.partition(".")[0], size, hit_rates(keys, size, packages)))
    page = render(points, sized_table(options.folder / SIZED))
    options.out.parent.mkdir(exist_ok=True)
    options.out.write_text(page, encoding="utf-8")
    print(page)


if __name__ == "__main__":
    main()
