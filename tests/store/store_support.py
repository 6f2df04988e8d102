"""Programs that use a store, and a Redis server to be one."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import types
from pathlib import Path

import pytest
from support import child_environment, eventually

PRELUDE = "import os, sys, numpy as np, cachecore\nfrom cachecore import memoize\n"


class Project:
    """A module that can be edited and started anew, and that counts its functions' runs."""

    _numbers = itertools.count()

    def __init__(self, folder, store):
        self.folder, self.store, self.name = Path(folder), store, f"project{next(self._numbers)}"
        self.runs = []

    def start(self, source, name=None, **names):
        """As a new process would have it: new functions, with nothing in memory."""
        module = sys.modules[name or self.name] = types.ModuleType(name or self.name)
        vars(module).update(STORE=self.store, runs=self.runs, **names)
        return self.edit(module, PRELUDE + textwrap.dedent(source))

    def edit(self, module, source):
        """As a notebook's cell would."""
        exec(textwrap.dedent(source), vars(module))
        return module

    def take_runs(self):
        count = len(self.runs)
        self.runs.clear()
        return count

    def spawn(self, source, *args, **environment):
        """A real process. Its `ran()` adds to `runs_in_processes`."""
        script, partial = self.folder / "program.py", self.folder / "program.new"
        log = str(self.folder / "ran.log")
        counter = f"def ran():\n    with open({log!r}, 'a') as log: log.write('x')\n"
        partial.write_text(
            f"{PRELUDE}STORE = {str(self.store)!r}\n{counter}{textwrap.dedent(source)}"
        )
        partial.replace(script)
        return subprocess.Popen(
            [sys.executable, "-W", "ignore::DeprecationWarning", script, *map(str, args)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            cwd=self.folder,
            env=child_environment() | environment,
        )

    def run(self, source, *args, **environment):
        return finish(self.spawn(source, *args, **environment))

    @property
    def runs_in_processes(self):
        log = self.folder / "ran.log"
        return len(log.read_text()) if log.exists() else 0


def finish(process, quiet=True):
    output, errors = process.communicate(timeout=100)
    assert process.returncode == 0 and not (quiet and errors), errors
    return output.strip()


def tell(process, line=""):
    process.stdin.write(f"{line}\n")
    process.stdin.flush()


def ask(process, line=""):
    tell(process, line)
    return process.stdout.readline().strip()


def stop(process):
    process.kill()
    process.communicate()


def entry_files(folder):
    return sorted(Path(folder).glob("cachecore-store-*/entries/*/*"))


class Server:
    """Our own, on a Unix socket."""

    def __init__(self, *options):
        self.redis = pytest.importorskip("redis")
        self.program = shutil.which("redis-server") or shutil.which("valkey-server")
        if self.program is None:
            pytest.skip("needs redis-server or valkey-server")
        self.folder, self.options = tempfile.mkdtemp(), options
        self.socket = os.path.join(self.folder, "socket")
        self.url = f"unix://{self.socket}"
        self.start()

    def start(self):
        command = [self.program, "--port", "0", "--unixsocket", self.socket, "--save", ""]
        self.process = subprocess.Popen(
            [*command, *self.options], stdout=subprocess.DEVNULL, cwd=self.folder
        )
        self.client = self.redis.Redis(unix_socket_path=self.socket)
        eventually(lambda: os.path.exists(self.socket))

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.client.close()
        self.process.kill()
        self.process.wait()
        with contextlib.suppress(FileNotFoundError):
            os.remove(self.socket)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)
