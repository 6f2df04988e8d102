"""Errors that name the argument, no crash on any input, and statistics."""

import copy
import dataclasses
import itertools
import pickle

import pytest
from subjects import Batched, BudgetedPool, Mapping, MappingBatch, Memoize, Pool, each
from support import Thing, run_script

import cachecore as cc
from cachecore.errors import FailedPreconditionError, InvalidArgumentError


def segment():
    return cc.OpSegment()


def runtime():
    return cc.FunctionLibraryRuntime()


def context():
    return cc.IteratorContext()


WRONG_TYPES = {
    "dispose": lambda: cc.OpSegment(dispose=1),
    "name": lambda: cc.SessionState(name=1),
    "session_handle": lambda: segment().add_hold(b"s"),
    "session_handle must": lambda: segment().hold(None),
    "node_name": lambda: segment().find_or_create("s", None, Thing),
    "create_fn": lambda: segment().find_or_create("s", "n", None),
    "maxsize": lambda: cc.TensorHandleCache(maxsize=1.5),
    "maxsize must": lambda: cc.memoize(True),
    "value": lambda: cc.TensorHandleCache().lookup("1", None, None, ""),
    "dtype": lambda: cc.TensorHandleCache().lookup(1, [], None, ""),
    "device_name": lambda: cc.TensorHandleCache().lookup(1, None, None, 0),
    "handle must not": lambda: cc.TensorHandleCache().insert(1, None, None, "", None),
    "framework": lambda: cc.EagerContext(None),
    "handle must be a str": lambda: cc.SessionState().get_tensor(1),
    "tk": lambda: cc.TensorStore().add_tensor("a", 1),
    "id must": lambda: cc.TensorAndKey(1, "1", "cpu"),
    "output_names": lambda: cc.TensorStore().save_tensors("a:0", cc.SessionState()),
    "state must": lambda: cc.TensorStore().save_tensors([], {}),
    "dispose must": lambda: runtime().register("f", dict, dispose=1),
    "definition": lambda: runtime().register("f", None),
    "attrs must be a mapping": lambda: runtime().instantiate("f", [1]),
    "each name in attrs": lambda: runtime().instantiate("f", {1: 1}),
    "attrs must be made of": lambda: runtime().instantiate("f", {"a": [object()]}),
    "options": lambda: runtime().instantiate("f", {}, {}),
    "handle must be an int": lambda: runtime().release_handle(True),
    "args": lambda: runtime().run(0, "ab"),
    "state_handle": lambda: cc.InstantiateOptions(state_handle=None),
    "overlay_lib": lambda: cc.InstantiateOptions(overlay_lib=[]),
    "lib must": lambda: cc.FunctionHandleCache(None),
    "func": lambda: cc.CapturedFunction(1),
    "captured_inputs": lambda: cc.CapturedFunction(id, 1),
    "ret_types": lambda: cc.CapturedFunction(id, ret_types=["no such type"]),
    "ctx": lambda: cc.CapturedFunction(id).run(None, []),
    "done": lambda: cc.CapturedFunction(id).run_async(context(), [], 1),
    "runner": lambda: cc.IteratorContext(runner=1),
    "function_library": lambda: cc.IteratorContext(function_library=1),
    "load": lambda: cc.KernelPool(None),
    "idle_ttl": lambda: cc.KernelPool(str, idle_ttl="1"),
    "key": lambda: cc.KernelPool(str).lease([1]),
    "timeout": lambda: cc.KernelPool(str).lease(1, timeout="1"),
    "copy": lambda: cc.memoize(copy=1),
}
WRONG_VALUES = {
    "maxsize": lambda: cc.TensorHandleCache(maxsize=-1),
    "framework": lambda: cc.EagerContext("os"),
    "max_bytes": lambda: cc.memoize(max_bytes=-(10**30)),
    "ttl": lambda: cc.memoize(ttl=float("nan")),
    "max_idle": lambda: cc.KernelPool(str, max_idle=-1),
    "needs weigh": lambda: cc.KernelPool(str, max_idle_bytes=1),
    "timeout": lambda: cc.KernelPool(str).lease(1, timeout=-1),
}


@pytest.mark.parametrize("argument", WRONG_TYPES)
def test_a_wrong_type_is_named(argument):
    with pytest.raises(TypeError, match=argument):
        WRONG_TYPES[argument]()


@pytest.mark.parametrize("argument", WRONG_VALUES)
def test_a_wrong_value_is_named(argument):
    with pytest.raises(InvalidArgumentError, match=argument):
        WRONG_VALUES[argument]()


@each("bounded")
def test_a_huge_bound_is_no_bound(kind):
    subject = kind(bound=10**30)
    assert subject.get("key", Thing) is subject.get("key", Thing)


@each("disposes", "closes")
def test_use_after_close_is_refused(kind):
    subject = kind()
    subject.get("key", Thing)
    with subject.cache as entered:
        assert entered is subject.cache
    with pytest.raises(FailedPreconditionError, match="closed"):
        subject.get("key", Thing)
    assert subject.counts() == (0, 1, 0)


