"""Each `async def` test here runs on asyncio and on uvloop, in debug mode, with warnings as errors.

Whatever a loop would only log, such as an exception that nobody retrieved, fails the test.
"""

import asyncio
import functools
import gc
import inspect
import sys
import warnings

import pytest
from support import PATIENCE

from cachecore._process import threads as _threads


@pytest.fixture(params=["asyncio"] if sys.platform == "win32" else ["asyncio", "uvloop"])
def new_loop(request):
    library = pytest.importorskip(request.param)
    complaints = []

    def make():
        loop = library.new_event_loop()
        loop.set_debug(True)
        loop.set_exception_handler(lambda _, context: complaints.append(context["message"]))
        return loop

    make.complaints = complaints
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield make
        _threads.finish_jobs()
        gc.collect(1)
    assert complaints == []


@pytest.fixture
def run(new_loop):
    """Like `asyncio.run`, on this test's kind of loop and from any thread."""

    def run(coroutine):
        with asyncio.Runner(loop_factory=new_loop) as runner:
            return runner.run(asyncio.wait_for(coroutine, 3 * PATIENCE))

    return run


def pytest_pycollect_makeitem(collector, name, obj):
    if name.startswith("test") and inspect.iscoroutinefunction(obj):
        signature = inspect.signature(obj)

        @functools.wraps(obj)
        def test(*, run, **fixtures):
            wanted = {"run": run} if "run" in signature.parameters else {}
            run(obj(**fixtures, **wanted))

        runner = inspect.Parameter("run", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        test.__signature__ = signature.replace(
            parameters={**signature.parameters, "run": runner}.values()
        )
        del test.__wrapped__
        setattr(collector.obj, name, test)
        return list(collector._genfunctions(name, test))
    return None
