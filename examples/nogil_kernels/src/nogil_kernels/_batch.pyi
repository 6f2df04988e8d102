from collections.abc import Iterable
from typing import final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cachecore import OpSegment, TensorHandleCache

@final
class Fir:
    def __new__(cls, taps: ArrayLike) -> Fir: ...

@final
class Route:
    def __new__(cls, session: str, node: str, gain: float) -> Route: ...

def run_batch(
    segment: OpSegment,
    constants: TensorHandleCache,
    routes: Iterable[Route],
    signals: ArrayLike,
    *,
    threads: int = 2,
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]: ...
