# The docstrings are copies: edit those in _engine/, build, and run .ci/sync_docstrings.py.

import enum
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from contextvars import ContextVar
from functools import _CacheInfo
from types import GenericAlias
from typing import (
    Any,
    Generic,
    Self,
    SupportsComplex,
    SupportsFloat,
    TypeAlias,
    TypeVar,
    final,
    overload,
)

from typing_extensions import disjoint_base

from cachecore._base.stats import Stats
from cachecore._cancellation import CancellationManager
from cachecore._libraries import Rules
from cachecore._libraries.constants import Adapter

_T = TypeVar("_T")
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_Default = TypeVar("_Default")
_Kernel_co = TypeVar("_Kernel_co", covariant=True)
_Number: TypeAlias = complex | SupportsFloat | SupportsComplex
_Attrs: TypeAlias = Mapping[str, Any] | None

def adopt_methods(*names: str) -> Callable[[type[_T]], type[_T]]:
    """A class decorator that makes these inherited Cython methods the class's own."""

def caches() -> list[CacheBase]:
    """List the caches that are alive in this process, oldest first.

    Each has a `name` and `stats()`. The list leaves out `lru_cache` wrappers, tensor stores and
    step containers.

    Examples
    --------
    >>> segment = OpSegment()
    >>> segment in caches()
    True
    """

def instance_key(name: str, attrs: _Attrs, options: InstantiateOptions | None) -> list[Any]:
    """An instance's key as (overlay, state handle, name, *attrs), with containers as lists."""

def cancel_all(managers: Iterable[CancellationManager]) -> None:
    """Set the flags of these managers and their dependents, and only then call the callbacks."""

def add_cancellation_callback(
    manager: CancellationManager, token: object, callback: Callable[[], object]
) -> None: ...
def step_of_this_call(make_step: Callable[[tuple[CancellationManager, ...]], _T]) -> _T: ...
def is_in_step() -> bool: ...
def call_in_scope(
    scope: tuple[CancellationManager, ...], function: Callable[..., _T], *args: Any
) -> _T:
    """Call `function(*args)`, so that these managers can also cancel the steps that it runs."""

def disposes_values(cache: object) -> bool:
    """Whether the cache has more to do with its values than to drop them."""

def dispose_remaining(caches: Iterable[object]) -> None:
    """Empty those of the caches that dispose. They stay open, for finalizers that run later."""

def unfinished_calls() -> list[object]:
    """The generators and coroutines that keep something from being disposed, oldest first."""

def end_calls(calls: Iterable[object], other_threads: set[int | None]) -> None:
    """Close those of the calls that none of these threads is working through."""

@disjoint_base
class CacheBase:
    @property
    def name(self) -> str | None:
        """The label of the cache in metrics, or None if it was given none."""
    def stats(self) -> Stats:
        """The cache's hits, misses, evictions, entries and bytes at this moment, as a `Stats`."""
    def _open(
        self,
        name: str | None,
        *,
        dispose: Callable[[Any], object] | None = None,
        max_count: int | None = None,
        max_bytes: int | None = None,
        ttl: float | None = None,
        listed: bool = True,
        share_errors: bool = False,
        background: bool = False,
    ) -> None: ...

@disjoint_base
class OpSegment(CacheBase):
    def add_hold(self, session_handle: str) -> None:
        """Hold a session, which keeps its kernels alive until the matching `remove_hold`.

        Parameters
        ----------
        session_handle : str
            The session's name. The first hold creates the session.

        Raises
        ------
        FailedPreconditionError
            If the segment is closed.
        """
    def remove_hold(self, session_handle: str) -> None:
        """Drop one hold on a session. The last one disposes its kernels, oldest first.

        An exception from `dispose` goes to the `cachecore` logger.

        Parameters
        ----------
        session_handle : str
            The session's name. If nobody holds it, nothing happens.
        """
    def keep_alive(self, session_handle: str, seconds: float) -> None:
        """Hold a session until it has gone that long without another call to this method.

        A session has at most one such hold, so call it on each request of a client that may vanish.
        A lapse is noticed on the next use of the segment, or on time with `background=True`.

        Parameters
        ----------
        session_handle : str
            The session's name. It is created if nobody holds it.
        seconds : float
            How long from now the hold lasts, whatever an earlier call said. 0 ends it.

        Raises
        ------
        FailedPreconditionError
            If the segment is closed.

        Examples
        --------
        >>> segment = OpSegment()
        >>> segment.keep_alive("client", 60)
        >>> segment.sessions()
        ['client']
        >>> segment.keep_alive("client", 0)
        >>> segment.sessions()
        []
        """
    def sessions(self) -> list[str]:
        """A list of the handles of the sessions that are held, oldest first."""
    def _start(
        self, name: str | None, dispose: Callable[[Any], object] | None, background: bool
    ) -> None: ...
    def _hold(self, session_handle: str) -> AbstractContextManager[None]: ...
    @overload
    async def afind_or_create(
        self,
        session_handle: str,
        node_name: str,
        create_fn: Callable[[], Coroutine[Any, Any, _T]],
    ) -> _T:
        """`find_or_create` for a task. It never blocks the loop, and a hit does not yield to it.

        Tasks and threads that ask together share one build. Cancelling one cancels no other.

        Parameters
        ----------
        session_handle : str
            The name of a session that is held.
        node_name : str
            The kernel's name within the session.
        create_fn : callable
            `create_fn()` builds the kernel, or returns a coroutine that does. Unless it is an
            `async def`, it is called on a worker thread.

        Raises
        ------
        NotFoundError
            If nobody holds the session, or its last hold goes during the build.
        FailedPreconditionError
            If the segment is closed.

        Examples
        --------
        >>> import asyncio
        >>> segment = OpSegment()
        >>> with segment.hold("session"):
        ...     asyncio.run(segment.afind_or_create("session", "queue", list))
        []
        """
    @overload
    async def afind_or_create(
        self,
        session_handle: str,
        node_name: str,
        create_fn: Callable[[], _T],
    ) -> _T:
        """`find_or_create` for a task. It never blocks the loop, and a hit does not yield to it.

        Tasks and threads that ask together share one build. Cancelling one cancels no other.

        Parameters
        ----------
        session_handle : str
            The name of a session that is held.
        node_name : str
            The kernel's name within the session.
        create_fn : callable
            `create_fn()` builds the kernel, or returns a coroutine that does. Unless it is an
            `async def`, it is called on a worker thread.

        Raises
        ------
        NotFoundError
            If nobody holds the session, or its last hold goes during the build.
        FailedPreconditionError
            If the segment is closed.

        Examples
        --------
        >>> import asyncio
        >>> segment = OpSegment()
        >>> with segment.hold("session"):
        ...     asyncio.run(segment.afind_or_create("session", "queue", list))
        []
        """
    def find_or_create(
        self, session_handle: str, node_name: str, create_fn: Callable[[], _T]
    ) -> _T:
        """The session's kernel of that name, which is built if the session has none yet.

        Threads that ask together share one build. Keep a hold for as long as you use the kernel.

        Parameters
        ----------
        session_handle : str
            The name of a session that is held.
        node_name : str
            The kernel's name within the session.
        create_fn : callable
            `create_fn()` builds the kernel. If it raises, nothing is stored.

        Raises
        ------
        NotFoundError
            If nobody holds the session, or its last hold goes during the build. The new kernel is
            then disposed.
        FailedPreconditionError
            If the segment is closed, or `create_fn` returns a coroutine.

        Examples
        --------
        >>> segment = OpSegment()
        >>> with segment.hold("session"):
        ...     queue = segment.find_or_create("session", "queue", list)
        ...     segment.find_or_create("session", "queue", list) is queue
        True
        """
    def close(self) -> None:
        """End all holds, dispose all kernels, and refuse new ones with `FailedPreconditionError`.

        If `dispose` raises, the rest are still disposed, and then the first error is raised.
        """

