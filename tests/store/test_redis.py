"""What is particular to Redis: a server that fails, and leases that lapse."""

import asyncio
import gc
import pickle
import signal
import threading
import time

import numpy as np
import pytest
from store.store_support import Project, Server, ask, finish
from support import Background, Gate, eventually

from cachecore import Store, memoize
from cachecore.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    UnauthenticatedError,
    UnavailableError,
)

pytest.importorskip("redis")


@pytest.fixture
def server():
    with Server() as server:
        yield server


def counting_in(store, **options):
    """Each run gives the next number."""
    counts = iter(range(10**9))
    return memoize(store=store, name="f", version=1, **options)(lambda x: next(counts))


def is_cached(f):
    return f("probe") == f("probe")


@pytest.mark.parametrize("outage", ["kill", "pause"])
def test_in_an_outage_calls_run_and_memory_is_not_trusted(server, outage, caplog):
    f = counting_in(server.url)
    assert f(1) == f(1)
    getattr(server, outage)()
    eventually(lambda: f(1) != 0)
    assert f(1) != f(1) and f.stats().store_failures >= 3 and len(caplog.records) == 1
    for remove in (lambda: f.invalidate(1)), f.cache_clear, (lambda: f.invalidate_where(x=1)):
        with pytest.raises(UnavailableError):
            remove()
    server.start() if outage == "kill" else server.resume()
    eventually(lambda: is_cached(f))
    assert f(1) == f(1)


def test_once_it_is_known_to_be_down_no_call_tries_the_server(server, monkeypatch):
    f = counting_in(server.url)
    f(1)
    server.pause()
    f(2)
    link = Store(server.url)._open()[0]._link
    monkeypatch.setattr(link, "_run_on", lambda *_: pytest.fail("it tried"))
    assert f(3) != f(3)


def test_a_server_that_starts_late_is_found(server):
    server.kill()
    f = counting_in(server.url)
    assert f(1) != f(1)
    server.start()
    eventually(lambda: is_cached(f))


def test_an_invalidation_that_was_missed_counts_after_reconnecting(server):
    f = counting_in(server.url)
    assert f(1) == 0
    with server.client.pipeline() as steps:  # As one step, with no notice.
        steps.client_kill_filter(_type="pubsub").flushall().execute()
    eventually(lambda: f(1) != 0 and is_cached(f))
    assert f(1) != 0


def test_a_flush_during_a_build_fences_it_out(server):
    gate = Gate()
    f = memoize(0, store=server.url, version=1, name="f", ignore="g")(lambda g: g.pass_through(1))
    call = Background(f, gate)
    gate.await_entry()
    server.client.flushall()
    gate.open()
    assert call.result() == 1 and Store(server.url).stats().entries == 0


def test_a_full_server_gives_the_result_and_still_invalidates(server, caplog):
    f = counting_in(server.url)
    f(1)
    server.client.config_set("maxmemory", 1)
    assert f(2) == 1 and f.stats().store_failures == 1 and "memory" in caplog.text
    assert f.invalidate(1) and f(1) == 2


def test_a_value_that_is_too_large_is_returned(server, caplog):
    f = memoize(0, store=server.url)(lambda size: np.zeros(size, np.uint8))
    assert len(f(1 << 27)) == 1 << 27 and "too large" in caplog.text
    assert len(f(5 << 20)) == len(f(5 << 20)) and f.stats().store_hits == 1


def test_a_builder_that_is_paused_past_its_lease_stores_nothing(server, folder):
    source = """
        @memoize(0, store=STORE, name="f", version=1)
        def f():
            print("building", flush=True)
            return input()
        print(f(), f())
    """
    builder = Project(folder, server.url).spawn(source)
    assert builder.stdout.readline() == "building\n"
    [alive] = server.client.keys("*alive*")
    server.client.pexpire(alive, 1500)
    eventually(lambda: server.client.pttl(alive) > 1500)  # It is renewed.
    builder.send_signal(signal.SIGSTOP)
    assert memoize(store=server.url, name="f", version=1)(lambda: "new")() == "new"
    builder.send_signal(signal.SIGCONT)
    assert ask(builder, "old") == "old new" and finish(builder) == ""


