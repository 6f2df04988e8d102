"""A function with captured inputs, run in steps."""

import array
import copy
import functools
import logging
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView, Sequence
from concurrent.futures import Executor, Future
from typing import Any

from cachecore import _core
from cachecore._base.checks import check_callable, check_text, wrong_type
from cachecore._cancellation import CancellationManager
from cachecore._functions.runner import NestingRunner, after_the_call
from cachecore._functions.step import Step, current_step, step_ids
from cachecore._mixins import Closing, StaysInProcess
from cachecore._process.exit import program_end
from cachecore._process.fork import load
from cachecore.function_library_runtime import FunctionLibraryRuntime

__all__ = ["CapturedFunction", "IteratorContext"]

# Made on first use. `setdefault` settles a race without a lock, which a fork could leave held.
_default_lib: dict[None, FunctionLibraryRuntime] = {}
_DEFAULT_RUNNER = NestingRunner()
_logger = logging.getLogger("cachecore")


class IteratorContext(_core.IteratorContext, StaysInProcess):
    """Where a CapturedFunction finds named functions, and threads for `run_async`.

    Parameters
    ----------
    lib : FunctionLibraryRuntime, optional
        The runtime that instantiates named functions. By default, a process-wide one.
    runner : concurrent.futures.Executor, optional
        An executor of threads. By default, a process-wide one, whose calls may wait for further
        calls that they start on it.
    function_library : mapping, optional
        Definitions by name, which are tried before those registered with `lib`.

    Examples
    --------
    >>> ctx = IteratorContext(function_library={"scale": lambda factor: lambda x: factor * x})
    >>> with CapturedFunction("scale", attrs={"factor": 2}) as double:
    ...     double.run(ctx, [21])
    42
    """

    __slots__ = ("__weakref__", "_runner")
    _send_instead = "the names and definitions"

    def __init__(
        self,
        lib: FunctionLibraryRuntime | None = None,
        *,
        runner: Executor | None = None,
        function_library: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        if runner is not None and not isinstance(runner, Executor):
            raise wrong_type("runner", "a concurrent.futures.Executor", runner)
        if function_library is not None and not isinstance(function_library, Mapping):
            raise wrong_type("function_library", "a mapping", function_library)
        if lib is None and not _default_lib:
            _default_lib.setdefault(None, FunctionLibraryRuntime())
        self._attach(_default_lib[None] if lib is None else lib, function_library)
        self._runner = _DEFAULT_RUNNER if runner is None else runner

    @property
    def runner(self) -> Executor:
        """The executor that `run_async` uses."""
        return self._runner

    @property
    def function_library(self) -> Mapping[str, Callable[..., Any]] | None:
        """Definitions by name that are tried before those registered with `lib`, or None."""
        return self._overlay


@_core.adopt_methods("run", "run_with_borrowed_args")
class CapturedFunction(_core.CapturedFunction, Closing):
    """A function together with inputs that are passed after the arguments of each call.

    Each call is a *step*, with resources and a cancellation flag of its own: see `current_step`.
    The first call that gets as far as the function binds it to that context's runtime. Leaving a
    `with` block closes it.

    If a call returns a new generator or coroutine, that runs in a step of its own, which lasts
    until it has finished or is closed or dropped.

    Parameters
    ----------
    func : callable or str
        The function, or a name to instantiate in the context's runtime, with state of its own.
    captured_inputs : iterable, optional
        Each call is `func(*args, *captured_inputs)`. Put a single input in a list: a dict, an array
        or the like is taken apart, with a warning.
    attrs : mapping, optional
        Keyword arguments: for a callable `func` itself, and for a name its definition.
    ret_types : sequence of dtypes, optional
        The dtype that each result must have. A returned tuple counts as several results.

    Examples
    --------
    >>> with CapturedFunction(pow, [2]) as square:
    ...     square.run(IteratorContext(), [7])
    49
    """

    __slots__ = ("_arguments", "_func")

    def __init__(
        self,
        func: str | Callable[..., Any],
        captured_inputs: Iterable[Any] = (),
        *,
        attrs: Mapping[str, Any] | None = None,
        ret_types: Sequence[Any] | None = None,
    ) -> None:
        if isinstance(captured_inputs, str | bytes) or not isinstance(captured_inputs, Iterable):
            raise wrong_type("captured_inputs", "a sequence of inputs", captured_inputs)
        if type(captured_inputs) is not tuple and _looks_like_one_input(captured_inputs):
            warnings.warn(
                f"captured_inputs is a {type(captured_inputs).__name__}, so each item that it "
                "yields becomes an input. Pass a list: [value] to capture it whole, or list(value)",
                stacklevel=2,
            )
        if attrs is not None and not isinstance(attrs, Mapping):
            raise wrong_type("attrs", "a mapping", attrs)
        attrs = dict(attrs or {})
        for attr in attrs:
            check_text(attr, "each name in attrs")
        target: str | Callable[..., Any]
        if isinstance(func, str):
            _, _, target, *_ = _core.instance_key(func, attrs, None)  # Also checks the attrs.
            attrs = copy.deepcopy(attrs)
        elif callable(func):
            target = functools.partial(func, **attrs) if attrs else func
        else:
            raise wrong_type("func", "callable, or the name of a function", func)
        check = None
        if ret_types is not None:
            check = load("cachecore._functions.return_types").ReturnTypes(ret_types)  # With NumPy.
            ret_types = check.dtypes
        self._capture(target, tuple(captured_inputs), attrs, check, CancellationManager(), Step)
        self._func = func
        self._arguments: dict[str, Any] = {"attrs": attrs, "ret_types": ret_types}

    @staticmethod
    def generate_step_id() -> int:
        """A negative number that no other step in this process has."""
        return next(step_ids)

    def run_async(
        self,
        ctx: IteratorContext,
        args: list[Any],
        done: Callable[["Future[Any]"], object] | None = None,
    ) -> "Future[Any]":
        """Start `run` on a thread of the context's runner, and return without waiting.

        Its step is also cancelled with the step that started it, and when the program ends.

        Parameters
        ----------
        ctx : IteratorContext
            Where the function runs. All calls must give contexts with the same `lib`.
        args : list
            The call's arguments. The list is emptied once the runner has accepted the call, and
            kept if the call is refused before that, as by a closed function.
        done : callable, optional
            `done(future)` is called once, after the step's resources have been disposed.

        Returns
        -------
        concurrent.futures.Future
            It gets the result, or any error that `run` would raise.

        Examples
        --------
        >>> with CapturedFunction(pow, [2]) as square:
        ...     square.run_async(IteratorContext(), [7]).result()
        49
        """
        check_callable(done, "done", optional=True)
        future: Future[Any] = Future()
        if done is not None:
            future.add_done_callback(functools.partial(_call_done, done))
        try:
            if not isinstance(ctx, IteratorContext):
                raise wrong_type("ctx", "an IteratorContext", ctx)
            if not isinstance(args, list | tuple):
                raise wrong_type("args", "a list or a tuple", args)
            self._check_context(ctx)
            _AsyncCall(self, ctx, future).submit(args)
        except Exception as error:
            future.set_exception(error)
        return future

    def close(self) -> None:
        """Cancel the running steps and refuse new calls, with `FailedPreconditionError`.

        The steps that those have started are cancelled too. It does not wait. A named function's
        instance is disposed when its last call has ended.
        """
        self._close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {getattr(self, '_func', None)!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # The copy is bound to no runtime yet.
        return functools.partial(type(self), **self._arguments), (self._func, self.captured_inputs)


def _looks_like_one_input(inputs: Iterable[Any]) -> bool:
    if isinstance(inputs, bytearray | memoryview | array.array):
        return True
    return not isinstance(inputs, Sequence | Iterator | MappingView)


def _call_done(done: Callable[["Future[Any]"], object], future: "Future[Any]") -> None:
    try:
        done(future)
    except Exception:
        raise  # The future logs it.
    except BaseException:
        # Any other would keep the future's later callbacks from running, and nobody would see it.
        if threading.current_thread() is threading.main_thread():
            raise
        _logger.exception("the done callback of run_async failed")
    finally:
        del future  # If `done` raised the future's own error, its traceback holds this frame.


class _AsyncCall:
    """Lets go of the arguments before it completes the future, and of everything after."""

    def __init__(self, function: CapturedFunction, ctx: IteratorContext, future: "Future[Any]"):
        self.runner = ctx.runner
        self.args: list[Any] = []
        self.scope: tuple[CancellationManager, ...] = (program_end(),)
        if _core.is_in_step():
            self.scope += (current_step().cancellation_manager,)
        # Taken by whichever comes first: the call, or the news that the runner won't make it.
        self.pending = {None: (function, ctx, future)}

    def submit(self, args: list[Any]) -> None:
        self.args.extend(args)
        try:
            if isinstance(args, list):
                args.clear()
            self.runner.submit(self.run).add_done_callback(self.after_runner)
        except BaseException as error:
            # A runner may fail, or be interrupted, after it has queued the call.
            if self.pending.pop(None, None) is not None:
                if isinstance(args, list):
                    args[:] = self.args
                self.args.clear()
                raise
            if not isinstance(error, Exception):
                raise

    def run(self) -> None:
        if (call := self.pending.pop(None, None)) is None:
            return
        function, ctx, future = call
        del call
        if not future.set_running_or_notify_cancel():
            self.args.clear()
            return
        try:
            result = _core.call_in_scope(self.scope, function.run, ctx, self.args)
        except BaseException as error:
            self.args.clear()
            with after_the_call():
                future.set_exception(error)
            del future  # The error's traceback holds this frame.
        else:
            with after_the_call():
                future.set_result(result)

    def after_runner(self, submitted: "Future[None]") -> None:
        if (call := self.pending.pop(None, None)) is None:
            return
        _, _, future = call
        self.args.clear()
        if submitted.cancelled():
            future.cancel()
        if future.set_running_or_notify_cancel():
            future.set_exception(submitted.exception())
