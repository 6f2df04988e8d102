"""Calls a function in a new interpreter, which no earlier case's threads or heap can disturb."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from cachecore.bench._model import BenchError

_Args = TypeVarTuple("_Args")
_T = TypeVar("_T")

_TIMEOUT_S = 300

# Each child leads a process group, so that the workers which a case starts can be ended with it.
# The children's own children stay in that group.
_IS_CHILD = "CACHECORE_BENCH_CHILD"
_leads_groups = sys.platform != "win32" and _IS_CHILD not in os.environ


def in_fresh_process(function: Callable[[*_Args], _T], *args: *_Args) -> _T:
    """Returns `function(*args)`. An exception, a crash or a hang there is a BenchError here."""
    with tempfile.TemporaryDirectory(prefix="cachecore-", ignore_cleanup_errors=True) as folder:
        exchange, log = Path(folder, "exchange"), Path(folder, "log")
        exchange.write_bytes(pickle.dumps((function, args)))
        # The child must import the cachecore that we did, even from inside an unbuilt checkout.
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), _IS_CHILD: "1"}
        environment["TMPDIR"] = folder  # so that what it leaves behind when killed goes too
        with log.open("wb") as output:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, exchange],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                process_group=0 if _leads_groups else None,
            )
        try:
            status = child.wait(_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise BenchError(f"no result after {_TIMEOUT_S} s") from None
        finally:
            _end(child)
        if status:
            last_words = log.read_text(errors="replace").strip().splitlines()[-1:]
            raise BenchError(": ".join([f"its process ended with status {status}", *last_words]))
        outcome: _T | BenchError = pickle.loads(exchange.read_bytes())
    if isinstance(outcome, BenchError):
        raise outcome
    return outcome


def _end(child: subprocess.Popen[bytes]) -> None:
    if sys.platform != "win32" and _leads_groups:
        with contextlib.suppress(ProcessLookupError, PermissionError):  # All have ended already.
            os.killpg(child.pid, signal.SIGKILL)
    child.kill()
    child.wait()


def _serve(exchange: Path) -> None:
    function, args = pickle.loads(exchange.read_bytes())
    try:
        outcome = function(*args)
    except BenchError as error:
        outcome = error
    except Exception as error:
        outcome = BenchError(f"{type(error).__name__}: {error}")
    exchange.write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
