"""What happens to held values and running calls when the program ends."""

import multiprocessing

import pytest
from subjects import BudgetedPool, Pool, each
from support import needs_fork, run_script


@each("disposes", but=(Pool, BudgetedPool))
def test_values_outlast_every_exit_handler_and_are_disposed_in_a_whole_interpreter(kind):
    output = run_script(f"""
        import atexit
        atexit.register(lambda: print("older", subject.get("key", None).label))
        import subjects
        from support import Thing
        atexit.register(lambda: print("newer", subject.get("key", None).label))

        def dispose(value):
            import colorsys
            with open(colorsys.__file__):
                print("disposed", value.label)

        subject = subjects.{kind.__name__}(dispose=dispose)
        subject.get("key", lambda: Thing(1))
    """)
    assert output == "newer 1\nolder 1\ndisposed 1\n"


def test_instances_of_the_default_runtime_go_after_the_kernels_that_use_them():
    output = run_script("""
        import cachecore

        segment = cachecore.OpSegment(dispose=lambda text: function.run(ctx, [text]))
        segment.keep_alive("session", 1000)
        segment.find_or_create("session", "node", lambda: "kernel")
        ctx, function = cachecore.IteratorContext(), cachecore.CapturedFunction("print")
        ctx.lib.register("print", lambda: print, dispose=lambda body: body("instance"))
        function.run(ctx, ["first"])
    """)
    assert output == "first\nkernel\ninstance\n"


def test_a_failed_dispose_keeps_no_other_from_running_and_an_async_one_is_awaited():
    output = run_script(
        """
        import asyncio, sys
        import cachecore

        async def close(name):
            await asyncio.sleep(0.01)
            print(name)

        segments = [cachecore.OpSegment(dispose=f) for f in (print, close, sys.exit, int)]
        for index, segment in enumerate(segments):
            segment.add_hold("session")
            segment.find_or_create("session", "node", lambda: f"kernel {index}")
        """,
        quiet=False,
    )
    assert output == "kernel 1\nkernel 0\n"


def test_a_held_kernel_gives_back_its_lease_from_a_pool_that_has_closed():
    output = run_script("""
        import cachecore

        segment = cachecore.OpSegment(dispose=cachecore.Lease.release)
        pool = cachecore.KernelPool(str, dispose=print)
        segment.add_hold("session")
        segment.find_or_create("session", "node", lambda: pool.lease("model"))
    """)
    assert output == "model\n"


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_worker_disposes_what_it_built_once_its_threads_have_ended(method):
    output = run_script(f"""
        import multiprocessing, threading
        import cachecore

        segment = cachecore.OpSegment(dispose=lambda name: print(name, flush=True))

        def build(name):
            segment.add_hold("session")
            segment.find_or_create("session", name, lambda: name)

        def work():
            threading.Thread(target=lambda: (threading.main_thread().join(), build("late"))).start()

        if __name__ == "__main__":
            build("parent's")
            worker = multiprocessing.get_context("{method}").Process(target=work)
            worker.start()
            worker.join()
    """)
    assert output == "late\nparent's\n"


@pytest.mark.parametrize("runner", ["None", "ThreadPoolExecutor(1)"])
def test_async_calls_are_cancelled_and_waited_for(runner):
    output = run_script(f"""
        import atexit, time
        from concurrent.futures import ThreadPoolExecutor
        import cachecore

        ended = []

        def poll():
            while not cachecore.current_step().cancellation_manager.is_cancelled():
                time.sleep(0.001)
            time.sleep(0.01)
            ended.append(True)

        ctx, inner = cachecore.IteratorContext(runner={runner}), cachecore.CapturedFunction(poll)
        for function in inner, cachecore.CapturedFunction(lambda: inner.run(ctx, [])):
            function.run_async(ctx, [])
        atexit.register(lambda: print(len(ended)))
    """)
    assert output == "2\n"


@needs_fork
def test_the_end_of_a_worker_does_not_cancel_the_call_that_started_it():
    output = run_script(
        """
        import multiprocessing
        import cachecore

        def body():
            cachecore.current_step().cancellation_manager.register_callback(lambda: print("no"))
            worker = multiprocessing.get_context("fork").Process()
            worker.start()
            worker.join()
            print("joined")

        cachecore.CapturedFunction(body).run_async(cachecore.IteratorContext(), []).result()
    """,
        quiet=False,
    )
    assert output == "joined\n"
