"""A cache that native code fills and reads without the GIL."""

from pathlib import Path

from cachecore import _core
from cachecore._base.checks import as_bound
from cachecore._mixins import Closing, Described, StaysInProcess

__all__ = ["NativeCache", "get_include"]


class NativeCache(_core.NativeCache, Closing, Described, StaysInProcess):
    """Maps bytes to pointers, for Cython, C, C++ and Numba code that runs without the GIL.

    Python makes, watches and clears it. Native code gets at it with `cc_native_of`, and looks up
    with `cc_get_or_build`: see `cachecore.h`. Each value is built once, and destroyed when it has
    left the cache and nobody uses it. Values in steady use survive a stream of one-off keys.

    Parameters
    ----------
    maxsize : int or None, default 1024
        How many values to keep. None lifts the bound.
    max_bytes : int, optional
        A bound on the sum of the sizes that the builders report.
    name : str, optional
        A label, under which `cachecore.metrics` exports the counts.

    Raises
    ------
    InvalidArgumentError
        If a bound is negative.

    Examples
    --------
    >>> with NativeCache(max_bytes=64 << 20, name="plans") as plans:
    ...     len(plans), plans.stats().bytes
    (0, 0)
    """

    __slots__ = ()
    _send_instead = "its settings"

    def __init__(
        self, maxsize: int | None = 1024, *, max_bytes: int | None = None, name: str | None = None
    ) -> None:
        self._open(
            name, max_count=as_bound(maxsize, "maxsize"), max_bytes=as_bound(max_bytes, "max_bytes")
        )


def get_include() -> str:
    """The folder of `cachecore.h`, to give to a C or C++ compiler.

    Examples
    --------
    >>> import os
    >>> os.listdir(get_include())
    ['cachecore.h']
    """
    return str(Path(__file__).with_name("include"))
