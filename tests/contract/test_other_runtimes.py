"""Under gevent's monkey-patching, and in Celery's workers."""

import pytest
from marks import needs_fork
from support import run_script


@pytest.mark.parametrize("patches_first", [False, True])
def test_greenlets_wait_for_each_other_as_threads_do(patches_first):
    pytest.importorskip("gevent")
    run_script(f"""
        from gevent import monkey
        if {patches_first}:
            monkey.patch_all()
        from cachecore import Cache, KernelPool, errors, memoize
        monkey.patch_all()
        import gevent, gevent.event

        builds, removed = [], gevent.event.Event()

        def build(key="k"):
            builds.append(key)
            gevent.sleep(0.01)
            return key

        def builds_for_a_crowd(call):
            builds.clear()
            gevent.joinall([gevent.spawn(call) for _ in range(10)], raise_error=True)
            return len(builds)

        def use(pool):
            with pool.lease("k"):
                gevent.sleep(0.01)

        cache = Cache(ttl=60, background=True, on_remove=lambda *_: removed.set())
        shared = KernelPool(build, idle_ttl=60, background=True)
        copies = KernelPool(build, copies=2)
        assert builds_for_a_crowd(lambda: cache.get_or_create("k", build)) == 1
        assert builds_for_a_crowd(memoize(build)) == 1
        assert builds_for_a_crowd(lambda: use(shared)) == 1
        assert builds_for_a_crowd(lambda: use(copies)) == 2
        cache.set("brief", 1, ttl=0.01)
        assert removed.wait(20)

        def too_many():
            try:
                with copies.lease("k"), copies.lease("k"), copies.lease("k"):
                    pass
            except errors.ResourceExhaustedError:
                return "refused"

        assert gevent.spawn(too_many).get() == "refused"
    """)


@needs_fork
def test_a_celery_worker_runs_a_memoized_task_and_disposes_as_it_ends():
    pytest.importorskip("celery")
    source = """
        import os, pathlib, signal
        from celery import Celery, signals
        from cachecore import KernelPool, memoize

        app = Celery(broker="memory://")
        pool = KernelPool(pathlib.Path, dispose=pathlib.Path.touch)

        @app.task
        @memoize
        def serve(name):
            pool.lease(name).release()
            os.kill(os.getppid(), signal.SIGTERM)

        signals.worker_ready.connect(lambda **_: serve.delay("disposed"), weak=False)
        try:
            app.worker_main(["--quiet", "worker", "--pool=prefork", "--concurrency=1"])
        finally:
            print(os.listdir(), file=open(1, "w", closefd=False), flush=True)
    """
    assert "'disposed'" in run_script(source, quiet=False)
