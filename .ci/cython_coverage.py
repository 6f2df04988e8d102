"""Lists the lines of Cython that a CACHECORE_COVERAGE build never ran.

gcov counts lines of the generated C, in which Cython marks each statement with its origin.
"""

import collections
import json
import re
import subprocess
from pathlib import Path

ORIGIN = re.compile(r'\s*/\* "(cachecore/[^"]+\.(?:pxi|pyx))":(\d+)$')
OTHER_CODE = re.compile(r"\s*/\* (\"|function exit code|#### Code section)")


def counts_by_c_file() -> dict[str, dict[int, int]]:
    notes = sorted(Path("build", "coverage").rglob("*.gcda"))
    reports = subprocess.check_output(["gcov", "--json-format", "--stdout", *notes], text=True)
    counts: dict[str, dict[int, int]] = collections.defaultdict(collections.Counter)
    for report in reports.splitlines():
        for source in json.loads(report)["files"]:
            for line in source["lines"] if source["file"].endswith(".c") else ():
                counts[source["file"]][line["line_number"]] += line["count"]
    return counts


def main() -> None:
    ran: dict[str, dict[int, bool]] = collections.defaultdict(dict)
    for c_file, counts in counts_by_c_file().items():
        origin = None
        for number, text in enumerate(Path(c_file).read_text("utf-8").splitlines(), 1):
            if OTHER_CODE.match(text):
                origin = ORIGIN.match(text)
            elif origin and number in counts:
                lines, line = ran[origin[1]], int(origin[2])
                lines[line] = lines.get(line, False) or counts[number] > 0
    for name, lines in sorted(ran.items()):
        if missed := sorted(line for line in lines if not lines[line]):
            print(name, *missed)
    outcomes = [outcome for lines in ran.values() for outcome in lines.values()]
    print(f"{sum(outcomes)} of {len(outcomes)} lines ran")


if __name__ == "__main__":
    main()
