"""Helpers that many tests share, and the programs that they start."""

import contextlib
import gc
import os
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from concurrent.futures import Future
from pathlib import Path

import cachecore
from cachecore import _core

PATIENCE = 20
TESTS = Path(__file__).parent
FIXTURES = TESTS / "fixtures"
RELEASES = sorted(FIXTURES.glob("release-*"))


class Thing:
    """A value that can be weakly referred to, and can refer to anything."""

    def __init__(self, label=None):
        self.label = label

    def __call__(self, *args):
        return self

    def __repr__(self):
        return f"Thing({self.label!r})"


class Gate:
    """Holds a thread inside `pass_through` until `open` is called."""

    def __init__(self):
        self.entered = threading.Event()
        self.opened = threading.Event()

    def pass_through(self, result=None):
        self.entered.set()
        assert self.opened.wait(PATIENCE)
        return result

    def await_entry(self):
        assert self.entered.wait(PATIENCE)

    def open(self):
        self.opened.set()


class Background:
    """Runs a call on a thread of its own."""

    def __init__(self, function, *args, **kwargs):
        self.future = Future()
        self.thread = threading.Thread(target=self.run, args=(function, args, kwargs), daemon=True)
        self.thread.start()

    def run(self, function, args, kwargs):
        try:
            self.future.set_result(function(*args, **kwargs))
        except BaseException as error:
            self.future.set_exception(error)

    def result(self):
        self.thread.join(PATIENCE)
        return self.future.result(0)


def on_threads(count, function):
    """The results of `function(index)` on that many threads, which start together."""
    barrier = threading.Barrier(count)

    def start(index):
        barrier.wait(PATIENCE)
        return function(index)

    return [call.result() for call in [Background(start, index) for index in range(count)]]


def eventually(condition):
    """Polls for what no event announces."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def await_waiters(count):
    """Returns once that many threads are waiting for builds."""
    eventually(lambda: _core._count_waiters() >= count)


@contextlib.contextmanager
def collector_off():
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def child_environment(*paths):
    """An environment in which Python finds this very cachecore, and the tests' helpers."""
    found = [*paths, TESTS, Path(cachecore.__file__).parents[1]]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, found))}


def run_script(source, *args, timeout=280, quiet=True):
    """What a program prints. It has to end well and, if `quiet`, with no word on stderr."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")
        script.write_text(textwrap.dedent(source), encoding="utf-8")
        done = subprocess.run(
            [sys.executable, "-W", "ignore::DeprecationWarning", script, *args],
            capture_output=True,
            text=True,
            timeout=timeout,
            cwd=folder,
            env=child_environment(),
        )
    assert done.returncode == 0, done.stderr
    assert not (quiet and done.stderr), done.stderr
    return done.stdout