@each("takes_name", but=[Batched, Memoize])
def test_a_second_init_is_refused_and_changes_nothing(kind):
    subject = kind(name="first")
    value = subject.get("key", Thing)
    required = {cc.KernelPool: [str], cc.FunctionHandleCache: [runtime()]}
    with pytest.raises(FailedPreconditionError, match="only once"):
        subject.cache.__init__(*required.get(type(subject.cache), []), name="second")
    assert (subject.cache.name, subject.get("key", Thing)) == ("first", value)


def test_no_class_can_be_two_caches():
    kinds = [getattr(cc, name) for name in cc.__all__]
    kinds = [kind for kind in kinds if isinstance(kind, type) and hasattr(kind, "stats")]
    kinds.remove(cc.Store)
    assert len(kinds) == 11
    for bases in itertools.permutations(kinds, 2):
        with pytest.raises(TypeError, match="lay-out conflict"):
            type("Both", bases, {})


def test_a_subclass_that_skips_init_is_told_so():
    class Careless(cc.OpSegment):
        def __init__(self):
            pass

    with pytest.raises(FailedPreconditionError, match="__init__"):
        Careless().add_hold("session")


@each("takes_name", but=[Batched, Memoize, Pool, BudgetedPool, Mapping, MappingBatch])
@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.copy, copy.deepcopy])
def test_a_cache_that_cannot_travel_says_what_to_send(kind, duplicate):
    with pytest.raises(TypeError, match=r"send .* instead"):
        duplicate(kind().cache)


@each("takes_name")
def test_a_live_cache_is_listed_with_its_name_and_counts(kind):
    subject = kind(name="listed")
    for key in "aaab":
        subject.get(key, Thing)
    assert [cache for cache in cc.caches() if cache.name == "listed"] == [subject.cache]
    stats = subject.cache.stats()
    assert (stats, stats.hit_rate) == (cc.Stats(hits=2, misses=2, entries=2), 0.5)
    assert issubclass(kind, Memoize) or "'listed' entries=2" in repr(subject.cache)
    del subject
    assert "listed" not in [cache.name for cache in cc.caches()]


def test_stats_are_frozen_and_pickle():
    stats = cc.Stats(1, 2, 3, 4, 5)
    with pytest.raises(dataclasses.FrozenInstanceError):
        stats.hits = 0
    assert pickle.loads(pickle.dumps(stats + stats)) == cc.Stats(2, 4, 6, 8, 10)
    assert cc.Stats().hit_rate == 0.0


def test_no_arguments_crash_any_public_callable():
    """Calls everything with junk, on objects that are new, used, closed or never initialised."""
    output = run_script(
        """
        import copy, gc, logging, pickle, random, warnings
        from concurrent.futures import Future
        import numpy as np
        import cachecore as cc
        import subjects
        from support import Thing

        logging.disable()
        warnings.simplefilter("ignore")
        rng = random.Random(0)
        loop = []
        loop.append(loop)

        class Hostile:
            __hash__ = __eq__ = __index__ = __bool__ = __iter__ = lambda *args: 1 / 0

        def objects():
            made = [kind() for kind in subjects.ALL]
            for subject in made:
                subject.get("key", Thing)
            caches = [subject.cache for subject in made]
            step = cc.CapturedFunction(cc.current_step).run(cc.IteratorContext(), [])
            return [
                *caches, step, step.container, step.cancellation_manager,
                cc.TensorStore(), cc.EagerContext("numpy"), cc.IteratorContext(),
                cc.IteratorContext(caches[1]), cc.CapturedFunction("f"), cc.CapturedFunction(Thing),
                cc.InstantiateOptions(), cc.TensorAndKey(1, 1, ""),
                # From a pool that is no target: closing it with a long timeout would wait for this.
                cc.KernelPool(str).lease("key"), cc.KernelPool(str, copies=1).lease("key"),
            ]

        def blanks(models):
            for model in models:
                try:
                    yield type(model).__new__(type(model))
                except TypeError:
                    pass

        SPECIAL = {"__init__", "__call__", "__enter__", "__exit__", "__len__", "__contains__",
                   "__repr__", "__get__", "__del__", "__set_name__", "__reduce__"}
        calls = 0
        for _ in range(25):
            targets = objects()
            targets += blanks(targets[:])
            work = [getattr(cc, name) for name in cc.__all__] + [copy.copy, pickle.dumps]
            for target in targets:
                for name in dir(target):
                    if name in SPECIAL or not name.startswith("_"):
                        work.append(lambda *args, t=target, n=name: getattr(t, n)(*args))
            junk = [None, 0, -1, 10**30, 1.5, float("nan"), "", "key", "session", "f", b"x", (),
                    {}, {"key": "key"}, loop, Thing, Hostile(), np.zeros(2), np.float32(1)] * 3
            rng.shuffle(work)
            for function in work:
                for count in [0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5]:
                    calls += 1
                    try:
                        result = function(*rng.choices([*junk, *targets, [], [1]], k=count))
                        if isinstance(result, Future):
                            result.exception(20)
                    except Exception as error:
                        assert not isinstance(error, SystemError), error
            for cache in cc.caches():
                cache._check_invariants()
            gc.collect()
        print(calls > 50_000)
    """,
        timeout=280,
    )
    assert output == "True\n"
