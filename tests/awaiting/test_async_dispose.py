"""Where an async `dispose` runs, and that it runs to its end."""

import asyncio
import gc
import weakref

import pytest
from async_subjects import each, returning, until
from support import Background, eventually

from cachecore._process import threads as _threads


@each("disposes")
async def test_an_async_dispose_runs_on_the_loop_that_built(kind):
    loops = []

    async def close(value):
        await asyncio.sleep(0)
        loops.append(asyncio.get_running_loop())

    subject = kind(dispose=lambda value: close(value))
    await subject.get("k", returning(1))
    await asyncio.wrap_future(Background(subject.flush).future)
    await until(lambda: loops)
    assert loops == [asyncio.get_running_loop()]


@each("disposes")
@pytest.mark.parametrize("end", ["closed", "stopped"])
def test_or_on_a_temporary_one_if_that_has_gone(kind, new_loop, end):
    loops, loop = [], new_loop()

    async def dispose(value):
        loops.append(asyncio.get_running_loop())
        raise KeyError(value)

    subject = kind(dispose=dispose)
    loop.run_until_complete(subject.get("k", returning(1)))
    if end == "closed":
        loop.close()
    with pytest.raises(KeyError):
        subject.end()
    if end == "stopped":
        loop.run_until_complete(asyncio.sleep(0))
    loop.close()
    assert len(loops) == 1 and loops[0] is not loop and loops[0].is_closed()


@each("disposes")
def test_an_async_dispose_runs_though_no_thread_can_be_had(kind, run, monkeypatch, caplog):
    loops = []

    def refuse(job):
        raise RuntimeError("can't start new thread")

    async def dispose(value):
        await asyncio.sleep(0)
        loops.append(asyncio.get_running_loop())
        raise KeyError(value)

    async def main():
        subject = kind(dispose=dispose)
        await subject.get("k", returning(1))
        monkeypatch.setattr(_threads.worker_threads, "submit", refuse)
        subject.flush()
        return asyncio.get_running_loop()

    assert [run(main())] == loops
    assert [record.exc_info[0] for record in caplog.records if record.exc_info] == [KeyError]


@each("disposes")
def test_the_end_of_its_loop_does_not_cut_an_async_dispose_short(kind, run):
    steps = []

    async def dispose(value):
        steps.append("began")
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.02):
                await asyncio.Event().wait()
        steps.append("ended")

    async def main():
        subject = kind(dispose=dispose)
        await subject.get("k", returning(1))
        subject.flush()
        await until(lambda: steps)

    run(main())
    assert steps == ["began", "ended"]


@each("disposes")
def test_ctrl_c_on_the_way_to_a_worker_does_not_lose_an_async_dispose(kind, monkeypatch):
    disposed = []

    def interrupt(job):
        raise KeyboardInterrupt

    async def dispose(value):
        disposed.append(value)

    subject = kind(dispose=dispose)
    subject.get_blocking("k", lambda: 1)
    monkeypatch.setattr(_threads.worker_threads, "submit", interrupt)
    with pytest.raises(KeyboardInterrupt):
        subject.flush()
    assert disposed == [1]


@each("disposes")
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_loop_that_nobody_closes_is_not_kept_alive(kind):
    disposed, loop = [], asyncio.new_event_loop()
    subject = kind(dispose=disposed.append)
    loop.run_until_complete(subject.get("k", returning(1)))
    freed = weakref.ref(loop)
    del loop
    # The thread that has built it may hold the loop for a moment longer.
    eventually(lambda: gc.collect() >= 0 and freed() is None)
    subject.end()
    assert disposed == [1]
