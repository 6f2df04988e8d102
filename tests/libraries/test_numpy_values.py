import tracemalloc

import numpy as np
import pytest
from library_support import assert_keyed_apart, assert_one_entry, assert_weighs, numbered
from numpy.lib.stride_tricks import sliding_window_view

from cachecore import KernelPool, memoize

needs_string_dtype = pytest.mark.skipif(np.__version__ < "2", reason="needs NumPy 2")


class Quantity(np.ndarray):
    """Has no __array_finalize__, so NumPy's own copies lose the unit."""


def quantity(unit):
    array = np.zeros(2).view(Quantity)
    array.unit = unit
    return array


def test_text_scalars_count_to_their_last_zero():
    def make():
        return [*map(np.bytes_, (b"", b"\0", b"a", b"a\0")), *map(np.str_, ("", "\0", "a", "a\0"))]

    assert_keyed_apart(make)
    pool, loads = KernelPool(len), []
    for key in make():
        with pool.lease(key) as length:
            loads.append(length)
    assert loads == [0, 1, 1, 2] * 2


def test_arrays_of_objects_count_by_their_items():
    def make():
        items = ([1, "a"], [1.0, "a"], [True, "a"], [1, b"a"], [1, None], [1, [2]], [1, [3]])
        arrays = [np.array([0, 0], object) for _ in items]
        for array, pair in zip(arrays, items, strict=True):
            array[0], array[1] = pair
        long = [np.array([*map(str, range(10_000)), last], object) for last in ("x", "y", (1,))]
        fields = [np.array([(1, item)], "i4,O") for item in "ab"]
        return [*arrays, arrays[0].reshape(2, 1), *long, *fields]

    assert_keyed_apart(make)
    text = "ab" * 2
    assert_one_entry(np.array([text, text], object), np.array([text, "".join(text)], object))


@needs_string_dtype
def test_arrays_of_variable_strings_count_by_their_text():
    def make():
        strings = np.dtypes.StringDType
        return [
            *(np.array(texts, strings()) for texts in (["a", "b"], ["ab", ""], ["a" * 99, "b"])),
            *(np.array(["a", gap], strings(na_object=None)) for gap in (None, "", "None")),
            np.array(["a", np.nan], strings(na_object=np.nan)),
        ]

    assert_keyed_apart(make)
    assert_weighs(np.array(["a" * 10**6], "T"), 10**6)


def test_subclasses_count_with_their_masks_and_attributes():
    def make():
        masked = np.ma.masked_array
        return [
            *(masked([1, 2], mask) for mask in (np.ma.nomask, [0, 1], [1, 0])),
            masked([1, 3], [0, 1]),
            masked([1, 2], [0, 1], fill_value=7),
            masked([1, 2], [0, 1], hard_mask=True),
            np.ma.masked,
            np.zeros(2),
            *map(quantity, ("m", "ft")),
            np.rec.fromrecords([(1, 2.0)]),
        ]

    assert_keyed_apart(make)


@pytest.mark.parametrize("copies", [False, True])
def test_a_subclass_comes_back_with_its_attributes(copies):
    result = memoize(copy=copies)(quantity)("m")
    assert (type(result), result.unit, result.flags.writeable) == (Quantity, "m", copies)


@pytest.mark.parametrize("dtype", ["f8", "g", "M8[s]", "i1,f8"])
@pytest.mark.parametrize("shape", [(1500, 1500), (2, 3, 400_000)])
def test_a_large_strided_array_is_keyed_without_a_copy_of_it(shape, dtype):
    array = np.arange(np.prod(shape)).astype(dtype).reshape(shape[::-1]).T
    cached = numbered()
    cached(np.ascontiguousarray(array))
    tracemalloc.start()
    try:
        assert cached(array) == 0
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * 10**6 < array.nbytes / 2
    array[-1, -1] = array[0, 0]
    assert cached(array) == 1


@pytest.mark.parametrize("step", [1, -1])
def test_sliding_windows_are_not_expanded(step):
    signal = np.arange(200_000.0)
    result = memoize(lambda: sliding_window_view(signal[::step], 100_000))()
    expected = signal[::step][100_005]
    signal[:] = 0
    assert (result.shape, result[100_000, 5]) == ((100_001, 100_000), expected)
    with pytest.raises(ValueError):
        result.setflags(write=True)


def test_memory_behind_a_capsule_is_weighed():
    class Holder:
        def __init__(self):
            self.arrays = [np.from_dlpack(np.zeros(10**6, "u1"))] * 2

    assert_weighs(Holder(), 10**6)


def test_each_caller_gets_a_fill_value_of_its_own():
    cached = memoize(copy=True)(lambda: np.ma.masked_array([1, 2], [0, 1], fill_value=7))
    cached().fill_value = 8
    assert cached().filled().tolist() == [1, 7]