@disjoint_base
class NativeCache(CacheBase):
    def __len__(self) -> int: ...
    def clear(self) -> None:
        """Drop every value, and keep builds that are running from being stored.

        A value is destroyed now or, if it is pinned, when its last pin goes.

        Raises
        ------
        FailedPreconditionError
            If the cache has been closed.
        """
    def close(self) -> None:
        """Clear the cache for good: `cc_get_or_build` gives `CC_CLOSED` from now on.

        Pins stay valid. Closing again does nothing.
        """

@disjoint_base
class TensorHandleCache(CacheBase):
    def lookup(
        self, value: _Number, dtype: Hashable, ctx: object, device_name: str | None
    ) -> Any | None:
        """The handle that is stored for a constant, or None if there is none.

        Parameters
        ----------
        value : bool, int, float or complex
            A Python or NumPy number. Type and bits count: `1` is not `1.0`, nor `0.0` `-0.0`.
        dtype : hashable
            The type that the value was converted to.
        ctx : object
            The context that the handle belongs to, matched by identity.
        device_name : str or None
            The device that the handle lives on.

        Raises
        ------
        TypeError
            If `value` is not a number, or `dtype` is not hashable.
        """
    def insert(
        self, value: _Number, dtype: Hashable, ctx: object, device_name: str | None, handle: _T
    ) -> _T:
        """Store the handle for a constant, unless it has one already: the first insert wins.

        Parameters
        ----------
        value, dtype, ctx, device_name
            The constant, as for `lookup`. The entry keeps `ctx` alive.
        handle : object
            Anything but None.

        Returns
        -------
        object
            The handle to use: the earlier one if there was one, and otherwise `handle`.

        Raises
        ------
        TypeError
            If `handle` is None, `value` is not a number, or `dtype` is not hashable.
        """
    def clear(self) -> None:
        """Drop every handle."""
    def clear_context(self, ctx: object) -> None:
        """Drop the handles of one context, and with them the cache's references to it.

        It looks at every entry of the cache.

        Parameters
        ----------
        ctx : object
            The very object that was given to `insert`.
        """

@disjoint_base
class EagerContext(CacheBase):
    @property
    def cache(self) -> TensorHandleCache:
        """The TensorHandleCache that holds the constants. Its `clear()` drops them."""
    def constant(self, value: Any, dtype: Any = None, device: Any = None) -> Any:
        """Convert a value as `np.asarray`, `torch.tensor` or `jnp.asarray` would, using the cache.

        Parameters
        ----------
        value : object
            Only plain Python and NumPy numbers are cached. Anything else is converted on each call.
        dtype : dtype, optional
            The result's type. By default, the framework chooses.
        device : device, optional
            Where the result lives. By default, the framework chooses.

        Returns
        -------
        array or tensor
            In NumPy and PyTorch it is the caller's own, and writable. In JAX, callers share it.

        Examples
        --------
        >>> ctx = EagerContext("numpy")
        >>> zero = ctx.constant(0.0)
        >>> zero += 5
        >>> ctx.constant(0.0), ctx.stats().hits
        (array(0.), 1)
        """
    def stats(self) -> Stats:
        """The counts of the context's `cache` at this moment, as a `Stats`."""
    def _attach(self, cache: TensorHandleCache, adapter: Adapter, name: str | None) -> None: ...

@disjoint_base
class SessionState(CacheBase):
    def add_tensor(self, handle: str, tensor: Any) -> None:
        """Keep a tensor until `delete_tensor` drops it.

        Parameters
        ----------
        handle : str
            The name to keep it under.
        tensor : object
            Any object. It is not copied.

        Raises
        ------
        InvalidArgumentError
            If the handle is taken.
        """
    def get_tensor(self, handle: str) -> Any:
        """The tensor that is kept under a handle: the object itself, not a copy.

        Parameters
        ----------
        handle : str
            As given to `add_tensor`.

        Raises
        ------
        InvalidArgumentError
            If no tensor has that handle.
        """
    def delete_tensor(self, handle: str) -> None:
        """Drop a tensor, which frees its handle for another.

        Parameters
        ----------
        handle : str
            As given to `add_tensor`.

        Raises
        ------
        InvalidArgumentError
            If no tensor has that handle.
        """
    def keys(self) -> list[str]:
        """A list of the handles that have a tensor, oldest first."""
    def clear(self) -> None:
        """Drop every tensor. `get_new_id` counts on, so no old handle comes to mean a new one."""
    def get_new_id(self) -> int:
        """A number for a new `TensorAndKey`: 0 on the first call, then 1, and so on."""
    def __len__(self) -> int: ...
    def __contains__(self, handle: str, /) -> bool: ...

