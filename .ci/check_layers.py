"""Fails if a part of the engine uses something from a layer above its own.

The layers are the folders of cachecore/_engine, in the order that _core.pyx includes them. Each is
compiled with only those before it, so Cython itself reports a name that comes from further up.
import-linter does the same for the Python modules, and can't see into Cython.
"""

import itertools
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGE = Path("cachecore")
LAYERS = [
    "include",
    "common.pxi",
    "keys",
    "table",
    "values",
    "caches",
    "pool",
    "memoize",
    "functions",
    "api",
]
BELOW_THE_ENGINE = re.compile(r"cachecore\.(_base\..*|_builds\..*|_process\.threads|errors)")
INCLUDE = re.compile(r'^include "(_engine/.+)"', re.MULTILINE)
IMPORT = re.compile(r"^\s*(?:from|import) (cachecore[\w.]*)", re.MULTILINE)


def layer_of(part: str) -> str:
    return part.split("/")[1]


def compile_errors(parts: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        module = Path(folder, "layers.pyx")
        module.write_text("".join(f'include "{part}"\n' for part in parts), encoding="utf-8")
        command = [sys.executable, "-m", "cython", "-3", "--fast-fail", "-I", PACKAGE, module]
        done = subprocess.run(command, capture_output=True, text=True)
    return done.stderr if done.returncode else ""


def main() -> None:
    parts = INCLUDE.findall((PACKAGE / "_core.pyx").read_text(encoding="utf-8"))
    order = [layer for layer, _ in itertools.groupby(parts, layer_of)]
    if order != LAYERS:
        sys.exit(f"_core.pyx includes {order}, and should include {LAYERS}")
    for part in parts:
        imported = set(IMPORT.findall((PACKAGE / part).read_text(encoding="utf-8")))
        if upward := set(itertools.filterfalse(BELOW_THE_ENGINE.fullmatch, imported)):
            sys.exit(f"{part} imports {sorted(upward)}, which is above the engine")
    for count, layer in enumerate(LAYERS[:-1], 1):
        if errors := compile_errors([p for p in parts if layer_of(p) in LAYERS[:count]]):
            sys.exit(f"{errors}\nThe layer `{layer}` needs something from above it.")
    print(f"Each of the engine's {len(LAYERS)} layers uses only those below it.")


if __name__ == "__main__":
    main()
