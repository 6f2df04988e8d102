"""SciPy's sparse arrays and matrices."""

from typing import Any

import scipy.sparse

from cachecore._libraries.rules import Rules

# What each format is made of. A dictionary of keys has its items instead.
_PARTS = {
    "bsr": ("data", "indices", "indptr"),
    "coo": ("data", "coords"),
    "csc": ("data", "indices", "indptr"),
    "csr": ("data", "indices", "indptr"),
    "dia": ("data", "offsets"),
    "lil": ("data", "rows"),
}


def rules(cls: type) -> Rules | None:
    if not issubclass(cls, scipy.sparse.sparray | scipy.sparse.spmatrix):
        return None
    return Rules(key=_key, copy=lambda matrix: matrix.copy(), cells=_parts)


def _parts(matrix: Any) -> list[Any]:
    return [getattr(matrix, name) for name in _PARTS.get(matrix.format, ())]


def _key(matrix: Any) -> tuple[Any, ...]:
    return matrix.shape, matrix.dtype, *(_parts(matrix) or [dict(matrix.items())])
