"""`invalidate_where`: forgetting the calls that have certain arguments."""

import contextlib
import enum
import sys
from typing import TYPE_CHECKING, Any

from cachecore._base.checks import wrong_type
from cachecore._core import Condition, remove_calls

if TYPE_CHECKING:
    from cachecore._memoize.spec import Spec


def invalidate_where(spec: "Spec", memoized: Any, arguments: dict[str, Any]) -> int:
    if not arguments:
        raise TypeError("invalidate_where needs an argument. cache_clear forgets all calls")
    if spec.settings["key"] is not None:
        raise TypeError("a function with key= keeps no arguments for invalidate_where to match")
    parameters, caches = spec.parameters, memoized._holders()
    for name in arguments:
        parameters.check_matched(name)
    if parameters.first in arguments and (own := memoized._cache_of(arguments[parameters.first])):
        caches, arguments = [own], {n: v for n, v in arguments.items() if n != parameters.first}
    # For each, the values of which any will do. None names a batch's items.
    wanted: dict[str | None, list[Any]] = {name: [value] for name, value in arguments.items()}
    if spec.settings["batched"] and spec.batch_name in wanted:
        [items] = wanted.pop(spec.batch_name)
        if isinstance(items, str | bytes):
            raise wrong_type(spec.batch_name, "a list of items", items)
        wanted[None] = list(items)
    memoized._count(removals=1)  # Workers follow, also if nothing matches here.
    count = 0
    for cache in caches:
        conditions = [
            Condition(cache, name, [twin for value in values for twin in _equivalents(value)])
            for name, values in wanted.items()
        ]
        cursor = None
        while cursor != 0:  # In Python, which lets other threads in between the steps.
            removed, cursor = remove_calls(cache, conditions, cursor or 0)
            count += removed
    return spec.stored.forget_where(wanted) if spec.stored else count


def _equivalents(value: Any) -> list[Any]:
    """The value, the plain number or string that it stands for, and NumPy's scalars for that."""
    numpy = sys.modules.get("numpy")
    plain = value.value if isinstance(value, enum.Enum) and isinstance(value, int | str) else value
    if numpy is None:
        return [value, plain]
    plain = plain.item() if isinstance(plain, numpy.generic) else plain
    codes = {bool: "?", int: "bhilqBHILQ", float: "efd", str: "U", bytes: "S"}.get(type(plain), "")
    twins = [value, plain]
    for code in codes:
        with contextlib.suppress(OverflowError), numpy.errstate(all="ignore"):
            twin = numpy.array(plain).astype(code)[()]
            if isinstance(twin, numpy.generic) and twin.item() == plain:
                twins.append(twin)
    return twins
