"""Which calls of a memoized function are one entry, which are not, and which are refused."""

import collections
import functools
import inspect
import itertools
import pickle

import numpy as np
import pytest

from cachecore import memoize
from cachecore.errors import InvalidArgumentError


def numbered():
    """A memoized function whose result tells which build it came from."""
    builds = itertools.count()
    return memoize(lambda *args, **kwargs: next(builds))


@pytest.mark.parametrize("dtype", ["f4", ">i8", "?", "U3", "M8[s]", "g", "G", "i1,f8", "V5"])
def test_layout_does_not_count(dtype):
    original = np.arange(12, dtype="u1").reshape(3, 4).astype("S5" if dtype == "V5" else "i8")
    original = original.astype(np.dtype(dtype, align=True))
    # Filling a buffer of noise leaves other bytes in the padding.
    wide = np.full(original.nbytes * 2, 0xAB, "u1").view(original.dtype).reshape(3, 8)
    wide[:, ::2] = original
    forms = [original, np.asfortranarray(original), wide[:, ::2], original[::-1].copy()[::-1]]
    # Unpickling swaps bytes, and makes a double of a long double that is no longer than one.
    if original.dtype.isnative and np.dtype(original.dtype.str).char == original.dtype.char:
        forms.append(pickle.loads(pickle.dumps(original)))
    cached = numbered()
    assert {cached(form) for form in forms} == {0}
    assert cached(original[::-1]) == 1


@pytest.mark.parametrize("size", [1, 7, 8, 9, 127, 128, 129, 449])
def test_every_byte_counts_in_short_and_long_arrays(size):
    cached = numbered()
    rows = np.eye(size + 1, size, dtype="u1")
    assert [cached(row) for row in rows] == list(range(size + 1))
    assert [cached(row) for row in np.asfortranarray(rows)] == list(range(size + 1))


def test_dtype_shape_and_content_count():
    zeros = np.zeros(4, "f4")
    forms = [zeros, zeros.view("i4"), zeros.view(">f4"), zeros.reshape(2, 2), zeros.reshape(4, 1)]
    forms += [-zeros, zeros[:0], zeros[:0].reshape(0, 2), np.zeros((), "f4"), np.float32(0)]
    forms += [zeros.tobytes(), bytearray(zeros), zeros.tolist(), [zeros], (zeros,), {"a": zeros}]
    cached = numbered()
    assert [cached(form) for form in forms * 2] == list(range(len(forms))) * 2


def test_a_change_anywhere_in_a_large_array_is_seen(tmp_path):
    large, cached = np.zeros(100_000), numbered()
    for build, position in enumerate([0, 54_321, -1]):
        large[position] = 1
        assert cached(large) == build
    np.save(tmp_path / "large.npy", large)
    assert cached(np.load(tmp_path / "large.npy", mmap_mode="r")) == 2


def test_containers_count_by_content_and_dicts_in_order():
    cached, items = numbered(), [1]
    forms = [items, {1}, {1.0}, {"a": 1, "b": 2}, {"b": 2, "a": 1}, slice(1), slice(1.0)]
    forms += [collections.OrderedDict(a=1, b=2), {0, 8}]
    assert [cached(form) for form in forms] == list(range(len(forms)))
    items.append(2)
    assert (cached(items), cached([1]), cached({8, 0})) == (len(forms), 0, len(forms) - 1)


def test_attributes_and_the_metadata_of_fields_count():
    class Quantity(float):
        pass

    meters, feet, cached = Quantity(1), Quantity(1), numbered()
    meters.unit, feet.unit = "m", "ft"
    fields = [np.dtype([("a", np.dtype("f4", metadata={"unit": unit}))]) for unit in ("m", "ft")]
    assert [cached(value) for value in [meters, feet, *fields] * 2] == [0, 1, 2, 3] * 2


class Tensor:
    def __array__(self, dtype=None, copy=None):
        return np.zeros(1)


@pytest.mark.parametrize(
    "value",
    [
        np.array([1, iter([])], object),
        np.array([(1, Tensor())], "i4,O"),
        Tensor(),
        memoryview(b"a"),
        iter([1]),
        {}.values(),
        collections.deque([Tensor()]),
        collections.UserDict(a=Tensor()),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_be_keyed_is_refused_by_name(value):
    cached = memoize(lambda first, second: None)
    with pytest.raises(TypeError, match="argument 'second' can't be a key"):
        cached(1, [value])
    assert cached.stats().misses == 0


def test_a_list_that_contains_itself_is_refused():
    loop = []
    loop += [loop, loop]
    with pytest.raises(InvalidArgumentError, match="contains itself"):
        numbered()(loop)


def test_ways_to_pass_the_same_arguments_are_one_entry():
    @memoize
    def f(a, /, b, c=(3, None), *rest, d=4, **more):
        return a, b, c, rest, d, more

    calls = [f(1, 2), f(1, b=2), f(1, 2, (3, None)), f(1, d=4, c=(3, None), b=2)]
    assert calls == [(1, 2, (3, None), (), 4, {})] * 4
    assert f.cache_info() == (3, 1, 1024, 1)
    assert f(1, 2, d=4.0)[4].hex() == (4.0).hex()
    assert f(1, 2, a=5)[5] == {"a": 5}
    assert (f(1, 2, 3, "x", 5)[3], f(1, 2, 3, x=5)[3]) == (("x", 5), ())
    assert list(f(1, 2, y=1, x=2)[5]) + list(f(1, 2, x=2, y=1)[5]) == list("yxxy")
    assert f.invalidate(1, c=(3, None), b=2) is True
    assert f.invalidate(1, 2) is False


def test_a_call_that_does_not_fit_never_hits():
    cached = memoize(lambda a, /, b=2, *, c=3: a)
    cached(1)
    for args, kwargs in [((), {}), ((), {"a": 1}), ((1, 2, 3), {}), ((1, 2), {"b": 2})]:
        with pytest.raises(TypeError):
            cached(*args, **kwargs)


def test_a_default_that_cannot_be_keyed_is_no_obstacle():
    lines = iter([])
    cached = memoize(lambda x, log=lines: x)
    assert (cached(1), cached(x=1), cached.stats().hits) == (1, 1, 1)


def test_a_wrapper_is_not_taken_to_have_the_signature_that_it_shows():
    @memoize
    @functools.wraps(lambda x: None)
    def how(*args, **kwargs):
        return "position" if args else "keyword"

    assert (how(1), how(x=1)) == ("position", "keyword")
    assert str(inspect.signature(how)) == "(x)"


def test_functions_with_many_parameters_or_no_signature_work():
    names = [f"p{index}" for index in range(40)]
    wide = memoize(eval(f"lambda {','.join(names)}: p39"))
    assert wide(*range(40)) == wide(**dict(zip(names, range(40), strict=True))) == 39
    assert wide.stats().hits == 1
    assert memoize(max)(1, 2) == 2


def generator():
    yield


async def async_generator():
    yield


class GeneratorCallable:
    def __call__(self):
        yield


@pytest.mark.parametrize(
    "function",
    [generator, async_generator, GeneratorCallable(), functools.partial(generator)],
)
def test_functions_whose_result_works_once_are_refused_at_decoration(function):
    with pytest.raises(TypeError, match="only once"):
        memoize(function)
