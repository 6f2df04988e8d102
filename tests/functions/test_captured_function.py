import operator
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import (
    PATIENCE,
    Background,
    Gate,
    Thing,
    await_waiters,
    collector_off,
    on_threads,
    run_script,
)

from cachecore import (
    CancellationManager,
    CapturedFunction,
    FunctionLibraryRuntime,
    IteratorContext,
    current_step,
)
from cachecore.data import Dataset
from cachecore.errors import (
    FailedPreconditionError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
)

RUNS = {
    "run": CapturedFunction.run,
    "borrowed": CapturedFunction.run_with_borrowed_args,
    "async": lambda function, ctx, args: function.run_async(ctx, args).result(PATIENCE),
}
each_way = pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)


@pytest.fixture
def ctx():
    return IteratorContext(FunctionLibraryRuntime())


@each_way
def test_arguments_come_before_captured_inputs(run, ctx):
    function = CapturedFunction(lambda *args, k: (args, k), range(20), attrs={"k": 1})
    assert run(function, ctx, ["a"]) == (("a", *range(20)), 1)
    assert function.captured_inputs == tuple(range(20))


@each_way
def test_only_a_borrowed_list_is_left_alone(run, ctx):
    args = [1]
    assert run(CapturedFunction(lambda x: x + 1), ctx, args) == 2
    assert args == ([1] if run is RUNS["borrowed"] else [])


@pytest.mark.parametrize("way", ["run", "async"])
@pytest.mark.parametrize("function", [id, int])
def test_no_argument_outlives_the_call(ctx, way, function):
    with collector_off():
        args = [Thing()]
        argument = weakref.ref(args[0])
        try:
            outcome = RUNS[way](CapturedFunction(function), ctx, args)
        except TypeError as error:
            outcome = error
        assert argument() is None
        assert isinstance(outcome, int if function is id else TypeError)


def test_a_function_may_empty_a_borrowed_list(ctx):
    args = [lambda *rest: (args.clear(), rest)[1], str(10**30)]
    function = CapturedFunction(operator.call)
    assert function.run_with_borrowed_args(ctx, args) == (str(10**30),)


@each_way
def test_a_named_function_gets_state_of_its_own_and_is_released(run, ctx):
    disposed = []
    ctx.lib.register(
        "count", lambda start: iter(range(start, 99)).__next__, dispose=disposed.append
    )
    first, second = (CapturedFunction("count", attrs={"start": 5}) for _ in range(2))
    assert [run(function, ctx, []) for function in (first, first, second)] == [5, 6, 5]
    first.close()
    first.close()
    with pytest.raises(FailedPreconditionError):
        run(first, ctx, [])
    assert (len(disposed), ctx.lib.stats().entries) == (1, 1)


def test_dropping_a_function_releases_its_instance(ctx):
    ctx.lib.register("f", lambda: int)
    assert CapturedFunction("f").run(ctx, []) == 0
    assert ctx.lib.stats().entries == 0


def test_concurrent_first_calls_share_one_instance(ctx):
    ctx.lib.register("f", lambda: (await_waiters(3), Thing())[1])
    with CapturedFunction("f") as function:
        assert len(set(on_threads(4, lambda _: function.run(ctx, [])))) == 1
    assert ctx.lib.stats().entries == 0


@each_way
def test_only_a_successful_instantiation_binds_the_runtime(run, ctx):
    function = CapturedFunction("f")
    with pytest.raises(NotFoundError):
        run(function, ctx, [])
    other = IteratorContext(FunctionLibraryRuntime(), function_library={"f": lambda: int})
    assert run(function, other, []) == 0
    with pytest.raises(InternalError):
        run(function, ctx, [])


def test_close_cancels_a_running_call_and_disposes_when_it_ends(ctx):
    gate, disposed, cancelled = Gate(), [], threading.Event()

    def body():
        manager = current_step().cancellation_manager
        manager.register_callback(cancelled.set)
        return gate.pass_through(manager).is_cancelled()

    ctx.lib.register("f", lambda: body, dispose=disposed.append)
    function = CapturedFunction("f")
    call = Background(function.run, ctx, [])
    gate.await_entry()
    function.close()
    assert (cancelled.is_set(), disposed) == (True, [])
    gate.open()
    assert (call.result(), disposed) == (True, [body])


@pytest.mark.parametrize(
    ("result", "ret_types", "problem"),
    [
        (np.float32(1), [np.float32], None),
        ((1.0, "ab", np.zeros(2, bool)), (float, str, "bool"), None),
        (None, [], None),
        ([1.0, 2.0], [float, float], None),
        (1.0, [np.float32], "float64"),
        ((1.0, b""), [float, str], "result 1"),
        ([[1.0], []], [float], "object"),
        ((1.0, 2.0), [float], "2 results"),
        (1.0, [float, float], "1 results"),
    ],
)
def test_ret_types(ctx, result, ret_types, problem):
    function = CapturedFunction(lambda: result, ret_types=ret_types)
    if problem is None:
        assert function.run(ctx, []) is result
    else:
        with pytest.raises(InvalidArgumentError, match=problem):
            function.run(ctx, [])


