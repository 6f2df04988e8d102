"""What the engine needs to make a memoized function, and how one is pickled."""

import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cachecore import _core
from cachecore._base.call import Call
from cachecore._base.keeper import NO_KEEPER, Keeper
from cachecore._base.lifetimes import Lifetimes
from cachecore._base.names import SCRIPTS
from cachecore._builds.detached import is_async
from cachecore._libraries.own_code import claim_package_of, is_own
from cachecore._memoize.advice import Advisor
from cachecore._memoize.batcher import Batcher
from cachecore._memoize.explain import Explanation, explain
from cachecore._memoize.job import Job
from cachecore._memoize.options import DEFAULTS
from cachecore._memoize.reads import MethodReads
from cachecore._memoize.refresh import Refresh
from cachecore._memoize.selection import invalidate_where
from cachecore._memoize.signatures import Parameters
from cachecore._process import registry

if TYPE_CHECKING:
    from cachecore._store.function import StoredFunction
    from cachecore._store.tracker import Tracker

_PORTABLE = "._portable"
_FUNCTION_OPTIONS = ("key", "weigh", "ttl", "cache_if")
_OF_LIFETIMES = ("refresh_after", "stale_if_error", "jitter")


class Spec:
    """One memoized function's settings, which the caches of a method's instances share."""

    def __init__(
        self, function: Any, token: str, settings: dict[str, Any], *, claims_on_import: bool = False
    ) -> None:
        claim_package_of(function, claims_on_import)
        self.function = function
        self.token = token
        self.settings = settings = dict(settings)
        self.stored_as: str | None = settings.pop("stored_as", None)
        self.is_async = is_async(function)
        self.qualname: str = getattr(function, "__qualname__", "").removesuffix(_PORTABLE)
        has_store = settings["store"] is not None
        parameters = self.parameters = Parameters(function, settings["ignore"], has_store)
        self.check_call = parameters.check_call
        # Under @property or @classmethod, nothing else tells us that this is a method.
        self.is_in_class = self.qualname.split(".")[-2:-1] not in ([], ["<locals>"])
        self.is_method = self.is_in_class and parameters.first == "self"
        self.takes_class = self.is_in_class and parameters.first == "cls"
        self.bound_to = _own_instance_of(function)
        method = function if self.bound_to is None else function.__func__
        self.reads_of = MethodReads(method, parameters.ignored_paths.get(parameters.first, ())).of
        self.advisor = Advisor(self.qualname or repr(function), parameters)
        self.batch_name = next((n for n in parameters.names if n not in ("self", "cls")), "items")
        self.lifetimes = Lifetimes(settings)
        self.has_lifetimes = callable(settings["ttl"]) or (
            any(settings[name] is not None for name in _OF_LIFETIMES)
            or (has_store and settings["ttl"] is not None)
        )
        self._declares_files = "depends_on" in getattr(_code_of(function), "co_names", ())
        self.has_job = (
            self.has_lifetimes
            or self._declares_files
            or any(
                settings[name] is not None
                for name in ("store", "cache_if", "max_batch", "max_wait")
            )
        )
        if settings["batched"]:  # Not on first use, when two threads could each make one.
            self.batcher = Batcher(function, settings, self.is_async)
        self.stored: StoredFunction | None = None
        if has_store:
            from cachecore._store import function as in_store  # It brings NumPy.

            self.stored = in_store.StoredFunction(
                self.tracker, settings, self.stored_as or "", self.lifetimes
            )
        stand_in = self.tracker.stand_in if has_store else None
        self.signature, self.method_signature = parameters.call_signatures(stand_in)
        self.arrived_with: registry.Stamp | None = None
        self.followed: tuple[str, int] | None = None  # See `_follow`.

    @functools.cached_property
    def tracker(self) -> "Tracker":
        from cachecore._store.tracker import Tracker

        settings = self.settings
        tracks = settings["version"] is None
        return Tracker(self.function, self.parameters, settings["key"], self.batch_name, tracks)

    # The engine calls these.

    def job_for(self, cache: Any, args: Any, kwargs: Any, place: Any, batch: Any) -> Any:
        found = None
        if self.stored is not None and not self.is_async and self.settings["key"] is None:
            found = self.stored.find(self.stored, self.parameters, args, kwargs, place, batch)
            if found:
                return lambda: found
        call = Call(args, kwargs, place)
        job = Job(self, cache, call if place is None else call.with_batch(batch), found is False)
        return job.arun if self.is_async else job.run

    def keeper_for(self, cache: Any, call: Call, is_refresh: bool, is_absent: bool) -> Keeper:
        if self.stored is not None:
            keeper = self.stored.keeper_for(cache, call, is_refresh, self.is_async)
            keeper.is_known_absent = is_absent
            return keeper
        is_tracked = _core.tracking_recorder() is not None
        if is_tracked or self._declares_files:
            from cachecore._store.memory_keeper import MemoryKeeper

            return MemoryKeeper(self.tracker, call, is_tracked, self._declares_files)
        return NO_KEEPER

    def refresh(
        self, cache: Any, due: Any, args: Any, kwargs: Any, place: Any = None, batch: Any = None
    ) -> None:
        call = Call(args, kwargs, place)
        Refresh(self, cache, due).start(call if batch is None else call.with_batch(batch))

    def forget_stored(self, cache: Any, args: Any, kwargs: Any) -> bool:
        call = Call(args, kwargs, cache._batch_place(args, kwargs))
        is_kept = any(key.state() == "kept" for key in _core.CallKey.of(cache, args, kwargs))
        return (self.stored is not None and self.stored.forget(call)) or is_kept

    def invalidate_where(self, memoized: Any, arguments: dict[str, Any]) -> int:
        return invalidate_where(self, memoized, arguments)

    def explain(self, cache: Any, args: Any, kwargs: Any) -> Explanation:
        return explain(self, cache, Call(args, kwargs, cache._batch_place(args, kwargs)))

    def is_defined_in(self, owner: type) -> bool:
        return not inspect.ismethod(self.function) and (
            self.qualname.rpartition(".")[0] == owner.__qualname__
        )

    def make(self, sharing: Any = None) -> Any:
        kind = _core.MemoizedInClass if self.is_method else _core.Memoized
        memoized: Any = kind(self, None, sharing)
        functools.update_wrapper(memoized, self.function)
        if self.is_async:
            _look_like_a_coroutine_function(memoized, self.function)
        if self.qualname:
            memoized.__qualname__ = self.qualname
        if isinstance(self.function, types.FunctionType) and self.function.__module__ in SCRIPTS:
            memoized._portable = _renamed(self.function, self.qualname + _PORTABLE)
            for option in _FUNCTION_OPTIONS:
                # Plain pickle can't send a lambda, but can find this twin of it by name.
                hook = self.settings[option]
                if isinstance(hook, types.FunctionType) and hook.__module__ in SCRIPTS:
                    attribute = f"_portable_{option}"
                    setattr(memoized, attribute, _renamed(hook, f"{self.qualname}.{attribute}"))
        return memoized

    def as_function(self, memoized: Callable[..., Any]) -> Callable[..., Any]:
        """A plain function that calls it."""

        def call(*args: Any, **kwargs: Any) -> Any:
            return memoized(*args, **kwargs)

        async def call_and_await(*args: Any, **kwargs: Any) -> Any:
            return await memoized(*args, **kwargs)

        wrapper = call_and_await if self.is_async else call
        return functools.update_wrapper(wrapper, self.function, updated=())

    def reduce(self, memoized: Any) -> str | tuple[Any, ...]:
        function, settings = self.function, self.settings | {"stored_as": self.stored_as}
        if _look_up(getattr(function, "__module__", ""), self.qualname) is memoized:
            if function.__module__ not in SCRIPTS:
                if memoized._removals() == 0:
                    return self.qualname
                sent = registry.this_process(), memoized._removals()
                return _follow, (function.__module__, self.qualname, sent)
            # A worker may have no copy of the script, so we send the function and let the pickler
            # choose how. Plain pickle goes by name, and the function's own now leads to `memoized`.
            function = getattr(memoized, "_portable", function)
            for option in _FUNCTION_OPTIONS:
                settings[option] = getattr(memoized, f"_portable_{option}", settings[option])
        return _restore, (self.token, function, settings, _stamp_of(memoized))


