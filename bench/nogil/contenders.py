"""Builds the two timed programs and puts them behind one call: seconds for a piece of work."""

import contextlib
import importlib
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import cachecore

HERE = Path(__file__).resolve().parent
# Thread i stays on CPUS[i]. Left to the scheduler, two short-lived threads may share a core, and
# then neither contends nor scales.
CPUS = sorted(os.sched_getaffinity(0))

Key = tuple[str, str]
Timer = Callable[[Sequence[range], int], float]
"""Takes each thread's range of the keys and its number of calls. Gives the seconds they took."""

# TensorFlow is asked in another process, so that none of its threads run beside the timed ones.
_ASK_FOR_FLAGS = """
import json, tensorflow as tf
config = tf.sysconfig
print(json.dumps(
    [*config.get_compile_flags(), *config.get_link_flags(), "-Wl,-rpath," + config.get_lib()]
))
"""


def _build_driver(folder: Path) -> Any:
    source = shutil.copy(HERE / "nogil_driver.pyx", folder)
    subprocess.run(
        [sys.executable, "-m", "Cython.Build.Cythonize", "--inplace", "--quiet", source],
        env={**os.environ, "PYTHONPATH": str(Path(cachecore.__file__).parents[1])},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    sys.path.insert(0, str(folder))
    return importlib.import_module("nogil_driver")


def _time_threads(lookups: Any, shares: Sequence[range], calls: int) -> float:
    start_line = threading.Barrier(len(shares))

    def work(cpu: int, share: range) -> tuple[float, float]:
        os.sched_setaffinity(0, {cpu})
        start_line.wait()
        start = time.perf_counter()
        lookups.run(share.start, len(share), calls)
        return start, time.perf_counter()

    with ThreadPoolExecutor(len(shares)) as pool:
        starts, ends = zip(*pool.map(work, CPUS, shares), strict=True)
    return float(max(ends) - min(starts))


@contextlib.contextmanager
def cachecore_timers(keys: Sequence[Key], folder: Path) -> Iterator[dict[str, Timer]]:
    """One OpSegment that holds `keys`, read in the two ways that report.COLUMNS names."""
    driver = _build_driver(folder)
    with cachecore.OpSegment() as segment:
        same = []
        for session, node in keys:
            segment.add_hold(session)
            same.append((session, node, segment.find_or_create(session, node, object)))
        equal = [(s.encode().decode(), n.encode().decode(), kernel) for s, n, kernel in same]
        yield {
            "cachecore": partial(_time_threads, driver.Lookups(segment, same)),
            "cachecore_hashing": partial(
                _time_threads, driver.Lookups(segment, equal, hashing=True)
            ),
        }


@contextlib.contextmanager
def tensorflow_timer(keys: Sequence[Key], folder: Path) -> Iterator[Timer]:
    """TensorFlow's OpSegment, holding `keys`, in a process that sleeps between requests."""
    program = folder / "tensorflow_baseline"
    quiet = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "2", "TF_ENABLE_ONEDNN_OPTS": "0"}
    flags = json.loads(subprocess.check_output([sys.executable, "-c", _ASK_FOR_FLAGS], env=quiet))
    source = HERE / "tensorflow_baseline.cc"
    compiler = [os.environ.get("CXX", "c++"), "-O2", "-DNDEBUG", "-w", "-pthread"]
    subprocess.run([*compiler, source, "-o", program, *flags], check=True)

    with subprocess.Popen(
        [program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=quiet
    ) as child:

        def timer(shares: Sequence[range], calls: int) -> float:
            assert child.stdout is not None
            ranges = (f"{CPUS[i]} {share.start} {len(share)}" for i, share in enumerate(shares))
            print(calls, len(shares), *ranges, file=child.stdin, flush=True)
            answer = child.stdout.readline()
            if not answer:
                raise subprocess.CalledProcessError(child.wait(), program)
            return float(answer)

        print(len(keys), *(" ".join(key) for key in keys), file=child.stdin, flush=True)
        yield timer
