"""Progress bars, whose counts and clocks bear on no result."""

from cachecore._libraries.own_code import is_own
from cachecore._libraries.rules import Rules


def rules(cls: type) -> Rules | None:
    if is_own(cls) or not hasattr(cls, "format_meter"):
        return None
    return Rules(stable_key=lambda bar: (getattr(bar, "iterable", None),), has_members=True)
