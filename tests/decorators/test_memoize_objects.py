"""Objects as arguments: a call is matched by all that the function could see in them."""

import argparse
import dataclasses
import enum
import functools
import gc
import logging
import random
import threading
import types
import warnings
import weakref

import hypothesis
import numpy as np
import pytest
from libraries.library_support import assert_keyed_apart, assert_one_entry, assert_refused, numbered
from support import Thing

from cachecore import memoize, register_type
from cachecore._libraries.own_code import is_own
from cachecore.errors import InvalidArgumentError


class Config:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Slotted:
    __slots__ = ("__hidden", "scale")

    def hide(self, value):
        self.__hidden = value


def assert_each_change_is_seen(argument, *changes):
    cached = numbered()
    assert cached(argument) == cached(argument) == 0
    for number, change in enumerate(changes, 1):
        change()
        assert cached(argument) == cached(argument) == number


def test_an_own_instance_goes_by_identity_and_attributes():
    inner = Config(rate=0.1)
    config = Config(scale=1, items=[1], weights=np.zeros(200), inner=inner)
    assert_each_change_is_seen(
        config,
        lambda: setattr(config, "scale", True),
        lambda: config.items.append(2),
        lambda: config.weights.fill(1),
        lambda: setattr(inner, "rate", 0.2),
        lambda: setattr(config, "inner", Config(rate=0.2)),
        lambda: delattr(config, "items"),
    )
    cached = numbered()
    assert [cached(Config(scale=1)) for _ in range(2)] == [0, 1]


def test_an_earlier_state_is_found_again():
    config, cached = Config(), numbered()
    assert [cached(config) for config.scale in (1, 2, 1, [1], 2, [1])] == [0, 1, 0, 2, 1, 2]


def test_slots_and_the_attributes_of_its_class_count():
    class Defaults:
        scale = 1

    class Late:
        pass

    slotted, defaults, late = Slotted(), Defaults(), Late()
    assert_each_change_is_seen(
        slotted, lambda: setattr(slotted, "scale", 1), lambda: slotted.hide(1)
    )
    assert_each_change_is_seen(
        defaults, lambda: setattr(Defaults, "scale", 2), lambda: setattr(defaults, "scale", 3)
    )
    assert_each_change_is_seen(late, lambda: setattr(Late, "scale", 2))


def test_an_own_equality_does_not_hide_an_attribute():
    class User(Config):
        def __eq__(self, other):
            return self.name == other.name

        def __hash__(self):
            return hash(self.name)

    assert_keyed_apart(lambda: [User(name="a", plan=plan) for plan in ("free", "pro")])


@pytest.mark.filterwarnings("ignore:.*takes longer to read")
def test_cycles_and_long_chains_are_followed():
    nodes = [Config(value=0) for _ in range(5000)]
    for node, following in zip(nodes, nodes[1:] + nodes[:1], strict=True):
        node.next, node.all = following, {"first": nodes[0]}
    assert_each_change_is_seen(nodes[0], lambda: setattr(nodes[-1], "value", 1))


def test_records_may_form_a_cycle():
    @dataclasses.dataclass
    class Tree:
        label: object
        children: list = dataclasses.field(default_factory=list)
        parent: object = dataclasses.field(default=None, compare=False)

    def leaf_of(*labels):
        root = Tree("root")
        root.children += [Tree(label, parent=root) for label in labels]
        return root.children[0]

    assert_keyed_apart(lambda: [leaf_of(1, 2), leaf_of(1, 3), leaf_of(1)])


def test_an_attribute_that_cannot_be_keyed_goes_by_identity():
    loop = []
    loop.append(loop)
    config = Config(parts={"lines": iter([]), "scale": 1}, view=memoryview(b"a"), loop=loop)
    assert_each_change_is_seen(
        config,
        lambda: config.parts.update(scale=2),
        lambda: config.parts.update(lines=iter([])),
        lambda: setattr(config, "loop", [loop]),
    )


def test_parsed_options_are_read_alone_or_as_an_attribute():
    assert_keyed_apart(lambda: [argparse.Namespace(rate=rate) for rate in (1, 2)])
    config = Config(args=argparse.Namespace(rate=1))
    assert_each_change_is_seen(config, lambda: setattr(config.args, "rate", 2))


def test_a_subclass_of_a_dataclass_has_its_own_attributes_counted():
    @dataclasses.dataclass
    class Base:
        name: str

    class Sub(Base):
        def __init__(self, extra):
            super().__init__("a")
            self.extra = extra

    assert_keyed_apart(lambda: [Sub(1), Sub(2), Sub([2]), Base("a")])


def test_a_cached_property_or_a_memoized_method_does_not_count():
    class Lazy(Config):
        total = functools.cached_property(lambda self: self.scale)

        @memoize
        def double(self):
            return 2 * self.scale

    lazy, use = Lazy(scale=1), memoize(lambda lazy: lazy.total + lazy.double())
    assert (use(lazy), use(lazy), use.stats().hits) == (3, 3, 1)


