"""The checks on the options of `memoize`."""

import numbers
from typing import Any

from cachecore._base.checks import (
    as_bound,
    as_seconds,
    check_callable,
    check_flag,
    check_text,
    wrong_type,
)
from cachecore._memoize.signatures import as_names
from cachecore.errors import InvalidArgumentError
from cachecore.store import as_store

# These also stand in for what the pickles of earlier releases lack.
DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("maxsize", "max_bytes", "ttl", "copy", "name", "key", "weigh", "store")),
    **dict.fromkeys(("version", "refresh_after", "stale_if_error", "jitter", "cache_if")),
    **dict.fromkeys(("max_batch", "max_wait")),
    "ignore": (),
    "share_errors": False,
    "batched": False,
}
# Each option, and those of which it needs one.
_NEEDS = {
    "version": ("store",),
    "stale_if_error": ("ttl",),
    "jitter": ("ttl", "refresh_after"),
    "max_batch": ("batched",),
    "max_wait": ("batched",),
}


def checked(**options: Any) -> dict[str, Any]:
    """The options in their plain forms."""
    for name in "maxsize", "max_bytes", "max_batch":
        options[name] = as_bound(options[name], name)
    for name in "ttl", "refresh_after", "stale_if_error", "max_wait":
        if not (name == "ttl" and callable(options[name])):
            options[name] = as_seconds(options[name], name)
    for name in "key", "weigh", "cache_if":
        check_callable(options[name], name, optional=True)
    for name in "share_errors", "batched":
        check_flag(options[name], name)
    if options["name"] is not None:
        check_text(options["name"], "name")
    if not isinstance(options["copy"], bool | None):
        raise wrong_type("copy", "True, False or None", options["copy"])
    if type(options["version"]) not in (str, int, type(None)):
        raise wrong_type("version", "a str or an int", options["version"])
    if isinstance(jitter := options["jitter"], bool) or not isinstance(jitter, numbers.Real | None):
        raise wrong_type("jitter", "a share such as 0.1", jitter)
    options["ignore"], options["store"] = as_names(options["ignore"]), as_store(options["store"])
    _check_together(options)
    return options


def _check_together(options: dict[str, Any]) -> None:
    for name, needed in _NEEDS.items():
        if options[name] is not None and all(
            options[it] is None or options[it] is False for it in needed
        ):
            raise InvalidArgumentError(f"{name} has no effect without {' or '.join(needed)}")
    if options["jitter"] is not None and not 0 <= options["jitter"] < 1:
        raise InvalidArgumentError("jitter must be a share from 0 up to but not including 1")
    if options["refresh_after"] is not None and options["maxsize"] == 0:
        raise InvalidArgumentError("refresh_after serves from memory, so maxsize can't be 0")
    if options["max_batch"] == 0:
        raise InvalidArgumentError("max_batch must be 1 or more")
    if options["max_wait"] is not None and options["max_wait"] > 3600:
        raise InvalidArgumentError("max_wait is in seconds, and must be at most 3600")
    ttl, refresh_after = options["ttl"], options["refresh_after"]
    if isinstance(ttl, float) and refresh_after is not None and refresh_after >= ttl:
        raise InvalidArgumentError(
            f"refresh_after ({refresh_after:g}) must be less than ttl ({ttl:g}), by which the "
            "result has gone"
        )
    only_arguments = options["store"] is None and options["key"] is not None
    if only_arguments and not all(name.startswith("self.") for name in options["ignore"]):
        raise InvalidArgumentError("give key or ignore, not both: key alone decides what counts")
