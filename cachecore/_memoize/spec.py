"""What the engine needs to make a memoized function, and how one is pickled."""

import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

from cachecore import _core
from cachecore._builds.detached import is_async
from cachecore._libraries.own_code import claim_package_of, is_own
from cachecore._memoize.advice import Advisor
from cachecore._memoize.reads import MethodReads
from cachecore._memoize.signatures import Parameters
from cachecore._process import registry

_SCRIPTS = ("__main__", "__mp_main__")
_PORTABLE = "._portable"
_FUNCTION_OPTIONS = ("key", "weigh")
# What the pickles of earlier releases lack.
_ADDED_SETTINGS: dict[str, Any] = {
    "key": None,
    "ignore": (),
    "weigh": None,
    "share_errors": False,
    "batched": False,
}


class Spec:
    """One memoized function's settings, which the caches of a method's instances share."""

    def __init__(self, function: Any, token: str, settings: dict[str, Any]) -> None:
        claim_package_of(function)
        self.function = function
        self.token = token
        self.settings = settings
        self.is_async = is_async(function)
        self.qualname: str = getattr(function, "__qualname__", "").removesuffix(_PORTABLE)
        parameters = Parameters(function, settings["ignore"])
        self.signature, self.method_signature = parameters.call_signatures()
        self.check_call = parameters.check_call
        # Under @property or @classmethod, nothing else tells us that this is a method.
        self.is_in_class = self.qualname.split(".")[-2:-1] not in ([], ["<locals>"])
        self.is_method = self.is_in_class and parameters.first == "self"
        self.takes_class = self.is_in_class and parameters.first == "cls"
        self.bound_to = _own_instance_of(function)
        method = function if self.bound_to is None else function.__func__
        self.reads_of = MethodReads(method, parameters.ignored_paths.get(parameters.first, ())).of
        self.advisor = Advisor(self.qualname or repr(function), parameters)
        self.arrived_with: registry.Stamp | None = None
        self.followed: tuple[str, int] | None = None  # See `_follow`.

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
        if isinstance(self.function, types.FunctionType) and self.function.__module__ in _SCRIPTS:
            memoized._portable = _renamed(self.function, self.qualname + _PORTABLE)
            for option in _FUNCTION_OPTIONS:
                # Plain pickle can't send a lambda, but can find this twin of it by name.
                hook = self.settings[option]
                if isinstance(hook, types.FunctionType) and hook.__module__ in _SCRIPTS:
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
        function, settings = self.function, dict(self.settings)
        if _look_up(getattr(function, "__module__", ""), self.qualname) is memoized:
            if function.__module__ not in _SCRIPTS:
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
    spec = Spec(function, token, _ADDED_SETTINGS | settings)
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
            memoized.cache_clear()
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
