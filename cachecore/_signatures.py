"""What `memoize` reads from a function's parameters."""

import enum
import inspect
import sys
from collections.abc import Iterable
from inspect import Parameter
from typing import Any

from cachecore._checks import check_text, wrong_type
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


def takes_self(function: Any) -> bool:
    shown = [p.name for p in _parameters(function, follow_wrapped=True) if p.kind not in _STARS]
    return shown[:1] == ["self"]


def call_signatures(function: Any, ignore: tuple[str, ...]) -> tuple[CallSignature, CallSignature]:
    """How to key the function's calls: as they are, and as a method's, without the instance."""
    # A wrapper may pass its arguments on in another way than it got them.
    parameters = _parameters(function, follow_wrapped=False)
    ignored = {_checked_name(name, parameters, function) for name in ignore}
    named = [p for p in parameters if p.kind not in _STARS]
    takes_instance = bool(named) and named[0].kind != Parameter.KEYWORD_ONLY
    return _signature(named, ignored), _signature(named[takes_instance:], ignored)


def _checked_name(name: str, parameters: list[Parameter], function: Any) -> str:
    for parameter in parameters:
        if parameter.name == name:
            return _STARS.get(parameter.kind, name)
    shown = _parameters(function, follow_wrapped=True)
    may_be_given = any(p.name == name or p.kind == Parameter.VAR_KEYWORD for p in shown)
    if (
        may_be_given
        and name.isidentifier()
        and Parameter.VAR_KEYWORD in [p.kind for p in parameters]
    ):
        return name
    known = ", ".join(p.name for p in shown) or "none that can be seen"
    raise InvalidArgumentError(f"ignore names {name!r}, but the function's parameters are: {known}")


def _parameters(function: Any, *, follow_wrapped: bool) -> list[Parameter]:
    try:
        signature = inspect.signature(function, follow_wrapped=follow_wrapped, **_SIGNATURE_OPTIONS)
    except (TypeError, ValueError):
        return []
    return list(signature.parameters.values())


def _signature(named: list[Parameter], ignored: set[str]) -> CallSignature:
    return CallSignature(
        [p.name for p in named],
        {
            p.name: p.default
            for p in named
            if p.default is not Parameter.empty and (p.name in ignored or _is_constant(p.default))
        },
        sum(p.kind == p.POSITIONAL_ONLY for p in named),
        sum(p.kind != p.KEYWORD_ONLY for p in named),
        ignored,
    )


def _is_constant(default: Any) -> bool:
    """Whether leaving the argument out is for ever the same as passing this value."""
    if type(default) is tuple:
        return all(map(_is_constant, default))
    if isinstance(default, type | enum.Enum):
        return True
    return default is None or type(default) in (bool, int, float, complex, str, bytes)