@disjoint_base
class TensorStore(CacheBase):
    def empty(self) -> bool:
        """Whether no tensor has been added yet. `save_tensors` removes none."""
    def _add(self, name: str, item: Any) -> None: ...
    def _find(self, name: str) -> Any: ...

@disjoint_base
class InstantiateOptions:
    def __new__(
        cls, *, state_handle: str = "", overlay_lib: Mapping[str, Callable[..., Any]] | None = None
    ) -> Self: ...
    @property
    def state_handle(self) -> str: ...
    @property
    def overlay_lib(self) -> Mapping[str, Callable[..., Any]] | None: ...

@disjoint_base
class FunctionLibraryRuntime(CacheBase):
    def register(
        self,
        name: str,
        definition: Callable[..., Callable[..., Any]],
        *,
        dispose: Callable[[Any], object] | None = None,
    ) -> None:
        """Give a function's definition a name, by which `instantiate` finds it.

        Parameters
        ----------
        name : str
            The function's name.
        definition : callable
            `definition(**attrs)` builds the body of an instance, and returns it as a callable.
        dispose : callable, optional
            `dispose(body)` is called once for each instance, when it ends.

        Raises
        ------
        AlreadyExistsError
            If the name is taken.
        FailedPreconditionError
            If the runtime is closed.
        """
    def instantiate(
        self, name: str, attrs: _Attrs = None, options: InstantiateOptions | None = None
    ) -> int:
        """Take a reference to a function's instance, which is built if there is none yet.

        Threads that ask together share one build. Match each call with one `release_handle`.

        Parameters
        ----------
        name : str
            The function's name.
        attrs : mapping, optional
            Keywords for the definition, which gets a deep copy. The values are None, numbers,
            strings, bytes, enum members, classes, dtypes, ufuncs, arrays, slices, ranges and `...`,
            or lists, tuples, sets and dicts of them. Their types count, and the order of the
            keywords does not.
        options : InstantiateOptions, optional
            Asks for an instance with separate state, or from other definitions.

        Returns
        -------
        int
            The instance's handle, for `run`. No other instance in this runtime ever gets it.

        Raises
        ------
        NotFoundError
            If no function has that name.
        TypeError
            If an attr is of another type, or the definition returns something not callable.
        FailedPreconditionError
            If the runtime is closed.

        Examples
        --------
        >>> lib = FunctionLibraryRuntime()
        >>> lib.register("scale", lambda factor: lambda x: factor * x)
        >>> [lib.instantiate("scale", {"factor": factor}) for factor in (2, 2, 2.0)]
        [0, 0, 1]
        """
    def release_handle(self, handle: int) -> None:
        """Drop one reference to an instance. The last one ends it, once no call is running.

        An exception from `dispose` goes to the `cachecore` logger.

        Parameters
        ----------
        handle : int
            From `instantiate`. If its instance has ended, nothing happens.
        """
    def run(self, handle: int, args: list[Any] | tuple[Any, ...]) -> Any:
        """Call an instance's body, and return its result. It is not disposed during the call.

        Parameters
        ----------
        handle : int
            From `instantiate`.
        args : list or tuple
            The body's positional arguments.

        Raises
        ------
        NotFoundError
            If the handle is unknown, or its last reference has been released.
        FailedPreconditionError
            If the runtime is closed.
        """
    def get_function_body(self, handle: int) -> Callable[..., Any]:
        """The callable that the definition returned for an instance.

        Holding it does not keep the instance from being disposed.

        Parameters
        ----------
        handle : int
            From `instantiate`.

        Raises
        ------
        NotFoundError
            If the handle is unknown, or its last reference has been released.
        FailedPreconditionError
            If the runtime is closed.
        """
    def close(self) -> None:
        """End every instance, and refuse new ones with `FailedPreconditionError`.

        An instance that is running is disposed when its call ends.
        If `dispose` raises, the rest are still disposed, and then the first error is raised.
        """

@disjoint_base
class FunctionHandleCache(CacheBase):
    @property
    def lib(self) -> FunctionLibraryRuntime:
        """The FunctionLibraryRuntime that builds and runs the instances."""
    @property
    def state_handle(self) -> str:
        """The random string that keeps this cache's instances apart from all others."""
    def instantiate(
        self, name: str, attrs: _Attrs = None, options: InstantiateOptions | None = None
    ) -> int:
        """The handle of this cache's own instance of a function, which is built on first use.

        Parameters
        ----------
        name : str
            The function's name.
        attrs : mapping, optional
            Keywords for its definition, as for `FunctionLibraryRuntime.instantiate`.
        options : InstantiateOptions, optional
            Its `overlay_lib` is passed on, and its `state_handle` replaced by the cache's own.

        Returns
        -------
        int
            A handle for `lib.run`, good until it is evicted or the cache is cleared or closed.
            Don't release it: the cache does. Where that could happen meanwhile, use `run`.

        Raises
        ------
        NotFoundError
            If no function has that name.
        FailedPreconditionError
            If the cache or its runtime is closed.
        """
    def run(
        self,
        name: str,
        args: list[Any] | tuple[Any, ...],
        attrs: _Attrs = None,
        options: InstantiateOptions | None = None,
    ) -> Any:
        """Call this cache's own instance of a function, which is built on first use.

        No eviction or `clear` can break the call: the instance is disposed only after it has ended.
        If it returns a new generator or coroutine, that is when this has finished.

        Parameters
        ----------
        name : str
            The function's name.
        args : list or tuple
            The body's positional arguments.
        attrs : mapping, optional
            As for `instantiate`.
        options : InstantiateOptions, optional
            Likewise.

        Returns
        -------
        object
            What the body returns.

        Raises
        ------
        NotFoundError
            If no function has that name.
        FailedPreconditionError
            If the cache or its runtime is closed.

        Examples
        --------
        >>> lib = FunctionLibraryRuntime()
        >>> lib.register("scale", lambda factor: lambda x: factor * x)
        >>> functions = FunctionHandleCache(lib, maxsize=2)
        >>> [functions.run("scale", [10], {"factor": factor}) for factor in range(4)]
        [0, 10, 20, 30]
        >>> lib.stats().entries
        2
        """
    def clear(self) -> None:
        """Release every handle. Later calls to `instantiate` build new instances.

        If a release raises, the others still happen, and then the first error is raised.
        """
    def close(self) -> None:
        """Do as `clear` does, and refuse new requests with `FailedPreconditionError`."""
    def _attach(
        self, lib: FunctionLibraryRuntime, name: str | None, maxsize: int | None
    ) -> None: ...

