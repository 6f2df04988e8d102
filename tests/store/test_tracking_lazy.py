"""What a call loads on first need counts by what made it, and what others put there by itself."""

import contextlib
import gc
import threading
import weakref

import pytest
from support import PATIENCE

LOADERS = {
    "variable": """
        M = None
        def model():
            global M
            if M is None: M = load()
            return M
    """,
    "attribute": """
        class Service:
            def __init__(self): self.loaded = None
            @property
            def model(self):
                if self.loaded is None: self.loaded = load()
                return self.loaded
        M = Service()
        def model(): return M.model
    """,
    "table": """
        M = {}
        def model():
            if "a" not in M: M["a"] = load()
            return M["a"]
    """,
}
USER = """
        K = 1
        class Model:
            def __init__(self, k): self.k = k
        def load(): return Model(K * int(open("weights").read()))
        @memoize(store=STORE)
        def f(x):
            runs.append(x)
            return model().k * 6 // x
"""


@pytest.fixture(params=LOADERS)
def start(request, project):
    (project.folder / "weights").write_text("1")
    return lambda: project.start(LOADERS[request.param] + USER)


def test_later_calls_depend_on_the_file_that_the_first_one_loaded(project, start):
    for weight, runs in (1, 2), (1, 0), (2, 2):
        (project.folder / "weights").write_text(str(weight))
        f = start().f
        assert [f(1), f(2), f(1)] == [6 * weight, 3 * weight, 6 * weight]
        assert project.take_runs() == runs
    (project.folder / "weights").write_text("3")
    assert start().f(2) == 9


@pytest.mark.parametrize("change", ["K = 2", "np.savetxt('weights', [2], '%d')"])
def test_a_model_that_is_out_of_date_leaves_nothing_for_a_later_run(project, start, change):
    module = start()
    module.f(1)
    assert project.edit(module, change).f(2) == 3  # As it would with no cache.
    assert project.edit(start(), change).f(2) == 6


def test_a_call_that_fails_after_loading_costs_no_later_hit(project, start):
    f = start().f
    with contextlib.suppress(ZeroDivisionError):
        f(0)
    assert f(1) == start().f(1) and project.take_runs() == 2


SERVICE = """
    class Service:
        def __init__(self): self.k, self.loaded, self.calls = 1, None, 0
        def model(self):
            self.calls += 1
            if self.loaded is None: self.loaded = [self.k]
            return self.loaded[0]
        @memoize(store=STORE, ignore="self.loaded")
        def method(self, x):
            runs.append(x)
            return self.model()
    service = Service()
    @memoize(store=STORE)
    def f(x): return service.model()
"""


def test_a_lazily_filled_attribute_follows_the_instance_and_counts_if_others_set_it(project):
    module = project.start(SERVICE)
    assert module.f(1) == 1
    module.service.k = 2
    assert module.f(2) == 1  # As it would with no cache.
    module.service.loaded = [5]
    assert module.f(2) == 5
    assert project.edit(project.start(SERVICE), "service.k = 2").f(2) == 2


def test_a_method_may_ignore_what_it_loads_into_its_instance(project):
    for _ in range(2):
        service = project.start(SERVICE).service
        assert [service.method(x) for x in (1, 2, 1)] == [1, 1, 1]
    assert project.take_runs() == 2


TRAINED = {
    "by another function": """
        W = None
        def fit(x):
            global W
            W = x
        def weights():
            global W
            if W is None: W = 0
            return W
    """,
    "by a method with arguments": """
        class Model:
            w = None
            def fit(self, x):
                if self.w is None: self.w = x
        model = Model()
        def fit(x): model.fit(x)
        def weights(): return vars(model).get("w")
    """,
    "into a table": """
        T = {}
        def fit(x): T["w"] = x
        def weights(): return T.setdefault("w", 0)
    """,
}


@pytest.mark.parametrize("setup", TRAINED.values(), ids=TRAINED)
def test_what_a_call_has_trained_is_not_lazily_filled(project, setup):
    source = """
        train = memoize(store=STORE, name="train")(lambda x: fit(x) or weights())
        predict = memoize(store=STORE, name="predict")(lambda: weights())
    """
    for x in 1, 2:
        module = project.start(setup + source)
        assert module.train(x) == module.predict() == x


def test_the_best_so_far_is_not_lazily_filled(project):
    source = """
        BEST = None
        @memoize(store=STORE)
        def best(x):
            global BEST
            if BEST is None or x > BEST: BEST = x
            return BEST
    """
    best = project.start(source).best
    assert [best(x) for x in (1, 2, 1)] == [1, 2, 2]


def test_instances_that_fill_attributes_with_each_other_hang_nothing(project):
    source = """
        class Node:
            def following(self):
                if self.next is None: self.next = Node()
                return self.next
        ring = Node()
        ring.next = ring
        f = memoize(store=STORE)(lambda: ring.following() is ring)
    """
    assert project.start(source).f()


def test_a_cleared_model_is_freed(start):
    module = start()
    module.f(1)
    was = weakref.ref(module.model())
    module.M = {}
    gc.collect()
    assert was() is None


@pytest.mark.parametrize("size", [1, 300])
def test_what_others_put_into_a_lazily_filled_table_counts(project, size):
    source = """
        OPTIONS = {}
        @memoize(store=STORE)
        def f(size):
            for key in range(size): OPTIONS.setdefault(key, 1)
            return OPTIONS[0] + OPTIONS.get("more", 0)
    """
    module = project.start(source)
    assert module.f(size) == module.f(size) == 1
    module.OPTIONS["more"] = 10
    assert module.f(size) == 11
    if size == 1:
        module.OPTIONS[0] = 2
        assert module.f(size) == 12


def test_what_others_add_to_a_lazily_filled_set_counts(project):
    source = """
        WORDS = set()
        @memoize(store=STORE)
        def f():
            if not WORDS: WORDS.update("ab")
            return len(WORDS)
    """
    module = project.start(source)
    assert module.f() == 2
    module.WORDS.add("c")
    assert module.f() == 3


def test_a_call_that_begins_while_the_first_still_runs_hits_in_a_later_run(project):
    source = """
        M = None
        @memoize(store=STORE)
        def f(x):
            global M
            runs.append(x)
            if M is None: M = [2]
            if x == 1:
                loaded.set()
                done.wait(PATIENCE)
            return x * M[0]
    """
    names = {"loaded": threading.Event(), "done": threading.Event(), "PATIENCE": PATIENCE}
    module = project.start(source, **names)
    (first := threading.Thread(target=module.f, args=[1])).start()
    assert module.loaded.wait(PATIENCE) and module.f(2) == 4
    module.done.set()
    first.join()
    assert project.start(source, **names).f(2) == 4 and project.take_runs() == 2
