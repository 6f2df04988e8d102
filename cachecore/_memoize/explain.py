"""Why a call would hit or miss."""

import dataclasses
from typing import TYPE_CHECKING, Any

from cachecore._base.call import Call
from cachecore._core import CallKey, is_disabled

if TYPE_CHECKING:
    from cachecore._memoize.spec import Spec

_MOST_COMPARED = 10_000
_STATES = {
    "expired": "its result has expired",
    "changed": "its result has been changed, or was made in another mode or from other inputs",
    "building": "it is running now, and would be waited for",
}


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation:
    """What `explain` gives. Its `str` says why, and with a store what is tracked and what is not.

    Attributes
    ----------
    hit : bool
        Whether the call would be served without running the function.
    """

    hit: bool
    _text: str

    def __repr__(self) -> str:
        return self._text


def explain(spec: "Spec", cache: Any, call: Call) -> Explanation:
    keys = CallKey.of(cache, call.args, call.kwargs)
    if call.place is not None and not hasattr(call.batch, "ndim"):
        call = call.with_batch(list(call.batch))
    # For each item, None if it would hit.
    reasons: list[str | None] = [None] * len(keys)
    in_store, notes = spec.stored.explain(call) if spec.stored else (None, [])
    for position, key in enumerate(keys):
        if is_disabled():
            reasons[position] = "caching is disabled"
        elif (state := key.state()) != "kept":
            unstored = spec.advisor.why_unstored(key.number)
            if in_store is not None and (in_store[position] is None or unstored is None):
                reasons[position] = in_store[position]
            elif state == "absent" and unstored is not None:
                reasons[position] = f"its result was not stored, since {unstored}"
            else:
                reasons[position] = _STATES.get(state) or _why_absent(cache, key)
    misses = [reason for reason in reasons if reason is not None]
    verdict = "would miss" if misses else "would hit"
    if misses and call.place is not None:
        verdict += f" for {len(misses)} of {len(keys)} items"
    first = ": ".join([f"{spec.advisor.name} {verdict}", *misses[:1]])
    return Explanation(not misses, "\n".join([first, *notes]))


def _why_absent(cache: Any, key: CallKey) -> str:
    names, stats = key.differences(_MOST_COMPARED), cache.stats()
    gone = [
        f"{count} {what}"
        for count, what in (
            (stats.expirations, "expired"),
            (stats.evictions - stats.expirations, "evicted"),
        )
        if count
    ]
    since = f" (of earlier results, {' and '.join(gone)})" if gone else ""
    if not names:
        return f"it was never seen, or has been removed{since}"
    labels = ["the item" if name is None else f"argument {name!r}" for name in names]
    return f"it differs from a cached call in {', '.join(labels)}{since}"
