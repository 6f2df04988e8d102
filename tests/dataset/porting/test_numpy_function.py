"""What `numpy_function` casts, and what it refuses."""

import numpy as np
import pytest

from cachecore.data import numpy_function
from cachecore.errors import InvalidArgumentError


@pytest.mark.parametrize(
    ("result", "dtype", "expected"),
    [
        (0.1, "float32", np.float32(0.1)),
        (255, np.uint8, np.uint8(255)),
        (np.uint8([1, 2]), int, np.array([1, 2])),
        (np.empty(0), "int32", np.empty(0, np.int32)),
        (np.array([["é"], ["a"]]), bytes, np.array([["é".encode()], [b"a"]], object)),
        ("a\0", str, b"a\0"),
    ],
)
def test_a_result_is_cast_within_its_kind(result, dtype, expected):
    assert repr(numpy_function(lambda: result, [], dtype)) == repr(expected)


@pytest.mark.parametrize(
    ("result", "dtype", "words"),
    [
        (1.0, "int32", "holds float64, but Tout has int32"),
        (1, "float32", "holds int64, but Tout has float32"),
        (True, "int32", "holds bool"),
        ("1", "int32", "holds text"),
        (1, bytes, "Tout has text"),
        (256, "uint8", "does not fit uint8"),
        (-1, "uint64", "does not fit uint64"),
        (1e300, "float32", "does not fit float32"),
        ({}, bytes, "no dtype fits: dict"),
        (None, "int32", "gave 0 results"),
        ([1, 2], "int32", "gave 2 results, but Tout has 1"),
        ((1, 2.5), ["int32", "int32"], "result 1 of func"),
    ],
)
def test_any_other_result_is_refused(result, dtype, words):
    with pytest.raises(InvalidArgumentError, match=words):
        numpy_function(lambda: result, [], dtype)


def test_a_result_is_a_copy_and_no_result_is_an_empty_tuple():
    buffer = np.zeros(2)
    assert not np.shares_memory(numpy_function(lambda: buffer, [], float), buffer)
    assert numpy_function(lambda: None, [], []) == ()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((abs, [1]), "Tout"),
        ((3, [1], int), "func"),
        ((abs, 1, int), "inp"),
        ((abs, [1], 3), "Tout"),
    ],
)
def test_a_bad_argument_is_named(arguments, words):
    with pytest.raises(TypeError, match=words):
        numpy_function(*arguments)
