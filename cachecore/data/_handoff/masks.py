"""The one kind of array that frameworks would read wrongly instead of refusing."""

from typing import Any

import numpy as np

from cachecore.errors import InvalidArgumentError


def refuse_masked(leaf: Any) -> Any:
    if isinstance(leaf, np.ma.MaskedArray):
        raise InvalidArgumentError("a tensor would lose an array's mask: call its filled() first")
    return leaf