@disjoint_base
class ScopedStepContainer(CacheBase):
    def lookup_or_create(
        self, name: str, create_fn: Callable[[], _T], dispose: Callable[[_T], object] | None = None
    ) -> _T:
        """The step's resource of that name, which is built if the step has none yet.

        Parameters
        ----------
        name : str
            The resource's name within the step.
        create_fn : callable
            `create_fn()` builds the resource. If it raises, nothing is stored.
        dispose : callable, optional
            If this call builds the resource, `dispose(resource)` is called when the step ends.

        Raises
        ------
        FailedPreconditionError
            If the step has ended.
        """

@disjoint_base
class IteratorContext:
    @property
    def lib(self) -> FunctionLibraryRuntime:
        """The FunctionLibraryRuntime that instantiates named functions."""
    @property
    def _overlay(self) -> Mapping[str, Callable[..., Any]] | None: ...
    def _attach(
        self, lib: FunctionLibraryRuntime, overlay: Mapping[str, Callable[..., Any]] | None
    ) -> None: ...

@disjoint_base
class CapturedFunction:
    @property
    def captured_inputs(self) -> tuple[Any, ...]:
        """The tuple of inputs that each call gets after its own arguments."""
    def run(self, ctx: IteratorContext, args: list[Any]) -> Any:
        """Call the function with `*args, *captured_inputs`, and take over the list of arguments.

        Parameters
        ----------
        ctx : IteratorContext
            Where the function runs. All calls must give contexts with the same `lib`.
        args : list
            The call's arguments. The list is emptied just before the function runs, so that it does
            not keep them alive afterwards. `run_with_borrowed_args` leaves it alone.

        Raises
        ------
        NotFoundError
            If `func` is a name that the context has no definition for.
        InvalidArgumentError
            If the results don't match `ret_types`.
        InternalError
            If an earlier call bound the function to another runtime, or to another definition.
        FailedPreconditionError
            If the function is closed.

        Examples
        --------
        >>> args = [7]
        >>> CapturedFunction(pow, [2]).run(IteratorContext(), args), args
        (49, [])
        """
    def run_with_borrowed_args(
        self, ctx: IteratorContext, args: list[Any] | tuple[Any, ...]
    ) -> Any:
        """Call the function with `*args, *captured_inputs`, and leave the list of arguments alone.

        It raises the same errors as `run`.

        Parameters
        ----------
        ctx : IteratorContext
            Where the function runs. All calls must give contexts with the same `lib`.
        args : list or tuple
            The call's arguments.
        """
    def _bind(self, ctx: IteratorContext, manager: CancellationManager) -> Callable[..., Any]:
        """A fast callable that runs the function, in steps that `manager` can cancel.

        It returns a generator as it is: the pipeline that reads one makes a step of each yield.
        """
    def _capture(
        self,
        target: str | Callable[..., Any],
        captured_inputs: tuple[Any, ...],
        attrs: dict[str, Any],
        check_results: Callable[[Any], None] | None,
        manager: CancellationManager,
        make_step: Callable[[tuple[CancellationManager, ...]], object],
    ) -> None: ...
    def _check_context(self, ctx: IteratorContext) -> None:
        """Raise what a call would, as far as that is known without instantiating the function."""
    def _close(self) -> None: ...

@disjoint_base
class KernelPool(CacheBase, Generic[_Key, _Value]):
    def __class_getitem__(cls, item: Any) -> GenericAlias: ...
    def lease(self, key: _Key, timeout: float | None = None) -> Lease[_Value]:
        """Borrow the kernel for a key, loading it if the pool does not have it.

        Threads that ask together share one load. An exception from `load` reaches the caller
        that ran it, and is not stored.

        Parameters
        ----------
        key : hashable
            What `load` is called with. It is matched as in a dict.
        timeout : float, optional
            How many seconds to wait for another caller's load, for room or for a copy. It
            does not limit one's own load.

        Returns
        -------
        Lease
            Use it in a `with` statement, which gives the kernel and releases it at the end.

        Raises
        ------
        DeadlineExceededError
            If `timeout` runs out.
        FailedPreconditionError
            If the pool is closed, or if only an event loop could load the kernel or make room.
        ResourceExhaustedError
            If the kernel could never fit, or only waiting callers' leases could make room.

        Examples
        --------
        >>> pool = KernelPool(str.upper)
        >>> with pool.lease("encoder") as model:
        ...     model, pool.leases()
        ('ENCODER', {'encoder': 1})
        """
    def alease(
        self, key: _Key, timeout: float | None = None
    ) -> AbstractAsyncContextManager[_Value, None]:
        """`lease` for a task. It never blocks the loop, and a hit does not yield to it.

        Tasks and threads that ask together share one load. Cancelling one cancels no other.
        The lease ends with the block. For work on a thread, which may outlast that, use `arun`.

        Parameters
        ----------
        key : hashable
            What `load` is called with: on a worker thread, unless that is an `async def`.
        timeout : float, optional
            As for `lease`.

        Returns
        -------
        asynchronous context manager
            `async with` gives the kernel and then releases it. It raises as `lease` does.

        Examples
        --------
        >>> import asyncio
        >>> async def serve(pool):
        ...     async with pool.alease("encoder") as model:
        ...         return model
        >>> asyncio.run(serve(KernelPool(str.upper)))
        'ENCODER'
        """
    def reload(self, key: Hashable) -> None:
        """Load a key anew, and then replace its kernel, which serves until that moment.

        The old kernel is disposed then, or when its last lease is released. It stays if `load`
        raises. Under a budget, this waits for room like any load, and never evicts its own key.

        Parameters
        ----------
        key : hashable
            As given to `lease`. It need not have a kernel yet.

        Raises
        ------
        ResourceExhaustedError
            If the budget can't hold the old kernel and the new one together.
        FailedPreconditionError
            If the pool is closed, or `load` returns a coroutine.

        Examples
        --------
        >>> versions = iter(["first", "second"])
        >>> pool = KernelPool(lambda key: next(versions))
        >>> with pool.lease("encoder") as old:
        ...     pool.reload("encoder")
        ...     with pool.lease("encoder") as new:
        ...         old, new
        ('first', 'second')
        """
    def keys(self) -> list[_Key]:
        """A list of the keys that have a kernel, in the order of their loads.

        `key in pool` asks the same about one key. Neither counts as a use.
        """
    def __contains__(self, key: Hashable, /) -> bool: ...
    async def _alease(self, key: Any) -> Lease[Any]: ...
    def _await_kernel(self, key: Any, seconds: float, reloads: bool) -> Awaitable[Any]: ...
    def _drop_inherited(self) -> list[object]: ...
    def _unfinished(self) -> tuple[bool, bool]: ...
    def leases(self) -> dict[_Key, int]:
        """A dict of how many leases are out by key, those on invalidated kernels included."""
    def invalidate(self, key: Hashable) -> bool:
        """Forget a key's kernel, so that the next lease loads it anew.

        The old kernel is disposed now, or when its last lease is released.

        Parameters
        ----------
        key : hashable
            As given to `lease`.

        Returns
        -------
        bool
            Whether the key had a kernel.
        """
    def clear(self) -> None:
        """Invalidate every key. A leased kernel is disposed when its last lease is released.

        If `dispose` raises, the rest are still disposed, and then the first error is raised.
        """
    def _close(self, raising: bool) -> None: ...

