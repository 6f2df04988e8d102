"""memoize's key, ignore and weigh."""

import functools
import pickle

import numpy as np
import pytest
from support import Thing, run_script

from cachecore import memoize
from cachecore.errors import InvalidArgumentError


def test_key_decides_which_calls_are_one():
    @memoize(key=lambda lines, name, upper=False: (name, np.array([upper])))
    def read(lines, name, upper=False):
        return Thing(next(lines))

    first = read(iter("a"), "x")
    assert read(iter("b"), name="x", upper=False) is first is not read(iter("c"), "x", True)
    assert (read.invalidate(None, "x"), read.invalidate(None, "x")) == (True, False)
    assert read(iter("d"), "x").label == "d"


def test_the_key_of_a_method_gets_the_instance():
    class Model:
        version = 1

        @memoize(key=lambda self, x: (self.version, x))
        def predict(self, x):
            return Thing(self.version)

    model = Model()
    first = model.predict(0)
    model.version = 2
    assert model.predict(0).label == 2
    assert model.predict.invalidate(0) and not Model.predict.invalidate(model, 0)
    model.version = 1
    assert model.predict(0) is first


def test_a_key_that_fails_or_cannot_be_keyed_runs_nothing():
    cached = memoize(key=lambda x: [iter([1 / x])])(pytest.fail)
    with pytest.raises(ZeroDivisionError):
        cached(0)
    with pytest.raises(TypeError, match="what key= returned can't be a key"):
        cached(1)


def test_ignored_parameters_do_not_count_however_they_are_passed():
    @memoize(ignore=["log", "verbose", "client"])
    def fetch(client, x, log=[], *, verbose=False):  # noqa: B006
        return Thing(x)

    first = fetch(iter([]), 1)
    assert fetch(None, 1, iter([])) is fetch(x=1, verbose=True, client=2, log=3) is first
    assert fetch(None, 2) is not first
    for args, kwargs in [((), {"x": 1}), ((None, 1, 2), {"log": 3}), ((None, 1, 2, True), {})]:
        with pytest.raises(TypeError):
            fetch(*args, **kwargs)
    assert fetch.invalidate("any", 1)


def test_left_over_arguments_can_be_ignored_all_or_by_keyword():
    everything = memoize(ignore=("rest", "more"))(lambda x, *rest, **more: Thing())
    assert everything(1) is everything(1, 2, y=iter([])) is not everything(2)
    one = memoize(ignore="timeout")(lambda x, **more: Thing())
    assert one(1, a=1) is one(1, timeout=5, a=1) is not one(1, a=2)
    positional = memoize(ignore="x")(lambda x, /, **more: Thing())
    assert positional(1, x=1) is positional(2, x=1) is not positional(1, x=2)


def test_behind_a_wrapper_only_a_keyword_is_ignored():
    def with_connection(function):
        return functools.wraps(function)(lambda *args, **kwargs: function("db", *args, **kwargs))

    @memoize(ignore="log")
    @with_connection
    def query(connection, log, x=0):
        return Thing(x)

    assert query(log=1) is query(log=2)
    assert (query(None, 1).label, query(None, 2).label) == (1, 2)


def test_a_method_may_ignore_parameters():
    class Model:
        @memoize(ignore=["progress"])
        def predict(self, progress, x):
            return Thing()

    model = Model()
    assert model.predict(1, 0) is model.predict(2, 0) is not model.predict(1, 1)


def test_weigh_gives_the_weight_of_an_entry():
    cached = memoize(max_bytes=100, weigh=len)(lambda size: [0] * size)
    for size in 60, 30, 101:
        assert len(cached(size)) == size
    assert (cached.stats().entries, cached.stats().bytes) == (2, 90)
    unbounded = memoize(weigh=len)(str)
    assert (unbounded(123), unbounded.stats().bytes) == ("123", 3)


@pytest.mark.parametrize(("weight", "error"), [(-1, InvalidArgumentError), (1.5, TypeError)])
def test_a_bad_weight_is_an_error_and_stores_nothing(weight, error):
    cached = memoize(weigh=lambda _: weight)(str)
    with pytest.raises(error, match="weigh"):
        cached(1)
    assert cached.stats().entries == 0


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"key": "x"}, TypeError, "key must be callable"),
        ({"weigh": 1}, TypeError, "weigh must be callable"),
        ({"ignore": 1}, TypeError, "ignore must be"),
        ({"ignore": [1]}, TypeError, "each name in ignore"),
        ({"ignore": ["z"]}, InvalidArgumentError, "'z', but the function's parameters are: x, y"),
        ({"ignore": ["x"], "key": len}, InvalidArgumentError, "not both"),
    ],
)
def test_bad_options_are_refused_at_decoration(options, error, message):
    with pytest.raises(error, match=message):
        memoize(**options)(lambda x, y: None)


@memoize(key=lambda x: x % 2, weigh=lambda _: 1)
def parity(x):
    return x


def test_a_function_of_a_module_pickles_by_name():
    assert pickle.loads(pickle.dumps(parity)) is parity


@pytest.mark.parametrize("pickler", ["pickle", "cloudpickle"])
def test_the_options_go_with_a_script_s_function_to_another_process(pickler):
    pytest.importorskip(pickler)
    source = f"""
        import multiprocessing, pickle, {pickler} as pickler
        from cachecore import memoize

        @memoize(key=lambda x: x % 2, weigh=lambda result: 7)
        def parity(x):
            return x

        def use(data):
            first, second = pickle.loads(data)
            return first(1), first(3), first.stats().bytes, second(2, 1), second(2, 3)

        if __name__ == "__main__":
            data = pickler.dumps((parity, memoize(ignore="exp")(pow)))
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(use, [data]))
    """
    assert run_script(source) == "(1, 1, 7, 2, 2)\n"