@each_way
@pytest.mark.parametrize("error", [None, KeyError, KeyboardInterrupt])
def test_the_container_is_cleaned_however_the_call_ends(run, ctx, error):
    disposed, steps = [], []

    def body():
        steps.append(current_step())
        for name in "aba":
            steps[0].container.lookup_or_create(name, name.upper, disposed.append)
        if error:
            raise error

    if error:
        with pytest.raises(error):
            run(CapturedFunction(body), ctx, [])
    else:
        run(CapturedFunction(body), ctx, [])
    assert disposed == ["B", "A"]
    with pytest.raises(FailedPreconditionError):
        steps[0].container.lookup_or_create("c", Thing)
    with pytest.raises(FailedPreconditionError):
        current_step()


def test_nested_and_concurrent_calls_each_see_their_own_step(ctx):
    inner, together = CapturedFunction(current_step), threading.Barrier(4)

    def body():
        before = current_step()
        together.wait(PATIENCE)
        nested = inner.run(ctx, [])
        assert current_step() is before
        return before.id, nested.id

    outer = CapturedFunction(body)
    ids = [number for pair in on_threads(4, lambda _: outer.run(ctx, [])) for number in pair]
    ids.append(CapturedFunction.generate_step_id())
    assert len(set(ids)) == 9
    assert max(ids) < 0


def test_a_finished_step_is_not_kept_or_cancelled(ctx):
    function = CapturedFunction(lambda: current_step().cancellation_manager)
    manager = function.run(ctx, [])
    function.close()
    assert not manager.is_cancelled()


def test_done_is_called_once_after_the_clean_up(ctx):
    events, finished = [], threading.Event()

    def done(future):
        events.append(future.result())
        finished.set()

    function = CapturedFunction(
        lambda: current_step().container.lookup_or_create(
            "r", int, lambda _: events.append("clean")
        )
    )
    function.run_async(ctx, [], done)
    assert finished.wait(PATIENCE)
    assert events == ["clean", 0]


def test_run_async_reports_bad_arguments_and_a_dead_runner_through_its_future(ctx):
    runner, done, args = ThreadPoolExecutor(1), [], [1]
    runner.shutdown()
    function = CapturedFunction(int)
    requests = [(None, []), (ctx, None), (IteratorContext(runner=runner), args)]
    futures = [function.run_async(*request, done.append) for request in requests]
    assert [type(future.exception(0)) for future in futures] == [TypeError, TypeError, RuntimeError]
    assert (done, args) == (futures, [1])


@pytest.mark.parametrize("by_runner", [False, True])
def test_a_queued_call_can_be_cancelled(by_runner):
    gate, calls = Gate(), []
    with ThreadPoolExecutor(1) as runner:
        runner.submit(gate.pass_through)
        gate.await_entry()
        future = CapturedFunction(calls.append).run_async(IteratorContext(runner=runner), [1])
        if by_runner:
            runner.shutdown(wait=False, cancel_futures=True)
        else:
            future.cancel()
        gate.open()
    assert (future.cancelled(), calls) == (True, [])


def test_a_function_pickles_unbound(ctx):
    function = CapturedFunction(round, [1], attrs={}, ret_types=[float])
    function.run(ctx, [1.0])
    twin = pickle.loads(pickle.dumps(function))
    assert twin.run(IteratorContext(), [1.26]) == 1.3
    with pytest.raises(InvalidArgumentError):
        twin.run(IteratorContext(), [1])


def test_cancellation_callbacks_run_once_unless_withdrawn(caplog):
    manager, calls = CancellationManager(), []
    manager.register_callback(lambda: 1 / 0)
    kept = manager.register_callback(lambda: calls.append("kept"))
    assert manager.deregister_callback(manager.register_callback(lambda: calls.append("no")))
    manager.start_cancel()
    manager.start_cancel()
    manager.register_callback(lambda: calls.append("late"))
    assert (calls, manager.deregister_callback(kept)) == (["kept", "late"], False)
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError]


def test_ret_types_may_be_another_frameworks(ctx):
    torch = pytest.importorskip("torch")
    function = CapturedFunction(lambda x: x, ret_types=[torch.float32])
    assert function.run(ctx, [torch.ones(())]) == 1
    for other in (torch.ones((), dtype=torch.int8), np.float32(1)):
        with pytest.raises(InvalidArgumentError, match=r"torch\.float32"):
            function.run(ctx, [other])