@final
class Lease(Generic[_Kernel_co]):
    """The right to use one of a pool's kernels, from `KernelPool.lease`.

    The kernel is not disposed before the lease is released. A `with` statement gives the kernel and
    releases the lease at its end. Otherwise use `value` and `release`. A lease that is dropped
    unreleased is released with a `ResourceWarning`.

    Examples
    --------
    >>> lease = KernelPool(str.upper).lease("encoder")
    >>> lease.value
    'ENCODER'
    >>> lease.release()
    """
    @property
    def value(self) -> _Kernel_co:
        """The kernel. Raises `FailedPreconditionError` once the lease is released."""
    def release(self) -> None:
        """Give the kernel back to the pool, which may dispose it. A second call does nothing."""
    def __enter__(self) -> _Kernel_co: ...
    def __exit__(self, _kind: object, _error: object, _traceback: object, /) -> None: ...
    def __del__(self) -> None: ...
    @classmethod
    def __class_getitem__(cls, item: Any) -> GenericAlias: ...

@final
class LruCacheWrapper:
    """A function under `lru_cache` or `cache`. `__wrapped__` is the original."""
    def __new__(cls, function: Callable[..., Any], maxsize: int | None, typed: bool) -> Self: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __get__(self, instance: Any, owner: type | None = None, /) -> Any: ...
    def cache_info(self) -> _CacheInfo:
        """The cache's `hits`, `misses`, `maxsize` and `currsize`, as a named tuple."""
    def cache_clear(self) -> None:
        """Drop all results and zero the counts."""
    def __copy__(self) -> Self: ...
    def __deepcopy__(self, _memo: Any) -> Self: ...

@final
class CallSignature:
    def __new__(
        cls,
        names: Iterable[str],
        defaults: Mapping[str, Any],
        positional_only: int,
        positional: int,
        ignored: Iterable[str] = (),
        ignored_paths: Mapping[str, Iterable[tuple[str, ...]]] | None = None,
        stand_in: Callable[[Any, str, str | None], bytes] | None = None,
    ) -> Self: ...

class Unkeyable(Exception):
    """Raised with a value and the rest of a sentence: "is unhashable". Callers get a TypeError."""

class Matching(enum.IntEnum):
    BY_TYPE = 0
    BY_EQUALITY = 1
    BY_ITSELF = 2

@final
class AttributeKey:
    """The rule for objects of one class that are keyed by what is in their `__dict__` and slots.

    With `has_state`, an attribute that can't be keyed goes by identity, and a call that changes
    such an object is not stored. `more(value)` gives a tuple of what else counts. `check(value)`
    may refuse one that is inside no other such object. `class_data(cls)` gives the names of the
    class's attributes that do.
    """

    @property
    def matching(self) -> int: ...
    @property
    def has_state(self) -> bool: ...
    @property
    def more(self) -> Callable[[Any], tuple[Any, ...]] | None: ...
    @property
    def check(self) -> Callable[[Any], object] | None: ...
    def __new__(
        cls,
        matching: Matching,
        slots: Iterable[str],
        left_out: Iterable[str],
        *,
        has_state: bool = False,
        more: Callable[[Any], tuple[Any, ...]] | None = None,
        check: Callable[[Any], None] | None = None,
        class_data: Callable[[type], Iterable[str]] | None = None,
    ) -> Self: ...
    def attributes(self, value: object) -> list[Any]:
        """The names and values of those that count, in turn."""

@final
class Identity:
    """In what a rule gives for a key, marks a value that matches only itself."""

    @property
    def value(self) -> Any: ...
    def __new__(cls, value: object) -> Self: ...

@final
class Reads:
    """The attributes that one method reads of the instances of one class.

    A path is a tuple of the names that lead to an attribute. `methods` are looked up without being
    bound, and `lazy` ones may be filled once. With `unread`, all the instance's other attributes
    count too, but for those names.
    """

    def __new__(
        cls,
        paths: Iterable[tuple[str, ...]],
        methods: Iterable[str],
        lazy: Iterable[str],
        unread: Iterable[str] | None,
    ) -> Self: ...

def held_hash(value: object, ignored: dict[int, set[str]] | None = None) -> int:
    """A number that changes along with the value. It refuses nothing, as inside an instance.

    `ignored` has the names of attributes that don't count, by the id of their object.
    """

@final
class OwnEquality:
    """In what a rule gives for a key, marks a value that is matched by its `==` alone."""
    @property
    def value(self) -> Any: ...
    def __new__(cls, value: object) -> Self: ...

@final
class TensorKey:
    """Adds what `rule(tensor)` gives, which for a plain one is (dtype's name, digest, *shape)."""
    def __new__(
        cls,
        rule: Callable[[Any], Any],
        exchange: object,
        dtype_names: dict[Any, str],
        forward_mode: dict[str, Any],
    ) -> Self: ...
    def __call__(self, tensor: Any) -> Any: ...

def use_rules(table: dict[int, Rules], find: Callable[[type], Rules], none: Rules) -> None:
    """`table` has Rules by the id of a class, `find(cls)` adds to it, and `none` says nothing."""

