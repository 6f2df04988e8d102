"""Why a value left a Cache."""

import enum


class RemovalCause(enum.Enum):
    """Why a value left a `Cache`: the third argument of its `on_remove`.

    Attributes
    ----------
    EVICTED
        There was no room for it, or it was too large to keep.
    EXPIRED
        Its lifetime ran out, or it went unused for too long.
    REPLACED
        Another value was stored under its key.
    REMOVED
        It was deleted or popped, or the cache was cleared or dropped.
    """

    __module__ = "cachecore"

    EVICTED = 1
    EXPIRED = 2
    REPLACED = 3
    REMOVED = 4
