"""What `memoize` reads from a function's parameters."""

import enum
import inspect
import sys
from collections.abc import Iterable
from inspect import Parameter
from typing import Any

from cachecore._base.checks import check_text, wrong_type
from cachecore._core import CallSignature
from cachecore.errors import InvalidArgumentError

_STARS: dict[object, str] = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**"}

_SIGNATURE_OPTIONS: dict[str, Any] = {}
if sys.version_info >= (3, 14):
    from annotationlib import Format

    # An annotation may name the class that is still being defined.
    _SIGNATURE_OPTIONS["annotation_format"] = Format.STRING


def as_names(ignore: object) -> tuple[str, ...]:
    if isinstance(ignore, str):
        return (ignore,)
    if not isinstance(ignore, Iterable):
        raise wrong_type("ignore", "the names of parameters", ignore)
    names = tuple(ignore)
    for name in names:
        check_text(name, "each name in ignore")
    return names


class Parameters:
    """A function's parameters, and those of them and of their attributes that are ignored."""

    def __init__(self, function: Any, ignore: tuple[str, ...], has_store: bool = False) -> None:
        # A wrapper may pass its arguments on in another way than it got them.
        self._own = _signature_of(function, follow_wrapped=False)
        self._shown = _signature_of(function, follow_wrapped=True)
        self._named = own = [p for p in _listed(self._own) if p.kind not in _STARS]
        self.first = next((p.name for p in _listed(self._shown) if p.kind not in _STARS), "")
        self.names = [p.name for p in _listed(self._shown)]
        # With a store, the rest name globals and variables of closures.
        self.ignored_variables = frozenset(
            path
            for path in (tuple(name.split(".")) for name in ignore if has_store)
            if path[0] not in self.names and _may_be_variable(path, function)
        )
        ignore = tuple(
            name
            for name in ignore
            if tuple(name.split(".")) not in self.ignored_variables
            or (_takes_any(self._shown) and "." not in name)
        )
        self.ignored = {self._checked_name(name) for name in ignore if "." not in name}
        self.ignored_paths: dict[str, list[tuple[str, ...]]] = {}
        for name, *path in (name.split(".") for name in ignore if "." in name):
            is_known = name == self.first or any(p.name == name for p in own)
            if not is_known or not all(map(str.isidentifier, path)):
                raise self._unknown(".".join([name, *path]))
            self.ignored_paths.setdefault(name, []).append(tuple(path))
        self._positional = [p.name for p in own if p.kind != p.KEYWORD_ONLY]
        self._keywords = {p.name for p in own if p.kind != p.POSITIONAL_ONLY}
        self._defaults = {
            p.name: p.default for p in own if p.default is not p.empty and _is_constant(p.default)
        }

    def call_signatures(self, stand_in: Any = None) -> tuple[CallSignature, CallSignature]:
        """How to key the calls: as they are, and as a method's, without the instance."""
        named = self._named
        takes_instance = bool(named) and named[0].kind != Parameter.KEYWORD_ONLY
        return (
            self._call_signature(named, stand_in),
            self._call_signature(named[takes_instance:], stand_in),
        )

    def check_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Raise `TypeError` if the function could not be called with these."""
        if self._own is not None:
            self._own.bind(*args, **kwargs)

    def by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """A call's arguments that are not ignored, with its constant defaults.

        What is left over is under "*args", and the order of its keywords under "**kwargs".
        """
        named = dict(zip(self._positional, args, strict=False))
        given, left_over = self._defaults | named, []
        if len(args) > len(named) and "*" not in self.ignored:
            given["*args"] = args[len(named) :]
        for name, value in kwargs.items():
            if name in self._keywords and name not in named:
                given[name] = value
            elif name in self._positional:  # It is given twice, or is meant for `**kwargs`.
                given[f"**{name}"] = value
            elif "**" not in self.ignored and name not in self.ignored:
                given[name] = value
                left_over.append(name)
        if len(left_over) > 1:
            given["**kwargs"] = tuple(left_over)
        for name in self.ignored:
            given.pop(name, None)
        return given

    def check_matched(self, name: str) -> None:
        """Raise `TypeError` unless calls are matched by an argument of that name."""
        own = _listed(self._own)
        if name in self._positional or name in self._keywords:
            problem = "is ignored" if name in self.ignored else None
        elif name in self.names and name not in [p.name for p in own]:
            problem = "is behind a wrapper that may move it"
        elif not _takes_any(self._shown):
            problem = f"is none of its parameters: {', '.join(self.names)}"
        else:
            problem = None if self.ignored.isdisjoint(("**", name)) else "is ignored"
        if problem is not None:
            raise TypeError(f"calls can't be selected by {name!r}, which {problem}")

    def _checked_name(self, name: str) -> str:
        for parameter in _listed(self._own):
            if parameter.name == name:
                return _STARS.get(parameter.kind, name)
        may_be_given = name in self.names or _takes_any(self._shown)
        if may_be_given and name.isidentifier() and _takes_any(self._own):
            return name
        raise self._unknown(name)

    def _unknown(self, name: str) -> InvalidArgumentError:
        known = ", ".join(self.names) or "none that can be seen"
        return InvalidArgumentError(
            f"ignore names {name!r}, but the function's parameters are: {known}"
        )

    def _call_signature(self, named: list[Parameter], stand_in: Any) -> CallSignature:
        defaults = {
            p.name: p.default
            for p in named
            if p.default is not p.empty and (p.name in self.ignored or _is_constant(p.default))
        }
        return CallSignature(
            [p.name for p in named],
            defaults,
            sum(p.kind == p.POSITIONAL_ONLY for p in named),
            sum(p.kind != p.KEYWORD_ONLY for p in named),
            self.ignored,
            self.ignored_paths,
            stand_in,
        )


def _signature_of(function: Any, *, follow_wrapped: bool) -> inspect.Signature | None:
    try:
        return inspect.signature(function, follow_wrapped=follow_wrapped, **_SIGNATURE_OPTIONS)
    except (TypeError, ValueError):
        return None


def _listed(signature: inspect.Signature | None) -> list[Parameter]:
    return [] if signature is None else list(signature.parameters.values())


def _takes_any(signature: inspect.Signature | None) -> bool:
    return any(p.kind == Parameter.VAR_KEYWORD for p in _listed(signature))


def _may_be_variable(path: tuple[str, ...], function: Any) -> bool:
    """Only a closure, or a helper beside it, can have a variable called `self`."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if path[0] == "self" and code is not None and "self" not in code.co_freevars:
        return bool(code.co_qualname.endswith(f"<locals>.{code.co_name}"))
    return all(map(str.isidentifier, path))


def _is_constant(default: Any) -> bool:
    """Whether leaving the argument out is for ever the same as passing this value."""
    if type(default) is tuple:
        return all(map(_is_constant, default))
    if isinstance(default, type | enum.Enum):
        return True
    return default is None or type(default) in (bool, int, float, complex, str, bytes)
