"""What the benchmark's tests share."""

import contextlib
import functools
import io
import json
from typing import NamedTuple
from unittest import mock

from rich.console import Console
from support import FIXTURES

from cachecore.bench import _terminal
from cachecore.bench.__main__ import main

FIXTURE = FIXTURES / "release-0.1" / "benchmark.json"
TIMES = "\N{MULTIPLICATION SIGN}"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def cells(self, start):
        """The words that follow `start` on the first line that begins with it."""
        lines = (line.strip() for line in self.out.splitlines())
        return next(line.removeprefix(start).split() for line in lines if line.startswith(start))

    def refused(self, cause):
        return self.status == 2 and not self.out and self.err.count("\n") == 1 and cause in self.err


def plain_console():
    """80 columns and no colours, whatever the environment says. Old Windows consoles have 79."""
    options = {"width": 80, "force_terminal": False, "legacy_windows": False}
    return mock.patch.object(_terminal, "Console", functools.partial(Console, **options))


def bench(*arguments):
    """Runs the command in this process."""
    out, err = io.StringIO(), io.StringIO()
    with plain_console(), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, out.getvalue(), err.getvalue())


def edited_fixture(path, edit):
    document = json.loads(FIXTURE.read_text())
    edit(document)
    path.write_text(json.dumps(document))
    return path