def forget_plans() -> None:
    """Call it after the rules of any class have changed."""

def defer_if_global(wrapper: object) -> None:
    """Without the GIL, it lets threads use a new wrapper or cache side by side.

    Only the collector can then free it, so this is done only where Python does the same for a plain
    function: when it is made in the body of a module or a class.
    """

def ask_about_natives() -> None: ...
def attributes_of(value: object) -> dict[str, Any]:
    """A new dict of what is in the value's `__dict__` and slots, whatever its class pickles."""

def says_how_to_copy(kind: type) -> bool: ...
def compiled_base(kind: type) -> type:
    """The class written in C that lays out these instances. All that they add is attributes."""

def new_hasher() -> Any:
    """For content that comes in pieces: it has `update(piece)` and `digest()`."""

def digest_of_bytes(buffer: Any) -> bytes: ...
def digest_at(address: int, size: int) -> bytes:
    """The digest of memory that the caller keeps alive."""

def digest_of_array(array: Any) -> bytes:
    """The digest of the items of an array without fields or pointers, in C order."""

def chunks_of(array: Any, most: int) -> Iterable[Any]:
    """Views of at most that many items, which cover the array in C order."""

def estimate_weight(value: Any, left_out: tuple[type, ...]) -> float:
    """About how many bytes one more value like this would take, found in bounded time.

    A view counts for what it shows, and not for all that it keeps alive. Instances of the classes
    in `left_out` count for nothing.
    """

def shallow_copy(container: Any) -> Any:
    """A new container of the same class, with the same items and attributes."""

def writable_copy(value: Any) -> Any:
    """A copy in which every container, record, array, tensor, frame and image is new."""

@final
class MemoizedMethod:
    def __init__(self, function: Memoized, instance: object) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __getattr__(self, name: str, /) -> Any: ...
    @property
    def __func__(self) -> Memoized: ...
    @property
    def __self__(self) -> object: ...
    @property
    def invalidate(self) -> Callable[..., bool]: ...
    @property
    def invalidate_where(self) -> Callable[..., int]: ...
    @property
    def explain(self) -> Callable[..., Any]: ...
    def __copy__(self) -> Self: ...
    def __deepcopy__(self, memo: dict[int, Any]) -> MemoizedMethod: ...

class Memoized(CacheBase):
    """A function under `memoize`. `__wrapped__` is the original."""
    def __new__(
        cls, spec: Any, method: Memoized | None = None, sharing: Memoized | None = None
    ) -> Self: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __get__(self, instance: Any, owner: type | None = None, /) -> Any: ...
    @property
    def _spec(self) -> Any: ...
    def __set_name__(self, owner: type, _name: str) -> None: ...
    def __del__(self) -> None: ...
    def invalidate(self, /, *args: Any, **kwargs: Any) -> bool:
        """Forget the result of one call, so that the next such call runs the function.

        If that call is running now, its result is not stored. A NumPy scalar or a member of an enum
        also stands for the plain number or string, and the other way round.

        Parameters
        ----------
        *args, **kwargs
            The call's arguments. A method reached through its class takes the instance first. A
            batched function forgets each item.

        Returns
        -------
        bool
            Whether a result was stored.

        Raises
        ------
        TypeError
            If the arguments don't fit the function's parameters.

        Examples
        --------
        >>> @memoize
        ... def square(x):
        ...     return x * x
        >>> square(3)
        9
        >>> square.invalidate(3), square.invalidate(3)
        (True, False)
        """
    def invalidate_where(self, /, **arguments: Any) -> int:
        """Forget every call that has these arguments, whatever its others are.

        Calls that are running now are not stored. Values match as for `invalidate`. Other threads
        go on while it looks through the entries.

        Parameters
        ----------
        **arguments
            Values by the names of parameters. For that of a batch, a list of the items to forget.

        Returns
        -------
        int
            How many results were stored.

        Raises
        ------
        TypeError
            If none is given, or one is unknown or ignored, or the function has a `key`.

        Examples
        --------
        >>> @memoize
        ... def setting(tenant, name):
        ...     return f"{name} of {tenant}"
        >>> _ = setting("acme", "plan"), setting("acme", "theme"), setting("other", "plan")
        >>> setting.invalidate_where(tenant="acme")
        2
        """
    def explain(self, /, *args: Any, **kwargs: Any) -> Any:
        """Say whether a call would hit, and if not why. It runs nothing, and counts as no use.

        Parameters
        ----------
        *args, **kwargs
            The call's arguments, as for `invalidate`.

        Returns
        -------
        Explanation
            Its `hit` is a bool, and its `str` the reason. With a store, that also lists what is
            tracked and what is not.

        Examples
        --------
        >>> @memoize
        ... def power(x, n):
        ...     return x**n
        >>> _ = power(3, 2)
        >>> print(power.explain(3, 4))
        power would miss: it differs from a cached call in argument 'n'
        """
    def cache_parameters(self) -> dict[str, Any]:
        """A new dict of the options that it was made with, and its bounds as they are now."""
    def resize(self, maxsize: int | None = ..., *, max_bytes: int | None = ...) -> None:
        """Change the bounds on its memory, and evict what no longer fits.

        On a method reached through its class, it does so for all instances, and for later ones.

        Parameters
        ----------
        maxsize, max_bytes : int or None, optional
            None lifts a bound. One that is left out stays as it is.

        Raises
        ------
        FailedPreconditionError
            If it is given a `max_bytes`, and was made with neither that nor `weigh`.
        """
    def _clear_memory(self) -> None: ...
    def stats(self) -> Stats:
        """The cache's hits, misses, evictions, entries and bytes at this moment, as a `Stats`.

        On a method reached through its class, they are those of all instances together.
        """
    def cache_info(self) -> _CacheInfo:
        """The cache's `hits`, `misses`, `maxsize` and `currsize`, as functools' named tuple."""
    def cache_clear(self) -> None:
        """Drop all results, those in its store too, and zero the counts.

        On a method reached through its class, it does so for all instances.
        """
    def __copy__(self) -> Self: ...
    def __deepcopy__(self, _memo: Any) -> Self: ...

@final
class MemoizedInClass(Memoized):
    """A method under `memoize`. The interpreter calls it with the instance, without binding it."""

digest_algorithm: ContextVar[Any]
current_recorder: ContextVar[Any]
refreshing: ContextVar[int]

