"""The command line, as a user meets it."""

import json
import os
import platform
import select
import signal
import subprocess
import sys

import pytest
from bench_support import bench
from marks import needs_signals
from support import PATIENCE, child_environment

from cachecore.bench import _environment, _runner
from cachecore.bench._cases import CASES
from cachecore.bench._model import BenchError


def python(*arguments, **environment):
    environment = {**child_environment(), **environment}
    command = [sys.executable, "-P", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


@pytest.fixture
def plain_install(monkeypatch):
    monkeypatch.setattr(_environment, "versions", lambda: {"numpy": "2.0"})


def test_quick_on_a_plain_install_leads_with_the_two_caches(plain_install, tmp_path):
    shown = bench("--quick", "--json", tmp_path / "run.json")
    lines = shown.out.splitlines()
    assert shown.status == 0
    assert lines[1].startswith("OpSegment hit: ")
    assert lines[2].startswith("TensorHandleCache hit: ")
    assert shown.err.startswith("[1/")
    saved = json.loads((tmp_path / "run.json").read_text())
    assert platform.python_version() in saved["python"]
    assert platform.machine() in saved["machine"]
    assert saved["packages"] == {"numpy": "2.0"}
    assert [case["name"] for case in saved["cases"]] == [n for n in CASES if CASES[n].quick]
    assert bench("compare", tmp_path / "run.json", tmp_path / "run.json").status == 0


def test_the_quick_cases_import_no_framework():
    script = """
import sys
import cachecore.bench.__main__
from cachecore.bench import _environment, _model, _runner
settings = _model.Settings(1, 1, _environment.usable_packages()[0])
for case in _runner.select([], quick=True):
    _runner.measure(case.name, settings)
print(*sys.modules)
"""
    modules = set(python("-c", script).stdout.split())
    assert "cachecore" in modules
    assert not modules & {"tensorflow", "torch", "jax", "dask", "grain", "matplotlib"}


def test_the_module_runs_on_an_ascii_terminal():
    arguments = "-m", "cachecore.bench", "--quick", "segment-hold"
    assert "dict + lock" in python(*arguments, PYTHONIOENCODING="ascii").stdout


ENDLESS_CASE = """
import subprocess, sys
from cachecore.bench import __main__, _isolation, _runner

# The case's own worker holds the pipe open for as long as it lives.
worker = ["sh", "-c", 'exec > "$0"; echo started; exec sleep 100', sys.argv[1]]
_runner.in_fresh_process = lambda *case: _isolation.in_fresh_process(subprocess.call, worker)
sys.exit(__main__.main(["segment-hit"]))
"""


@needs_signals
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_signal_ends_the_case_and_its_workers_and_leaves_no_folder(tmp_path, name):
    pipe, scratch, number = tmp_path / "pipe", tmp_path / "scratch", signal.Signals[name]
    os.mkfifo(pipe)
    scratch.mkdir()
    # A shell starts its background jobs with SIGINT ignored.
    script = (
        f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler){ENDLESS_CASE}"
    )
    command = [sys.executable, "-P", "-c", script, pipe]
    environment = {**child_environment(), "TMPDIR": str(scratch)}
    with (
        subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process,
        pipe.open() as worker,
    ):
        assert worker.readline() == "started\n"
        process.send_signal(number)
        assert "Traceback" not in process.communicate(timeout=PATIENCE)[1]
        assert select.select([worker], [], [], PATIENCE)[0]
    assert process.returncode == 128 + number
    assert not any(scratch.iterdir())


def test_list_names_every_case():
    shown = bench("--list")
    assert shown.status == 0
    assert {line.partition(" ")[0] for line in shown.out.splitlines()} >= CASES.keys()


def test_patterns_choose_each_case_once_in_the_order_given():
    chosen = _runner.select(["pool-lease", "lru-hit-*", "lru-hit-1"], quick=True)
    assert [case.name for case in chosen] == ["pool-lease", "lru-hit-1", "lru-hit-2"]


def test_threads_change_the_cases_that_take_them_and_lift_their_targets(plain_install, tmp_path):
    path = tmp_path / "run.json"
    shown = bench("segment-cold-key", "--quick", "pool-builds", "--threads", 3, "--json", path)
    cold, pool = json.loads(path.read_text())["cases"]
    assert (cold["threads"], cold["targets"], len(pool["targets"])) == (3, [], 1)
    assert shown.cells("OpSegment")[0] == "1"
    assert "3 threads" in shown.out


def test_a_failed_case_is_reported_and_the_others_go_on(plain_install, monkeypatch):
    def failing(function, name, *arguments):
        if name == "segment-hit":
            raise BenchError("OpSegment did not hit")
        return function(name, *arguments)

    monkeypatch.setattr(_runner, "in_fresh_process", failing)
    shown = bench("--quick", "segment-hit", "segment-hold")
    assert shown.status == 1
    assert "Failed\n  segment-hit: OpSegment did not hit" in shown.out
    assert "segment-hold: " in shown.out


def test_a_run_that_measures_nothing_leaves_the_old_file_alone(plain_install, tmp_path):
    (tmp_path / "run.json").write_text("earlier")
    shown = bench("constant-jax", "--json", tmp_path / "run.json")
    assert shown.status == 1
    assert "constant-jax: needs jax" in shown.out
    assert (tmp_path / "run.json").read_text() == "earlier"


def test_plot_draws_every_contender(plain_install, tmp_path):
    pytest.importorskip("matplotlib")
    path = tmp_path / "chart.svg"
    assert bench("--quick", "segment-hit", "eviction-passes", "--plot", path).status == 0
    for label in ("OpSegment", "memoize", "dict + lock", "empty Cython method"):
        assert label in path.read_text(encoding="utf-8")
    assert bench("--plot", tmp_path / "chart.txt").refused("try .png")


def test_plot_without_matplotlib_is_refused_before_measuring(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "cachecore.bench._plot", raising=False)
    assert bench("--plot", tmp_path / "chart.png").refused("pip install matplotlib")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["segment-hti"], "did you mean segment-hit?"),
        (["zzz"], "--list"),
        (["segment-hold", "--threads", "2"], "--threads applies to none"),
        (["--json", "no/such/run.json"], "there is no folder"),
        (["--json", "."], "it is a folder"),
        (["compare", "absent.json", "absent.json"], "absent.json: No such file"),
    ],
)
def test_bad_input_is_refused_in_one_line_before_measuring(arguments, cause):
    assert bench(*arguments).refused(cause)


@pytest.mark.parametrize("count", ["0", "-1", "257", "two", "1.5"])
def test_threads_must_be_in_range(count):
    shown = bench(f"--threads={count}")
    assert shown.status == 2
    assert "from 1 to 256" in shown.err
