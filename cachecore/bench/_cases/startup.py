"""How long a program waits for cachecore before it can start."""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cachecore
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target, Unit

_LINEUP = [
    ("import cachecore", Role.OURS, "import cachecore"),
    ("and a first lru_cache call", Role.OURS, "import cachecore; cachecore.lru_cache(abs)(1)"),
    ("and a first memoize call", Role.REFERENCE, "import cachecore; cachecore.memoize(abs)(1)"),
    ("and every public name", Role.REFERENCE, "from cachecore import *"),
]
_PROGRAM = """\
import time
start = time.perf_counter()
{}
print(1000 * (time.perf_counter() - start))
"""


def _milliseconds(statement: str, folder: str) -> float:
    # Without `site`, which may have imported some of what we need for another package's sake.
    command = [sys.executable, "-S", "-c", "import os\n" + _PROGRAM.format(statement)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    return float(subprocess.check_output(command, cwd=folder, env=environment))


def _imports(settings: Settings) -> list[Row]:
    """Imports a copy that is as pip leaves it: with bytecode, and no Cython sources to check."""
    with tempfile.TemporaryDirectory() as folder:
        unused = shutil.ignore_patterns("*.pyx", "*.c", "_engine", "bench", "data")
        copy = shutil.copytree(cachecore.__path__[0], Path(folder, "cachecore"), ignore=unused)
        compileall.compile_dir(copy, quiet=1)
        rounds = [
            [_milliseconds(statement, folder) for _, _, statement in _LINEUP]
            for _ in range(settings.rounds)
        ]
    by_row = zip(_LINEUP, zip(*rounds, strict=True), strict=True)
    return [Row(name, role, samples) for (name, role, _), samples in by_row]


CASES = [Case("import", "import in a new process", _imports, [Target(Kind.AT_MOST, 25)], Unit.MS)]