def wall_clock() -> float:
    """`time.time()`, which stops and moves with the clock by which entries expire."""

def divert(change: int, disables: bool = False) -> None:
    """Counts a tracked build in or out, or with `disables` a block in which nothing is cached."""

def is_disabled() -> bool: ...
def tracking_recorder() -> Any:
    """The Recorder of the tracked build that this is in, or None."""

def leave_build() -> None:
    """Makes the current context one that no build waits for."""

def hear_file_events() -> None:
    """From now on, the `saw(event, args)` of a tracking Recorder hears of the files in use."""

def ends_of_paths(value: object, paths: Iterable[tuple[str, ...]]) -> dict[int, set[str]]:
    """The last name of each path of attributes, in sets by the id of the object that has it."""

def rows_of_batch(batch: object, items: list[Any], given: object) -> list[Any]:
    """What a batched function has returned for `given`, which had these items, as a list."""

def follow(root: object, steps: tuple[Any, ...], missing: object) -> Any:
    """What the steps lead to, without running anything. Each is an attribute's name or `(key,)`."""

def all_hold(guards: tuple[Guard, ...]) -> bool: ...
def remove_calls(cache: Memoized, conditions: list[Condition], cursor: int) -> tuple[int, int]:
    """One step of a scan. Returns how many results it removed, and the next cursor."""

@final
class MappedFile:
    """The first `size` bytes of an open file, as a read-only buffer."""
    def __new__(cls, descriptor: int, size: int) -> Self: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

class Sameness(enum.IntEnum):
    IDENTICAL = 0
    SAME_ADDRESS = 1
    SAME_CONTENT = 2
    SAME_CODE = 3
    SAME_LENGTH = 4
    AS_CHECKED = 5

@final
class Guard:
    """That what the steps lead to stays the same. `detail` is `held_hash`'s second argument for
    SAME_CONTENT, and the check for AS_CHECKED.
    """
    def __new__(
        cls, root: object, steps: tuple[Any, ...], sameness: Sameness, detail: object = None
    ) -> Self: ...

@disjoint_base
class Notices:
    """Counts notices by topic. The counts are trusted until `trusted_until` of `time.monotonic`,
    and if there is a `descriptor`, while that file ends at `offset`. Otherwise it calls
    `catch_up()`, which a subclass defines, and which returns whether they can be trusted now.
    """

    trusted_until: float
    descriptor: int
    offset: int
    def note(self, topics: Iterable[int]) -> None: ...
    def stamp(self, topics: tuple[int, ...]) -> int:
        """A number that changes with each notice about any of these, or about everything."""
    def is_current(self) -> bool: ...

@final
class Watch:
    """What a result depends on. It is made before the result is built or read.

    `check()` is for what guards can't tell, and `needs` is what a tracked caller is to absorb.
    Unless it `is_binding`, only such callers look at it.
    """

    check: Callable[[], object] | None
    needs: Any
    expires: float
    def __new__(
        cls,
        guards: tuple[Guard, ...],
        is_binding: bool,
        notices: Notices | None = None,
        topics: tuple[int, ...] = (),
    ) -> Self: ...
    @property
    def guards(self) -> tuple[Guard, ...]: ...
    @property
    def topics(self) -> tuple[int, ...]: ...
    def is_invalidated(self) -> bool: ...

class Source(enum.IntEnum):
    BUILT = 0
    FROM_STORE = 1
    STALE = 2
    REFRESHED = 3

@final
class GatheredCall:
    """It runs on the thread that makes this, and unless it `blocks`, in a task of its own."""
    def __new__(cls, blocks: bool) -> Self: ...
    def enter(self) -> None:
        """In its task, which outlives the caller whose context it has."""
    def end(self) -> None: ...

@final
class WaitFor:
    """In its block, the caller is known to be waiting for that call."""
    def __new__(cls, call: GatheredCall) -> Self: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *_error: object) -> None: ...

@final
class Outcome:
    """A result. With a `reason` it isn't kept, and only if it `is_shared` do waiters get it.

    Times are seconds from when it is made. A `lifetime` below 0 is the table's own.
    """

    result: Any
    watch: Watch | None
    source: Source
    reason: str | None
    is_shared: bool
    lifetime: float
    refresh_after: float
    stale_after: float
    seconds_saved: float
    tries: int
    def __new__(cls, result: Any, watch: Watch | None = None, source: Source = ...) -> Self: ...
    def take_turn(self) -> bool:
        """Whether the caller is the one to start a refresh. One from before a fork never ends."""
    def try_again_after(self, seconds: float) -> None:
        """Ends a refresh."""

@final
class Condition:
    """That a call of this cache has one of these values for a parameter, or with None as an item.

    An instance matches whatever its attributes were, and an enum's member matches its value.
    """
    def __new__(cls, cache: Memoized, name: str | None, values: list[Any]) -> Self: ...

