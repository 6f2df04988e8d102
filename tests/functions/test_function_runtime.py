import decimal
import enum
import itertools
import pickle
import types

import numpy as np
import pytest
from support import Background, Gate, await_waiters

from cachecore import FunctionHandleCache, FunctionLibraryRuntime, InstantiateOptions, canonicalize
from cachecore.errors import AlreadyExistsError, FailedPreconditionError, NotFoundError


@pytest.fixture
def disposed():
    return []


@pytest.fixture
def lib(disposed):
    lib = FunctionLibraryRuntime()
    lib.register("attrs", lambda **attrs: lambda: attrs, dispose=disposed.append)
    lib.register("count", lambda: itertools.count().__next__, dispose=disposed.append)
    return lib


def test_an_instance_lives_until_its_last_reference_goes(lib, disposed):
    handle = lib.instantiate("count")
    assert lib.instantiate("count", {}, InstantiateOptions()) == handle == 0
    body = lib.get_function_body(np.int64(handle))
    lib.release_handle(handle)
    assert (lib.run(handle, []), lib.run(handle, ()), disposed) == (0, 1, [])
    for _ in range(3):
        lib.release_handle(handle)
    assert (disposed, lib.stats().entries) == ([body], 0)
    with pytest.raises(NotFoundError):
        lib.run(handle, [])
    with pytest.raises(NotFoundError):
        lib.get_function_body(2**64 - 1)
    assert lib.instantiate("count") == 1
    assert lib.run(1, []) == 0


def test_names_are_registered_once_and_have_to_be_known(lib):
    with pytest.raises(AlreadyExistsError):
        lib.register("count", dict)
    with pytest.raises(NotFoundError, match="'later'"):
        lib.instantiate("later")
    lib.register("later", lambda: abs)
    assert lib.run(lib.instantiate("later"), [-2]) == 2


def test_a_body_that_is_not_callable_is_disposed_and_refused(lib, disposed):
    lib.register("bad", lambda: 5, dispose=disposed.append)
    with pytest.raises(TypeError, match="'bad'"):
        lib.instantiate("bad")
    assert (disposed, lib.stats().entries) == ([5], 0)


def test_state_handles_keep_state_apart(lib):
    first, second = (
        lib.instantiate("count", None, InstantiateOptions(state_handle=text)) for text in "ab"
    )
    assert [lib.run(handle, []) for handle in (first, first, second)] == [0, 1, 0]


def test_an_overlay_is_tried_first_and_matches_by_identity(lib):
    def instantiate(name, overlay):
        return lib.instantiate(name, None, InstantiateOptions(overlay_lib=overlay))

    overlay = {"count": lambda: lambda: "overlaid"}
    assert lib.run(instantiate("count", overlay), []) == "overlaid"
    assert lib.run(instantiate("attrs", overlay), []) == {}
    assert instantiate("count", overlay) == 0 != instantiate("count", dict(overlay))


@pytest.mark.parametrize("count", [2, 5, 40])
def test_the_order_of_attrs_does_not_matter(lib, count):
    attrs = {f"a{index}": {"x": index, "y": [1, 2]} for index in range(count)}
    reordered = {name: dict(reversed(value.items())) for name, value in reversed(attrs.items())}
    handle = lib.instantiate("attrs", attrs)
    assert lib.instantiate("attrs", types.MappingProxyType(reordered)) == handle
    assert canonicalize("attrs", attrs) == canonicalize("attrs", reordered)
    attrs["a0"]["y"].reverse()
    assert lib.instantiate("attrs", attrs) != handle


def test_changing_attrs_afterwards_changes_neither_key_nor_body(lib):
    attrs = {"sizes": [1], "weights": np.zeros(2)}
    handle = lib.instantiate("attrs", attrs)
    attrs["sizes"].append(2)
    attrs["weights"] += 1
    assert lib.instantiate("attrs", {"sizes": [1], "weights": np.zeros(2)}) == handle
    assert (lib.run(handle, [])["sizes"], lib.run(handle, [])["weights"].sum()) == ([1], 0)


