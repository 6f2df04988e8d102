"""Runs cython-lint on the Cython files below the current folder.

It gives a .pxi file style checks only. So each module is checked again with its parts written
into it, which is also the only way to tell whether an import is used.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'include "(.+)"')
FOLDERS = ("cachecore", "tests", "bench", "examples")


def lines_of(source: Path) -> Iterator[tuple[str, str]]:
    """Each line of a module and its parts, with where it stands."""
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
        if included := INCLUDE.match(line):
            yield from lines_of(source.parent / included[1])
        else:
            yield f"{source}:{number}", line


def lint(*arguments: str | Path) -> list[str]:
    done = subprocess.run(["cython-lint", *arguments], stdout=subprocess.PIPE, text=True)
    return done.stdout.splitlines() or (["cython-lint failed"] if done.returncode else [])


def lint_whole(module: Path) -> list[str]:
    places, lines = zip(*lines_of(module), strict=True)
    with tempfile.TemporaryDirectory() as folder:
        whole = Path(folder, module.name)
        whole.write_text("\n".join(lines) + "\n", encoding="utf-8")
        place = re.compile(rf"^{re.escape(str(whole))}:(\d+)")
        findings = lint("--no-pycodestyle", "--max-line-length=100", whole)
    return [place.sub(lambda found: places[int(found[1]) - 1], line) for line in findings]


def main() -> None:
    files = [
        path
        for folder in FOLDERS
        for pattern in ("*.pyx", "*.pxd", "*.pxi")
        for path in sorted(Path(folder).rglob(pattern))
    ]
    # A module's own file can't tell which of its imports the parts use.
    findings = [line for line in lint(*files) if "imported but unused" not in line]
    findings += [line for path in files if path.suffix == ".pyx" for line in lint_whole(path)]
    if findings:
        sys.exit("\n".join(dict.fromkeys(findings)))
    print(f"cython-lint: {len(files)} files are clean")


if __name__ == "__main__":
    main()