def test_ret_types_without_a_length_or_unit_take_any(ctx):
    function = CapturedFunction(lambda *results: results, ret_types=[str, bytes, np.datetime64])
    texts = [np.array(["a", "bc"], dtype) for dtype in (str, object)]
    if hasattr(np.dtypes, "StringDType"):
        texts.append(np.array(["a"], np.dtypes.StringDType()))
    rest = [np.array([b"a"], object), np.datetime64(1, "s")]
    for text in texts:
        assert function.run(ctx, [text, *rest])[0] is text
    for other in np.array(["a", 1], object), np.array([b"a"], object):
        with pytest.raises(InvalidArgumentError, match="result 0"):
            function.run(ctx, [other, *rest])
    with pytest.raises(InvalidArgumentError, match="result 0"):
        CapturedFunction(np.datetime64, [1, "s"], ret_types=["M8[ms]"]).run(ctx, [])


@pytest.mark.parametrize("inputs", [{"w": 1}, np.ones((5, 3)), {1, 2}, bytearray(b"ab")], ids=type)
def test_inputs_that_look_like_one_value_are_taken_apart_with_a_warning(inputs):
    with pytest.warns(UserWarning, match="Pass a list") as caught:
        function = CapturedFunction(print, inputs)
    assert (len(function.captured_inputs), caught[0].filename) == (len(inputs), __file__)


@pytest.mark.filterwarnings("error")
def test_sequences_and_iterators_of_inputs_give_no_warning():
    for inputs in [0], (0,), range(1), iter([0]), {"w": 0}.values():
        assert CapturedFunction(print, inputs).captured_inputs == (0,)


@pytest.mark.parametrize("way", ["run", "async"])
@pytest.mark.parametrize("obstacle", ["closed", "closed runtime", "runtime", "definition"])
def test_a_call_that_is_refused_keeps_its_arguments(ctx, way, obstacle):
    ctx.lib.register("f", lambda: abs)
    function, args = CapturedFunction("f"), [-1]
    function.run(ctx, [0])
    if obstacle == "runtime":
        ctx = IteratorContext()
    elif obstacle == "definition":
        ctx = IteratorContext(ctx.lib, function_library={"f": lambda: int})
    else:
        (function if obstacle == "closed" else ctx.lib).close()
    with pytest.raises(FailedPreconditionError if "closed" in obstacle else InternalError):
        RUNS[way](function, ctx, args)
    assert args == [-1]


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_runner_that_fails_after_queueing_a_call_does_not_make_it(error):
    queued, calls, args = [], [], [1]

    class Failing(ThreadPoolExecutor):
        def submit(self, job):
            queued.append(job)
            raise error

    with pytest.raises(error):
        RUNS["async"](CapturedFunction(calls.append), IteratorContext(runner=Failing()), args)
    queued[0]()
    assert (args, calls) == ([1], [])


@each_way
def test_another_overlay_is_refused_only_if_it_changes_the_definition(run, ctx):
    def within(**overlay):
        return IteratorContext(ctx.lib, function_library=overlay)

    def definition():
        return int

    function = CapturedFunction("f")
    for same in within(f=definition), within(f=definition, g=id), within(), ctx:
        assert run(function, same, []) == 0
    ctx.lib.register("f", lambda: float)
    for other in within(f=lambda: float), within(), ctx:
        with pytest.raises(InternalError, match="another definition"):
            run(function, other, [])


def test_a_pipeline_is_refused_another_definition_too(ctx):
    ctx.lib.register("f", lambda: abs)
    dataset = Dataset.range(1).map(CapturedFunction("f"))
    assert list(dataset.make_iterator(ctx)) == [0]
    with pytest.raises(InternalError, match="another definition"):
        dataset.make_iterator(IteratorContext(ctx.lib, function_library={"f": lambda: str}))


@pytest.mark.parametrize("divisor", [1, 0])
def test_a_chain_of_done_callbacks_stays_in_one_bounded_pool(divisor):
    ctx, threads, finished = IteratorContext(), [], threading.Event()

    def link():
        threads.append(threading.current_thread())
        return 1 / divisor

    def follow(_):
        return function.run_async(ctx, [], follow) if len(threads) < 100 else finished.set()

    with CapturedFunction(link) as function:
        follow(None)
        assert finished.wait(PATIENCE)
    assert len(set(threads)) <= 32


def test_calls_on_the_default_runner_may_wait_for_nested_ones():
    output = run_script("""
        import threading, time
        from cachecore import CapturedFunction, IteratorContext

        def descend(depth):
            return depth and 1 + function.run_async(ctx, [depth - 1]).result(20)

        ctx, function = IteratorContext(), CapturedFunction(descend)
        futures = [function.run_async(ctx, [3]) for _ in range(100)]
        print({future.result() for future in futures}, function.run(ctx, [50]))
        while threading.active_count() > 33:  # Only the outermost pool keeps its threads.
            time.sleep(0.01)
    """)
    assert output == "{3} 50\n"