def test_enums_and_decimals_are_attrs(lib):
    mode = enum.Flag("Mode", "READ WRITE")
    values = [mode.READ, mode.READ | mode.WRITE, decimal.Decimal("1.0"), decimal.Decimal("1.00")]
    assert [lib.instantiate("attrs", {"a": value}) for value in values * 2] == [0, 1, 2, 3] * 2


def test_canonical_text_is_readable_and_tells_options_apart():
    assert canonicalize("f", {"b": [1, 2.0], "a": "x"}) == "f[a='x',b=[1,2.0]]"
    options = [
        None,
        InstantiateOptions(state_handle="s"),
        InstantiateOptions(overlay_lib={}),
        InstantiateOptions(overlay_lib={}),
    ]
    assert len({canonicalize("f", None, chosen) for chosen in options}) == 4
    assert canonicalize("f", {"a=1,b": 2}) != canonicalize("f", {"a": 1, "b": 2})
    twin = pickle.loads(pickle.dumps(options[1]))
    assert repr(twin) == "InstantiateOptions(state_handle='s', overlay_lib=None)"


def test_an_instance_released_while_it_runs_is_disposed_when_the_run_ends(lib, disposed):
    def body(depth):
        if depth:
            return lib.run(handle, [depth - 1])
        lib.release_handle(handle)
        with pytest.raises(NotFoundError):
            lib.run(handle, [0])
        return list(disposed)

    lib.register("f", lambda: body, dispose=disposed.append)
    handle = lib.instantiate("f")
    assert lib.run(handle, [10]) == []
    assert disposed == [body]


def test_two_handle_caches_share_no_instance(lib):
    first, second = FunctionHandleCache(lib), FunctionHandleCache(lib)
    assert int(first.state_handle) != int(second.state_handle)
    assert len({owner.instantiate("count") for owner in (first, first, second, lib)}) == 3


def test_two_state_handles_of_a_caller_are_two_references_to_one_instance(lib, disposed):
    cache = FunctionHandleCache(lib)
    handles = {cache.instantiate("count", None, InstantiateOptions(state_handle=s)) for s in "ab"}
    assert (len(handles), cache.stats().entries) == (1, 2)
    cache.clear()
    assert (len(disposed), lib.stats().entries) == (1, 0)
    assert cache.instantiate("count") not in handles


def test_overlapping_misses_leave_one_reference(lib):
    gate, cache = Gate(), FunctionHandleCache(lib)
    lib.register("slow", lambda: gate.pass_through(abs))
    calls = [Background(cache.instantiate, "slow") for _ in range(2)]
    await_waiters(1)
    gate.open()
    assert [call.result() for call in calls] == [0, 0]
    cache.clear()
    assert lib.stats().entries == 0


def test_a_clear_during_instantiation_gives_a_live_handle(lib, disposed):
    cache = FunctionHandleCache(lib)

    def definition():
        if not disposed:
            cache.clear()
        return len(disposed).__int__

    lib.register("f", definition, dispose=disposed.append)
    assert lib.run(cache.instantiate("f"), []) == 1
    assert lib.stats().entries == 1


def test_each_reference_is_released_once_though_releases_fail():
    released = []

    class Failing(FunctionLibraryRuntime):
        def release_handle(self, handle):
            released.append(handle)
            raise OSError(handle)

    lib = Failing()
    lib.register("f", lambda n: abs)
    cache = FunctionHandleCache(lib)
    handles = [cache.instantiate("f", {"n": n}) for n in range(3)]
    with pytest.raises(OSError):
        cache.clear()
    cache.close()
    assert released == handles


def test_later_callers_neither_wait_for_nor_get_a_build_from_before_a_clear(lib):
    gate, cache, versions = Gate(), FunctionHandleCache(lib), itertools.count(1)

    def definition():
        version = next(versions)
        return (gate.pass_through(version) if version == 1 else version).__int__

    lib.register("f", definition)
    early = Background(cache.instantiate, "f")
    gate.await_entry()
    cache.clear()
    handle = cache.instantiate("f")
    gate.open()
    assert (early.result(), lib.run(handle, []), lib.stats().entries) == (handle, 2, 1)


