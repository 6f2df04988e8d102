"""msgspec's structs."""

from typing import Any

import msgspec

from cachecore._libraries.rules import Rules, record_rules


def rules(cls: Any) -> Rules | None:
    if not issubclass(cls, msgspec.Struct):
        return None
    return record_rules(cls, cls.__struct_fields__, is_frozen=cls.__struct_config__.frozen)