def _code_of(function: Any) -> Any:
    return getattr(getattr(function, "__wrapped__", function), "__code__", None)


def _own_instance_of(function: Any) -> Any:
    """For `memoize(self.f)`, which follows what `f` reads as a method would. Otherwise None."""
    instance = function.__self__ if type(function) is types.MethodType else None
    can_follow = is_own(type(instance)) and type(instance).__dictoffset__ != 0
    return instance if can_follow and not isinstance(instance, type) else None


def _stamp_of(memoized: Any) -> registry.Stamp:
    spec = memoized._spec
    return registry.stamp_of(memoized, spec.arrived_with, spec.function, spec.settings)


# Stored pickles name these two functions, in the package, and have these arguments.


def _restore(
    token: str, function: Any, settings: dict[str, Any], stamp: registry.Stamp | None = None
) -> Any:
    module = getattr(function, "__module__", "")
    qualname = getattr(function, "__qualname__", "").removesuffix(_PORTABLE)
    if getattr(_look_up(module, qualname), "_portable", None) is function:
        # It came by name, and this process ran the script too.
        return _follow(module, qualname, stamp and (registry.maker_of(token), stamp[0]))
    spec = Spec(function, token, DEFAULTS | settings)
    spec.arrived_with = stamp
    memoized = registry.find_or_restore(token, stamp, spec.make, _stamp_of)
    if memoized._spec.function is function or registry.is_original(token, memoized):
        return memoized
    return spec.make(sharing=memoized)