@final
class CallKey:
    """What a call, or one item of it, is looked up by. Nothing here counts as a use."""
    @staticmethod
    def of(cache: Memoized, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[CallKey]: ...
    @staticmethod
    def of_others(cache: Memoized, args: tuple[Any, ...], kwargs: dict[str, Any]) -> CallKey:
        """For a batch: what its items' keys have in common."""
    @property
    def number(self) -> int: ...
    def old_result(self, instance: object, default: object) -> Any:
        """The result that is kept, even if it is past its `ttl`."""
    def state(self) -> str:
        """One of "kept", "expired", "changed", "building" and "absent"."""
    def differences(self, most: int) -> list[str | None] | None:
        """The arguments in which it differs from the likest of so many kept calls, or None."""

@disjoint_base
class MappingCache(CacheBase, Generic[_Key, _Value]):
    def _scan(self, cursor: int) -> tuple[list[_Key], int]: ...
    def _resize(self, maxsize: object, max_bytes: object) -> None: ...
    def _items(self) -> list[tuple[_Key, _Value]]: ...
    def _peek(self, key: _Key, default: _Default) -> _Value | _Default: ...
    def __class_getitem__(cls, item: Any) -> GenericAlias: ...
    def __getitem__(self, key: _Key, /) -> _Value: ...
    def __setitem__(self, key: _Key, value: _Value, /) -> None: ...
    def __delitem__(self, key: _Key, /) -> None: ...
    def __contains__(self, key: object, /) -> bool: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[_Key]: ...
    @overload
    def get(self, key: _Key, default: None = None) -> _Value | None:
        """The value for a key, or `default`. It never waits for a build.

        Parameters
        ----------
        key : hashable
            It is matched as in a dict.
        default : object, optional
            What to return if the key has no value.
        """
    @overload
    def get(self, key: _Key, default: _Value | _Default) -> _Value | _Default:
        """The value for a key, or `default`. It never waits for a build.

        Parameters
        ----------
        key : hashable
            It is matched as in a dict.
        default : object, optional
            What to return if the key has no value.
        """
    def set(self, key: _Key, value: _Value, *, ttl: float | None = ...) -> None:
        """Store a value, as `cache[key] = value` does, with a lifetime of its own.

        Parameters
        ----------
        key : hashable
            It is matched as in a dict.
        value : object
            It is stored as it is.
        ttl : float, timedelta or None, optional
            For how many seconds from now. None is for ever. By default it is the cache's `ttl`.

        Raises
        ------
        InvalidArgumentError
            If `ttl` is negative or NaN.

        Examples
        --------
        >>> cache = Cache(ttl=3600)
        >>> cache.set("token", "abc", ttl=0)
        >>> "token" in cache
        False
        """
    @overload
    def setdefault(
        self: MappingCache[_Key, _Default | None], key: _Key, default: None = None
    ) -> _Default | None:
        """The value for a key. If it has none, `default` is stored and returned, in one step.

        Parameters
        ----------
        key : hashable
            As for `get`.
        default : object, optional
            What to store.
        """
    @overload
    def setdefault(self, key: _Key, default: _Value) -> _Value:
        """The value for a key. If it has none, `default` is stored and returned, in one step.

        Parameters
        ----------
        key : hashable
            As for `get`.
        default : object, optional
            What to store.
        """
    @overload
    def pop(self, key: _Key) -> _Value:
        """Remove a key and return its value, in one step. A build of the key is not stored.

        Parameters
        ----------
        key : hashable
            As for `get`.
        default : object, optional
            What to return if the key has no value.

        Raises
        ------
        KeyError
            If it has none, and no `default` is given.
        """
    @overload
    def pop(self, key: _Key, default: _Value | _Default) -> _Value | _Default:
        """Remove a key and return its value, in one step. A build of the key is not stored.

        Parameters
        ----------
        key : hashable
            As for `get`.
        default : object, optional
            What to return if the key has no value.

        Raises
        ------
        KeyError
            If it has none, and no `default` is given.
        """
    def popitem(self) -> tuple[_Key, _Value]:
        """Remove and return a key and its value, one of the next in line for eviction.

        Raises
        ------
        KeyError
            If the cache is empty.
        """
    def clear(self) -> None:
        """Remove all values. What is being built is not stored, and the counts go on.

        If `on_remove` raises, the rest are still reported, and then the first error is raised.
        """
    def get_or_create(
        self, key: _Key, create_fn: Callable[[], _Value], *, ttl: float | None = ...
    ) -> _Value:
        """The value for a key, which is built and stored if it has none.

        Threads and tasks that ask together share one build. If the key is written or deleted
        meanwhile, that stands: the builder still gets its own value, which is not stored.

        Parameters
        ----------
        key : hashable
            As for `get`.
        create_fn : callable
            `create_fn()` builds the value. If it raises, nothing is stored.
        ttl : float, timedelta or None, optional
            The lifetime of a new value, as for `set`.

        Raises
        ------
        InvalidArgumentError
            If `ttl` is negative or NaN.
        FailedPreconditionError
            If `create_fn` returns a coroutine.

        Examples
        --------
        >>> cache = Cache()
        >>> cache.get_or_create("queue", list) is cache.get_or_create("queue", list)
        True
        """
    async def aget_or_create(
        self,
        key: _Key,
        create_fn: Callable[[], Coroutine[Any, Any, _Value]] | Callable[[], _Value],
        *,
        ttl: float | None = ...,
    ) -> _Value:
        """`get_or_create` for a task. It never blocks the loop, and a hit does not yield to it.

        Cancelling one caller cancels no other.

        Parameters
        ----------
        key : hashable
            As for `get`.
        create_fn : callable
            `create_fn()` builds the value, or returns a coroutine that does. Unless it is an
            `async def`, it is called on a worker thread.
        ttl : float, timedelta or None, optional
            The lifetime of a new value, as for `set`.

        Examples
        --------
        >>> import asyncio
        >>> async def fetch():
        ...     return "page"
        >>> asyncio.run(Cache().aget_or_create("url", fetch, ttl=60))
        'page'
        """
    def get_many(
        self, keys: Iterable[_Key], create_many: Callable[[list[_Key]], Iterable[_Value]]
    ) -> list[_Value]:
        """A list of the values for some keys. Those that are missing are built in one call.

        Batches that overlap build each key once between them.

        Parameters
        ----------
        keys : iterable of hashables
            They may repeat.
        create_many : callable
            Takes a list of the missing keys, without repeats, and returns their values in that
            order. It is called again for any key that somebody else began to build, and failed.

        Raises
        ------
        InvalidArgumentError
            If it returns too few or too many values. None of them is stored.
        FailedPreconditionError
            If it returns a coroutine.

        Examples
        --------
        >>> cache = Cache()
        >>> cache["b"] = "cached"
        >>> cache.get_many(["a", "b", "a"], lambda missing: [key.upper() for key in missing])
        ['A', 'cached', 'A']
        """
    async def aget_many(
        self,
        keys: Iterable[_Key],
        create_many: Callable[[list[_Key]], Coroutine[Any, Any, Iterable[_Value]]]
        | Callable[[list[_Key]], Iterable[_Value]],
    ) -> list[_Value]:
        """`get_many` for a task. It never blocks the loop, and hits alone do not yield to it.

        Parameters
        ----------
        keys : iterable of hashables
            They may repeat.
        create_many : callable
            As for `get_many`, or it returns a coroutine. Unless it is an `async def`, it is called
            on a worker thread.
        """

def _stop_expiry_clock(at: float) -> None:
    """For tests: entries expire as if it were that time. 0 lets the clock run again."""

def _pretend_to_build(seconds: float) -> None:
    """For replays and tests: the builds under way have taken that much longer."""