def test_a_definition_that_always_clears_its_cache_is_an_error(lib):
    cache = FunctionHandleCache(lib)
    lib.register("f", lambda: cache.clear() or abs)
    with pytest.raises(FailedPreconditionError, match="every time"):
        cache.instantiate("f")
    assert lib.stats().entries == 0


def test_a_waiter_that_takes_over_builds_from_the_attrs_that_it_came_with(lib):
    gate, attrs = Gate(), {"n": 1}
    lib.register("f", lambda n: n.__int__ if gate.opened.is_set() else gate.pass_through())
    failing = Background(lib.instantiate, "f", {"n": 1})
    gate.await_entry()
    waiter = Background(lib.instantiate, "f", attrs)
    await_waiters(1)
    attrs["n"] = 2
    gate.open()
    with pytest.raises(TypeError):
        failing.result()
    assert lib.run(waiter.result(), []) == 1


def test_a_call_during_a_clear_gets_no_instance_from_before_it(lib):
    cache, during = FunctionHandleCache(lib), []

    def dispose(body):
        if not during:
            during.append(cache.instantiate("f", {"n": 1}))

    lib.register("f", lambda n: abs, dispose=dispose)
    before = [cache.instantiate("f", {"n": n}) for n in range(2)]
    cache.clear()
    assert during[0] not in before


@pytest.mark.parametrize("count", [1, 6, 7])
def test_a_handle_cache_finds_flat_attrs_in_any_order_and_of_any_str_type(lib, count):
    class Size(int):
        pass

    cache, attrs = FunctionHandleCache(lib), {f"a{index}": index for index in range(count)}
    handle = cache.instantiate("attrs", attrs)
    assert cache.instantiate("attrs", dict(reversed(attrs.items()))) == handle
    assert cache.instantiate("attrs", {np.str_(name): n for name, n in attrs.items()}) == handle
    assert cache.instantiate("attrs", {**attrs, "a0": Size(0)}) != handle
    assert cache.stats().hits == 2


class Metres(float):
    pass


class Slotted(float):
    __slots__ = ("unit",)


class Layout:
    def __init__(self, width):
        self.width = width


def labelled(value, unit):
    value.unit = unit
    return value


def unusual_attrs():
    subclasses = [type("Sub", (base,), {}) for base in (int, complex, str, tuple, frozenset)]
    namesakes = np.frompyfunc(abs, 1, 1), np.frompyfunc(abs, 1, 1)
    return lambda: [
        *(slice(1), slice(1.0), slice(0, 1), slice([1]), range(1), (slice(1), ...), ...),
        *(np.add, np.tanh, *namesakes, {1, "a"}, frozenset({1, "a"}), {1.0, "a"}),
        *(labelled(Metres(1), unit) for unit in ("m", "km", Layout(1), Layout(2))),
        *(labelled(Slotted(1), unit) for unit in ("m", "km")),
        *(labelled(kind(), unit) for kind in subclasses for unit in ("m", "km")),
        *(Metres(1), np.dtype("q"), np.dtype("Q"), np.zeros(1, "q"), np.longlong(1)),
    ]


def test_unusual_attrs_each_have_one_instance_and_one_text(lib):
    make = unusual_attrs()
    cache, count = FunctionHandleCache(lib), len(make())
    requests = [("attrs", {"a": value}) for value in make() + make()]
    for name_of in lib.instantiate, cache.instantiate, canonicalize:
        names = [name_of(*request) for request in requests]
        assert (len(set(names)), names[:count]) == (count, names[count:])


def test_texts_agree_with_instances_on_dtypes_that_are_equal(lib):
    codes = "ilqpILQPdg"
    values = [f(code) for code in codes for f in (np.dtype, lambda code: np.zeros((), code))]
    values += [np.dtype(code).type(1) for code in codes[:-1]]
    requests = [("attrs", {"a": value}) for value in values]
    handles = [lib.instantiate(*request) for request in requests]
    texts = [canonicalize(*request) for request in requests]
    assert list(map(handles.index, handles)) == list(map(texts.index, texts))


def test_an_attr_whose_attributes_cannot_be_told_apart_is_refused(lib):
    with pytest.raises(TypeError, match="function"):
        lib.instantiate("attrs", {"a": labelled(Metres(1), lambda: None)})
