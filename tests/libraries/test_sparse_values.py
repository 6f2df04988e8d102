import numpy as np
import pytest
from library_support import assert_keyed_apart, weight_of

from cachecore import memoize

sparse = pytest.importorskip("scipy.sparse")
each_kind = pytest.mark.parametrize(
    "kind",
    [
        getattr(sparse, f"{layout}_{family}")
        for layout in ("csr", "csc", "coo", "bsr", "dia", "lil", "dok")
        for family in ("array", "matrix")
    ],
)


@each_kind
def test_they_are_keyed_by_content(kind):
    dense = [np.eye(2), 2 * np.eye(2), np.eye(2)[::-1], np.eye(2, 3), np.eye(2, dtype="f4")]
    assert_keyed_apart(lambda: [kind(one) for one in dense])


@each_kind
@pytest.mark.parametrize("copy", [None, True])
def test_each_caller_gets_a_copy(kind, copy):
    argument, cached = kind(np.eye(2)), memoize(copy=copy)(lambda matrix: matrix)
    for matrix in cached(argument), cached(argument), argument:
        assert type(matrix) is kind
        matrix *= 3
    assert cached(kind(np.eye(2))).toarray().tolist() == [[1, 0], [0, 1]]
    assert cached.stats().misses == 1


def test_a_shared_result_is_parted_from_an_argument():
    data = np.ones(2)
    cached = memoize(copy=False)(lambda data: sparse.csr_array((data, [0, 1], [0, 1, 2])))
    cached(data)
    data += 1
    assert cached(np.ones(2)).sum() == 2


def test_they_weigh_what_their_arrays_do():
    assert 1.6e6 < weight_of(sparse.csr_array(sparse.eye(10**5)), None) < 1.7e6
