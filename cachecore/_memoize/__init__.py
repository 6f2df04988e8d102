"""The cold side of `memoize`. Its hits are in _engine/memoize."""

from cachecore._memoize.decorator import memoize
from cachecore._memoize.spec import _follow, _restore

__all__ = ["_follow", "_restore", "memoize"]
