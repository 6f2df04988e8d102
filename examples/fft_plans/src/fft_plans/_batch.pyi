import numpy as np
from numpy.typing import NDArray

from cachecore import NativeCache

def transform_all(
    plans: NativeCache,
    samples: NDArray[np.complex128],
    spectra: NDArray[np.complex128],
    bounds: NDArray[np.intp],
    inverse: bool,
    threads: int,
) -> None: ...