def test_two_versions_of_the_code_keep_their_own_results(server):
    old, new = (memoize(0, store=server.url, name="f", version=v)(lambda v=v: v) for v in (1, 2))
    assert [old(), new(), old(), new()] == [1, 2, 1, 2] and old.stats().misses == 1


def test_a_batch_takes_a_constant_number_of_round_trips(server, monkeypatch):
    f = memoize(0, store=server.url, batched=True)(lambda items: list(items))
    f([-1])
    link, trips = Store(server.url)._open()[0]._link, []
    run, caller = link.run, threading.get_ident()
    monkeypatch.setattr(link, "run", lambda *it: (trips.append(threading.get_ident()), run(*it))[1])
    for expected in 5, 1:
        assert f(range(200)) == list(range(200)) and trips.count(caller) == expected
        trips.clear()


def test_a_task_does_not_block_its_loop_on_a_silent_server(server):
    @memoize(store=server.url)
    async def f(x):
        return x

    async def main():
        await f(0)
        server.pause()
        call, turns = asyncio.ensure_future(f(1)), 0
        while not call.done():
            turns += 1
            await asyncio.sleep(0)
        return call.result(), turns

    result, turns = asyncio.run(main())
    assert result == 1 and turns > 100


def test_only_its_own_keys_are_touched_and_they_expire(server):
    server.client.set("other", 1)
    f = memoize(store=server.url, name="a*:b", ttl=100)(lambda x: x)
    f("c*:d")
    ours = [key for key in server.client.keys("*") if key != b"other"]
    assert all(key.startswith(b"cachecore:1:") and b"*" not in key for key in ours)
    assert [0 < server.client.ttl(key) <= 100 for key in ours if b":e:" in key] == [True]
    assert Store(server.url).clear() == 1 and server.client.get("other") == b"1"


def test_a_password_is_checked_and_never_shown(folder, caplog):
    with Server("--requirepass", "hunter2") as server:
        for url in server.url, f"unix://:hunter3@{server.socket}":
            with pytest.raises(UnauthenticatedError, match="password") as refusal:
                counting_in(url)(1)
            assert "hunter" not in str(refusal.value)
        url = f"{server.url}?password=hunter2"
        f, store = counting_in(url), Store(url)
        assert is_cached(f)
        source = f"print(__import__('pickle').loads({pickle.dumps(store)!r}).stats().entries)"
        project = Project(folder, "")
        assert project.run(source, CACHECORE_STORE=url) == "1"
        assert FailedPreconditionError.__name__ in project.spawn(source).communicate()[1]
        server.kill()
        f(2)
    shown = f"{store!r} {f.cache_parameters()} {pickle.dumps(store)} {caplog.text} {f.explain(1)}"
    assert "hunter" not in shown and server.socket in shown


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("unix:///a@b/socket", "unix:///a@b/socket"),
        ("unix://me:hunter@2@/socket", "unix://me@/socket"),
        ("unix:///socket?password=hunter@2&db=1", "unix:///socket?db=1"),
    ],
)
def test_only_the_password_is_left_out_of_a_location(url, shown):
    assert Store(url).location == shown


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter2@host:port",
        "redis://host?colour=hunter2",
        '"redis://:hunter2@host"',
        *(f"redis://:1{mark}hunter2@host" for mark in "/?#"),
    ],
)
def test_a_malformed_url_is_refused(url):
    with pytest.raises(InvalidArgumentError) as refusal:
        Store(url)
    assert "hunter2" not in str(refusal.value)


def test_it_needs_a_secret(monkeypatch):
    monkeypatch.delenv("CACHECORE_SECRET")
    with pytest.raises(InvalidArgumentError, match="CACHECORE_SECRET"):
        Store("unix:///nowhere")


def test_the_listener_ends_with_its_store(server):
    counting_in(server.url)(1)
    assert server.client.pubsub_channels()
    eventually(lambda: (gc.collect(), time.sleep(0.1), not server.client.pubsub_channels())[2])
