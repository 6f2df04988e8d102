"""A function with captured inputs, run in steps."""

import copy
import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any

from cachecore import _core
from cachecore._cancellation import CancellationManager
from cachecore._checks import check_callable, check_text, wrong_type
from cachecore._mixins import Closing, StaysInProcess
from cachecore._step import step_ids
from cachecore.function_library_runtime import FunctionLibraryRuntime

__all__ = ["CapturedFunction", "IteratorContext"]

# Made on first use. `setdefault` settles a race without a lock, which a fork could leave held.
_default_lib: dict[None, FunctionLibraryRuntime] = {}
_default_runner: dict[None, Executor] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_default_runner.clear)


class IteratorContext(_core.IteratorContext, StaysInProcess):
    """Where a CapturedFunction finds named functions, and threads for `run_async`.

    Parameters
    ----------
    lib : FunctionLibraryRuntime, optional
        The runtime that instantiates named functions. By default, a process-wide one.
    runner : concurrent.futures.Executor, optional
        An executor of threads. By default, a process-wide one.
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
        self._runner = runner

    @property
    def runner(self) -> Executor:
        """The executor that `run_async` uses."""
        if self._runner is not None:
            return self._runner
        if not _default_runner:
            _default_runner.setdefault(None, ThreadPoolExecutor(thread_name_prefix="cachecore"))
        return _default_runner[None]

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

    Parameters
    ----------
    func : callable or str
        The function, or a name to instantiate in the context's runtime, with state of its own.
    captured_inputs : iterable, optional
        Each call is `func(*args, *captured_inputs)`.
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

    __slots__ = ("_arguments", "_cancellation", "_func")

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
            from cachecore._return_types import ReturnTypes  # Loads NumPy.

            check = ReturnTypes(ret_types)
            ret_types = check.dtypes
        cancellation = CancellationManager()
        self._capture(target, tuple(captured_inputs), attrs, check, cancellation)
        self._func = func
        self._arguments: dict[str, Any] = {"attrs": attrs, "ret_types": ret_types}
        self._cancellation = cancellation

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

        Parameters
        ----------
        ctx : IteratorContext
            Where the function runs. All calls must give contexts with the same `lib`.
        args : list
            The call's arguments. The list is emptied once the runner has accepted the call.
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
            future.add_done_callback(done)
        try:
            if not isinstance(ctx, IteratorContext):
                raise wrong_type("ctx", "an IteratorContext", ctx)
            if not isinstance(args, list | tuple):
                raise wrong_type("args", "a list or a tuple", args)
            _AsyncCall(self, ctx, future).submit(args)
        except Exception as error:
            future.set_exception(error)
        return future

    def close(self) -> None:
        """Cancel the running steps and refuse new calls, with `FailedPreconditionError`.

        It does not wait. A named function's instance is disposed when its last call has ended.
        """
        try:
            self._close()
        finally:
            if hasattr(self, "_cancellation"):
                self._cancellation.start_cancel()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {getattr(self, '_func', None)!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # The copy is bound to no runtime yet.
        return functools.partial(type(self), **self._arguments), (self._func, self.captured_inputs)


class _AsyncCall:
    """Lets go of the arguments before it completes the future, and of everything after."""

    def __init__(self, function: CapturedFunction, ctx: IteratorContext, future: "Future[Any]"):
        self.runner = ctx.runner
        self.args: list[Any] = []
        # Emptied by whichever comes first: the call, or the news that the runner won't make it.
        self.pending = [(function, ctx, future)]

    def submit(self, args: list[Any]) -> None:
        self.args.extend(args)
        if isinstance(args, list):
            args.clear()
        try:
            self.runner.submit(self.run).add_done_callback(self.after_runner)
        except Exception:
            if isinstance(args, list):
                args.extend(self.args)
            self.args.clear()
            raise

    def run(self) -> None:
        function, ctx, future = self.pending.pop()
        if not future.set_running_or_notify_cancel():
            self.args.clear()
            return
        try:
            result = function.run(ctx, self.args)
        except BaseException as error:
            self.args.clear()
            future.set_exception(error)
            del future  # The error's traceback holds this frame.
        else:
            future.set_result(result)

    def after_runner(self, submitted: "Future[None]") -> None:
        if not self.pending:
            return
        _, _, future = self.pending.pop()
        self.args.clear()
        if submitted.cancelled():
            future.cancel()
        if future.set_running_or_notify_cancel():
            future.set_exception(submitted.exception())