def test_a_handle_goes_by_identity():
    logger, cached = logging.getLogger("a handle"), numbered()
    assert [cached(it) for it in (logger, threading.Event(), threading.Lock())] == [0, 1, 2]
    logger.setLevel(5)
    assert cached(logger) == 0


def test_a_class_can_be_made_a_handle_which_is_kept_alive():
    class Service(Config):
        __hash__ = None

    register_type(Service, key=id)
    service, itself = Service(calls=0), memoize(lambda service: [service])
    assert itself(service)[0] is service
    service.calls += 1
    assert itself(service)[0] is service and itself.stats().hits == 1
    cached = numbered()
    assert [cached(Service()) for _ in range(50)] == list(range(50))  # No address comes twice.
    alive = weakref.ref(service)
    del service
    itself.cache_clear()
    assert alive() is None


def test_a_partial_and_a_bound_method_go_by_what_is_bound():
    weights, config, table = np.ones(2), Config(scale=1), {"a": 1}
    assert_one_entry(functools.partial(pow, 2, mod=5), functools.partial(pow, 2, mod=5))
    assert_each_change_is_seen(functools.partial(np.dot, weights), lambda: weights.fill(3))
    assert_each_change_is_seen(functools.partial(dict, x=table), lambda: table.update(a=2))
    assert_each_change_is_seen(config.__init__, lambda: setattr(config, "scale", 2))
    assert_each_change_is_seen(table.get, lambda: table.update(a=3))
    assert_each_change_is_seen(table.__len__, table.clear)
    assert_keyed_apart(lambda: [table.get, table.pop, len, abs, "a".join, "b".join])


GENERATORS = {
    "Random": (lambda: random.Random(0), lambda rng: rng.random()),
    "Generator": (lambda: np.random.default_rng(0), lambda rng: rng.random()),
    "RandomState": (lambda: np.random.RandomState(0), lambda rng: rng.rand()),
    "PCG64": (lambda: np.random.PCG64(0), lambda rng: rng.random_raw()),
}


@pytest.mark.parametrize("name", GENERATORS)
def test_a_random_generator_is_refused(name):
    @dataclasses.dataclass(frozen=True)
    class Settings:
        rng: object

    make, draw = GENERATORS[name]
    for holder in (lambda rng: rng), Settings, functools.partial(functools.partial, draw):
        assert_refused(holder(make()), f"{name} that the call would change.*seed")


@pytest.mark.parametrize("name", GENERATORS)
def test_one_inside_an_object_gives_the_draws_that_it_would_without_a_cache(name):
    make, draw = GENERATORS[name]
    plain, config = make(), Config(rng=make(), scale=2)
    sample, scale = memoize(lambda config: draw(config.rng)), memoize(lambda config: config.scale)
    assert [sample(config) for _ in range(3)] == [draw(plain) for _ in range(3)]
    assert (scale(config), scale(config), scale.stats().hits) == (2, 2, 1)


def test_a_call_that_changes_its_object_is_not_stored(caplog):
    @memoize
    def step(counter):
        counter.count += 1
        return counter.count

    counter = Config()
    with caplog.at_level(logging.INFO, "cachecore"):
        for _ in range(3):
            counter.count = 0
            assert step(counter) == counter.count == 1
    assert step.stats().uncached == 3
    [record] = caplog.records
    assert "step was not cached: an argument" in record.getMessage()


@pytest.mark.parametrize("kind", [Config, types.SimpleNamespace])
def test_ignore_takes_an_attribute(kind):
    @memoize(ignore=["job.calls", "job.options.verbose"])
    def run(job):
        job.calls += 1
        return job.options.rate

    job = kind(calls=0, options=kind(rate=1, verbose=False, calls=0))
    assert run(job) == 1
    job.options.verbose = True
    assert (run(job=job), job.calls) == (1, 1)
    job.options.calls = 1
    job.options.rate = 2
    assert (run(job), job.calls, run.invalidate(job)) == (2, 2, True)
    for wrong in "jobs.calls", "job.", "job.a b":
        with pytest.raises(InvalidArgumentError, match=f"ignore names '{wrong}'"):
            memoize(ignore=[wrong])(run.__wrapped__)


def test_an_object_that_keeps_changing_gets_one_warning():
    @memoize
    def look_up(service, name):
        return name

    service = Config(url="here", requests=0)
    with pytest.warns(RuntimeWarning) as caught:
        for service.requests in range(600):
            look_up(service, "a")
    [warning] = caught
    assert "service.requests keeps changing" in str(warning.message)
    assert "ignore=['service.requests']" in str(warning.message)
    assert warning.filename == __file__


def test_misses_for_another_reason_get_none():
    cached, service = numbered(), Config(url="here")
    with warnings.catch_warnings(action="error"):
        assert [cached(service, number) for number in range(100)] == list(range(100))
        assert len({cached(Config(number=number)) for number in range(100)}) == 100


