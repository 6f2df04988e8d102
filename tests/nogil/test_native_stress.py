"""Threads that Python never saw build, fail, re-enter, pin and erase in one NativeCache."""

import ctypes
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import cachecore

HERE = Path(__file__).parent
SANITIZERS = os.environ.get("CACHECORE_SANITIZE")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture(scope="module")
def run(python_in, tmp_path_factory):
    folder = tmp_path_factory.mktemp("native")
    command = ["gcc", "-O1", "-g", "-shared", "-fPIC", "-pthread", HERE / "native_threads.c"]
    command += [f"-I{cachecore.get_include()}", f"-I{sysconfig.get_path('include')}"]
    command += [f"-fsanitize={SANITIZERS}"] if SANITIZERS else []
    command += ["-o", folder / "native_threads.so"]
    subprocess.run(command, check=True, env={**os.environ, "LD_PRELOAD": ""})
    return lambda scenario, seed=0: python_in([HERE / "native_stress.py", scenario, seed], folder)


@pytest.mark.parametrize("seed", range(3))
def test_every_value_is_destroyed_once_and_never_under_a_pin(run, seed):
    assert "values" in run("stress", seed)


def test_eight_threads_that_miss_one_key_build_it_once(run):
    assert run("one_key") == "1 values\n"


def test_threads_that_come_and_go_leak_nothing(run):
    if not hasattr(ctypes.CDLL(None), "mallinfo2"):
        pytest.skip("needs glibc 2.33 to count the bytes in use")
    assert "values" in run("passing_threads")


@pytest.mark.skipif(bool(SANITIZERS), reason="a sanitizer's malloc is not safe across a fork")
def test_a_child_forked_among_writers_has_a_whole_table(run):
    assert "values" in run("fork")


def test_threads_may_outlive_the_interpreter(run):
    assert "closed, and all destroyed" in run("outlive")
