"""What happens to held values and running calls when the program ends."""

import multiprocessing

import pytest
from marks import needs_fork
from subjects import BudgetedPool, Pool, each
from support import run_script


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


@pytest.mark.parametrize("error", ["asyncio.CancelledError", "SystemExit"])
def test_a_callback_that_raises_does_not_cut_the_wait_short(error):
    output = run_script(
        f"""
        import asyncio, atexit, threading, time
        import cachecore

        registered, cancelled = threading.Event(), threading.Event()

        def callback():
            cancelled.set()
            raise {error}

        def body():
            cachecore.current_step().cancellation_manager.register_callback(callback)
            registered.set()
            cancelled.wait()
            time.sleep(0.1)
            print("ended")

        cachecore.CapturedFunction(body).run_async(cachecore.IteratorContext(), [])
        registered.wait()
        atexit.register(print, "exit handler")
        """,
        quiet=False,
    )
    assert output == "ended\nexit handler\n"


def test_unfinished_generators_end_in_a_whole_interpreter_unless_a_daemon_has_them():
    output = run_script("""
        import threading
        import cachecore

        def say(text):
            import colorsys
            with open(colorsys.__file__):
                print(text)

        def body(label):
            cachecore.current_step().container.lookup_or_create("r", lambda: f"{label}'s", say)
            try:
                yield
            finally:
                say(label)

        def daemon(items):
            next(items)
            resumed.set()
            threading.Event().wait()

        ctx, resumed = cachecore.IteratorContext(), threading.Event()
        ctx.lib.register("body", lambda: body, dispose=lambda _: say("instance"))
        named = cachecore.CapturedFunction("body").run(ctx, ["named"])
        plain = cachecore.CapturedFunction(body).run(ctx, ["plain"])
        busy = cachecore.CapturedFunction(body).run(ctx, ["busy"])
        next(named), next(plain)
        threading.Thread(target=daemon, args=[busy], daemon=True).start()
        resumed.wait()
    """)
    assert output.split() == ["plain", "plain's", "named", "named's", "instance"]


@needs_fork
def test_a_forked_worker_ends_only_its_own_generators():
    output = run_script("""
        import multiprocessing
        import cachecore

        def body(label):
            cachecore.current_step().container.lookup_or_create("r", lambda: label, print)
            try:
                yield
            finally:
                print("closed")

        def start(label):
            kept.append(cachecore.CapturedFunction(body).run(cachecore.IteratorContext(), [label]))
            next(kept[-1])

        kept = []
        start("parent's")
        worker = multiprocessing.get_context("fork").Process(target=start, args=["worker's"])
        worker.start()
        worker.join()
    """)
    assert output.split() == ["closed", "worker's", "closed", "parent's"]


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


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize("background", [False, True])
def test_a_lease_that_ends_while_modules_are_taken_apart_is_disposed(kind, background):
    output = run_script(f"""
        import cachecore

        {kind} dispose(kernel):
            print("disposed", kernel)

        def serve():
            with cachecore.KernelPool(str, dispose=dispose, background={background}).lease("a"):
                yield

        unfinished = serve()
        next(unfinished)
    """)
    assert output == "disposed a\n"


def test_a_passing_lack_of_threads_does_not_cancel_later_calls():
    output = run_script("""
        import threading
        import cachecore

        def refuse(thread):
            raise RuntimeError("can't start new thread")

        def is_cancelled():
            return cachecore.current_step().cancellation_manager.is_cancelled()

        ctx, function = cachecore.IteratorContext(), cachecore.CapturedFunction(is_cancelled)
        start, threading.Thread.start = threading.Thread.start, refuse
        print(function.run_async(ctx, []).exception())
        threading.Thread.start = start
        print(function.run_async(ctx, []).result())
    """)
    assert output == "can't start new thread\nFalse\n"
