"""The codec, in both of its forms: a payload of bytes, and the JSON in a state."""

import contextlib
import fractions
import json
import pickle
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as st_numpy

from cachecore._codec.payload import Writer, decode, encode
from cachecore._store import values as in_store
from cachecore.data._state.values import pack, unpack
from cachecore.errors import DataLossError

STRINGS = getattr(np.dtypes, "StringDType", object)
FIELDS = [("id", "u1"), ("at", "<f4", (2,))]
DTYPES = st.one_of(
    st_numpy.scalar_dtypes(),
    st_numpy.byte_string_dtypes(),
    st_numpy.unicode_string_dtypes(endianness="="),
    st.sampled_from([np.dtype(FIELDS), np.dtype([("inner", FIELDS, (2,)), ("é", ">m8[s]")])]),
)
ARRAYS = st_numpy.arrays(DTYPES, st_numpy.array_shapes(min_dims=0, min_side=0, max_side=3))
TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=5)
KEYS = st.none() | st.booleans() | st.integers() | TEXT | st.binary(max_size=5)
LEAVES = st.one_of(
    KEYS,
    st.sampled_from([2**63, -(2**63), "\ud800", np.str_("a\0"), np.bytes_(b"a\0")]),
    st.floats(),
    st.complex_numbers(),
    st.sets(KEYS, max_size=3),
    st.frozensets(KEYS, max_size=3),
    DTYPES,
    ARRAYS.map(lambda array: array.T[()]),  # in Fortran's order, or a scalar
    st.lists(TEXT, max_size=3).map(lambda texts: np.array(texts, STRINGS)),
)
VALUES = st.recursive(
    LEAVES,
    lambda values: st.one_of(
        st.lists(values, max_size=3),
        st.lists(values, max_size=3).map(tuple),
        st.lists(values, max_size=3).map(lambda items: np.fromiter(items, object, len(items))),
        st.dictionaries(KEYS, values, max_size=3),
    ),
    max_leaves=6,
)


def content(value):
    """What has to survive, in a form that `==` compares exactly."""
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return value.dtype, value.shape, content(value.ravel().tolist())
    if isinstance(value, np.ndarray | np.generic) and not isinstance(value, str | bytes):
        return type(value), value.dtype, value.shape, value.tobytes()
    if isinstance(value, list | tuple | dict):
        return type(value), [*map(content, value.items() if type(value) is dict else value)]
    return type(value), repr(value) if isinstance(value, float | complex) else value


def payload_of(value, dumps=None):
    return b"".join(encode(value, dumps) if dumps else Writer().write(value))


def with_outline(outline, buffers=b""):
    text = json.dumps(outline).encode()
    return struct.pack("<Q", len(text)) + text + buffers


@settings(max_examples=150)
@given(VALUES)
def test_plain_data_comes_back_from_bytes_and_from_json(value):
    assert content(decode(payload_of(value))) == content(value)
    assert content(unpack(json.loads(json.dumps(pack(value), allow_nan=False)))) == content(value)


@given(VALUES, st.data())
def test_damaged_bytes_give_a_value_or_the_one_error(value, data):
    whole = payload_of(value)
    for _ in range(10):
        at = data.draw(st.integers(0, len(whole) - 1))
        with pytest.raises(DataLossError):
            decode(whole[:at])
        with contextlib.suppress(DataLossError):
            decode(whole[:at] + data.draw(st.binary(max_size=2)) + whole[at + 1 :])
    with pytest.raises(DataLossError):
        decode(whole + b"\0")


VAST = {"array": ["|u1", [10**12, 0], 0]}  # It takes no bytes, but has that many rows.


@pytest.mark.parametrize(
    "outline",
    [
        *({kind: VAST} for kind in ("tuple", "set", "frozenset", "complex", "character")),
        *({"bytes": size} for size in (10**12, -1, [-8, 8], [10**12, 0], 0.5, None)),
        *({"array": [dtype, [0], 0]} for dtype in ("|O", "T", "<M8[s/0]", "i4,i4", [["a", "|O"]])),
        {"character": 10**12},
        {"array": ["<f8", [10**12], 0]},
        {"scalar": ["|V2000000000", [0], 0]},
        {"objects": [[10**12], []]},
        {"strings": [[1], [VAST]]},
        {"pickle": 0},
        {"os.system": []},
        {},
    ],
    ids=str,
)
def test_malformed_outline_is_refused_in_little_memory(outline):
    tracemalloc.start()
    try:
        with pytest.raises(DataLossError, match="malformed"):
            decode(with_outline(outline))
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


def test_outline_that_nests_without_end_is_refused():
    with pytest.raises(DataLossError):
        decode(struct.pack("<Q", 10**5) + b"[" * 10**5)


def test_other_values_need_the_callers_hooks():
    value = [fractions.Fraction(1, 3), np.zeros(1, [("a", object)])]
    with pytest.raises(TypeError, match="a Fraction is not plain data"):
        encode(value)
    payload = payload_of(value, pickle.dumps)
    with pytest.raises(DataLossError, match="'pickle' is no kind of plain data"):
        decode(payload)
    assert repr(decode(payload, pickle.loads)) == repr(value)
    with pytest.raises(ModuleNotFoundError):
        decode(payload.replace(b"fractions", b"fractionz"), pickle.loads)


def test_large_buffers_are_written_without_a_copy_and_mapped_back():
    value = [b"odd", np.arange(10_001, dtype="i2"), np.arange(3), np.arange(9000).view("M8[s]")]
    pieces, arrays = in_store.encode(value, {})
    for large, array in zip(value[1::2], arrays, strict=True):
        assert np.shares_memory(np.frombuffer(array, "u1"), large)
    body, memory = b"".join(pieces), list(map(bytes, arrays))
    mapped, copied = (in_store.decode(body, memory, {}, maps) for maps in (True, False))
    assert content(mapped) == content(copied) == content(value)
    for view, copy, buffer in zip(mapped[1::2], copied[1::2], memory, strict=True):
        assert np.shares_memory(view, np.frombuffer(buffer, "u1"))
        assert copy.flags.writeable and not np.shares_memory(copy, view)


def test_large_array_with_gaps_and_int_too_long_to_print_come_back():
    value = [np.arange(10**5).reshape(100, -1)[::2, ::-3].T, 10**5000]
    assert content(decode(payload_of(value))) == content(value)
    assert content(unpack(json.loads(json.dumps(pack(value))))) == content(value)


def test_forms_that_only_states_of_version_1_have_load():
    packed = [2**70, {"complex": [1.5, {"float": "-inf"}]}, {"dtype": "|O"}]
    assert unpack(packed) == [2**70, complex(1.5, -np.inf), np.dtype(object)]