def _follow(module: str, qualname: str, sent: tuple[str, int] | None) -> Any:
    """The function of that name, without the results that its sender may have removed since."""
    if module not in sys.modules:
        __import__(module)
    memoized = functools.reduce(getattr, qualname.split("."), sys.modules[module])
    if sent and sent[0] != registry.this_process() and isinstance(memoized, _core.Memoized):
        spec = memoized._spec
        # A forked worker starts out with its parent's count.
        if sent != (spec.followed or (sent[0], memoized._removals())):
            memoized._clear_memory()
        spec.followed = sent
    return memoized


_restore.__module__ = _follow.__module__ = "cachecore._memoize"


def _look_up(module: str, qualname: str) -> Any:
    found: Any = sys.modules.get(module)
    for name in qualname.split("."):
        found = getattr(found, name, None)
    return found


def _renamed(function: types.FunctionType, qualname: str) -> types.FunctionType:
    twin = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    twin.__name__, twin.__qualname__, twin.__doc__ = function.__name__, qualname, function.__doc__
    twin.__module__ = function.__module__
    vars(twin).update(vars(function))
    return twin


async def _any_coroutine_function(*args: Any, **kwargs: Any) -> None: ...


def _look_like_a_coroutine_function(memoized: Any, function: Any) -> None:
    # `inspect.iscoroutinefunction` goes by the code of anything that has a function's attributes.
    is_plain = isinstance(function, types.FunctionType)
    has_code = is_plain and function.__code__.co_flags & inspect.CO_COROUTINE
    for name in "__code__", "__defaults__", "__kwdefaults__":
        setattr(memoized, name, getattr(function if has_code else _any_coroutine_function, name))
    vars(memoized).setdefault("__name__", type(function).__name__)