def test_an_object_that_takes_longer_to_key_than_the_function_gets_one_warning():
    service = Config(url="here", index={str(number): number for number in range(20_000)})
    size = memoize(lambda service: 1)
    with warnings.catch_warnings(record=True, action="always") as caught:
        while not caught:
            size(service)
        for _ in range(10):
            size(service)
    [warning] = caught
    assert "ignore=['service.index']" in str(warning.message)


@pytest.mark.parametrize("filler", [0, "text", 0.5, b"x", None, (1,), "long" * 100, int, Thing])
def test_a_large_argument_is_matched_exactly(filler):
    def make():
        ends = [1, -1, True, 1.0, "1", b"1", "\u0101", "\x01\x01", None, (), [], 2**5000, float]
        return [[*[filler] * 2000, end] for end in ends]

    assert_keyed_apart(make)


def test_a_large_argument_is_not_kept():
    cached, words = numbered(max_bytes=10**9), [str(number) for number in range(50_000)]
    assert cached(words) == cached(words.copy())
    gc.collect()
    assert cached.stats().bytes < 1000


class Level(enum.IntEnum):
    HIGH = 7


class Name(enum.StrEnum):
    ADA = "ada"


@pytest.mark.parametrize(
    "forms",
    [
        (7, np.int64(7), np.uint8(7), Level.HIGH),
        ("ada", np.str_("ada"), Name.ADA),
        (0.5, np.float32(0.5)),
        (True, np.True_),
        (b"a", np.bytes_(b"a")),
        ((7, ["ada"]), (np.int32(7), [Name.ADA])),
    ],
)
@pytest.mark.parametrize("batched", [False, True])
def test_invalidate_takes_scalars_and_enums_for_plain_values(forms, batched):
    cached = memoize(batched=batched)(lambda x: [0] * (len(x) if batched else 1))
    wrap = (lambda form: [form]) if batched else (lambda form: form)
    for given in forms:
        for form in *forms, 7.0, 1, "7":
            cached(wrap(form))
        assert cached.stats().entries == len(forms) + 3
        assert cached.invalidate(wrap(given)) and cached.stats().entries == 3


def test_invalidate_tells_zeros_apart():
    cached = numbered()
    calls = [(), (0,), (0.0,), (0, 0), (0.0, 0.0), (False,), ("",), (None,)]
    for arguments in calls:
        cached(*arguments)
    assert [cached.invalidate(*arguments) for arguments in calls] == [True] * len(calls)


def test_invalidate_refuses_a_call_that_does_not_fit():
    cached = memoize(lambda user, field: None)
    for args, kwargs in ((1,), {}), ((1, 2, 3), {}), ((1,), {"feild": 2}):
        with pytest.raises(TypeError, match="argument"):
            cached.invalidate(*args, **kwargs)


def test_an_option_cannot_be_set_afterwards():
    cached = memoize(ttl=60)(abs)
    with pytest.raises(AttributeError, match="ttl is fixed"):
        cached.ttl = 0
    cached.note = "mine"
    del cached.note
    assert not hasattr(cached, "note")


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("states", [(1, 2), ([1], [2])], ids=["flat", "nested"])
def test_invalidate_forgets_a_call_whatever_the_attributes_were(states, batched):
    runs = []
    cached = memoize(batched=batched)(lambda users, page: runs.append(page) or [0])
    user, other = Config(state=states[0]), Config(state=states[0])
    calls = [([one] if batched else one, page) for one, page in [(user, 1), (user, 2), (other, 3)]]
    for call in calls:
        cached(*call)
    user.state = states[1]
    assert (cached.invalidate(*calls[0]), cached.invalidate(*calls[0])) == (True, False)
    user.state = states[0]
    for call in calls:
        cached(*call)
    assert runs == [1, 2, 3, 1]


@dataclasses.dataclass
class Request:
    service: object


@pytest.mark.parametrize(
    ("wrap", "path"),
    [
        (Request, "first.service.requests"),
        (lambda service: [service], "first[0].requests"),
        (lambda service: service.__init__, "first.__self__.requests"),
        (None, "*args[0].requests"),
    ],
)
def test_a_changing_object_inside_an_argument_is_named(wrap, path):
    cached, service = memoize(lambda first, *rest: 1), Config(requests=0)
    with pytest.warns(RuntimeWarning) as caught:
        for service.requests in range(100):
            cached(wrap(service)) if wrap else cached(0, service)
    assert f"{path} keeps changing" in str(caught[0].message)
    assert ("ignore=" in str(caught[0].message)) == ("[" not in path)


def test_slow_keys_get_their_warning_although_nothing_hits():
    service = Config(index={str(number): number for number in range(20_000)})
    look_up = memoize(lambda service, name: service.index[name])
    raises = pytest.raises(RuntimeWarning, match=r"longer to read service\.index")
    with warnings.catch_warnings(action="error"), raises:
        for number in range(20_000):
            look_up(service, str(number))


def test_memoizing_a_librarys_function_does_not_make_its_classes_ones_own():
    memoize(hypothesis.note)
    assert not is_own(hypothesis.settings)
