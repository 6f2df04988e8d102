"""Every cache class behind one interface, so that the contract tests can run on each."""

import threading

import native_api

import cachecore

# Most classes take their factory at construction, so the factory asks here what to run.
current = threading.local()


def run_current_build(*args, **kwargs):
    return current.build()


class Subject:
    builds_once = False
    disposes = False
    bounded = False
    takes_any_key = False
    takes_name = closes = True
    runs_python = True  # It holds Python objects, and passes exceptions on.

    def get(self, key, build):
        current.build = build
        return self.fetch(key)

    def flush(self):
        """Drop what is stored, and call off the builds."""
        self.cache.clear()

    def counts(self):
        stats = self.cache.stats()
        return stats.hits, stats.misses, stats.entries


class Segment(Subject):
    builds_once = disposes = True

    def __init__(self, dispose=None, **options):
        self.cache = cachecore.OpSegment(dispose=dispose, **options)
        self.cache.add_hold("session")

    def fetch(self, key):
        return self.cache.find_or_create("session", key, run_current_build)

    def flush(self):
        self.cache.remove_hold("session")
        self.cache.add_hold("session")


class Runtime(Subject):
    builds_once = disposes = True

    def __init__(self, dispose=None, **options):
        self.cache = cachecore.FunctionLibraryRuntime(**options)
        self.cache.register("f", run_current_build, dispose=dispose)
        self.handles = []

    def fetch(self, key):
        handle = self.cache.instantiate("f", {"key": key})
        self.handles.append(handle)
        return self.cache.get_function_body(handle)

    def flush(self):
        while self.handles:
            self.cache.release_handle(self.handles.pop())


class Handles(Subject):
    builds_once = disposes = True

    def __init__(self, dispose=None, **options):
        lib = cachecore.FunctionLibraryRuntime()
        lib.register("f", run_current_build, dispose=dispose)
        self.cache = cachecore.FunctionHandleCache(lib, **options)

    def fetch(self, key):
        return self.cache.lib.get_function_body(self.cache.instantiate("f", {"key": key}))


class HandlesRun(Handles):
    bounded = True

    def __init__(self, bound=None, **options):
        super().__init__(maxsize=bound, **options)

    def fetch(self, key):
        return self.cache.run("f", [], {"key": key})  # A Thing returns itself.


class Pool(Subject):
    builds_once = disposes = bounded = takes_any_key = True

    def __init__(self, dispose=None, bound=None, **options):
        self.cache = cachecore.KernelPool(
            run_current_build, dispose=dispose, max_idle=bound, **options
        )

    def fetch(self, key):
        with self.cache.lease(key) as kernel:
            return kernel


class BudgetedPool(Pool):
    def __init__(self, **options):
        super().__init__(max_kernels=10**6, **options)


class Memoize(Subject):
    builds_once = bounded = takes_any_key = True

    def __init__(self, bound=None, **options):
        self.cache = cachecore.memoize(bound, **options)(run_current_build)

    def fetch(self, key):
        return self.cache(key)

    def flush(self):
        self.cache.cache_clear()


class Batched(Memoize):
    def __init__(self, bound=None, **options):
        self.cache = cachecore.memoize(bound, batched=True, **options)(
            lambda keys: [run_current_build()]
        )

    def fetch(self, key):
        return self.cache([key])[0]


class Mapping(Subject):
    builds_once = disposes = bounded = takes_any_key = True
    closes = False

    def __init__(self, dispose=None, bound=None, **options):
        on_remove = dispose and (lambda key, value, cause: dispose(value))
        self.cache = cachecore.Cache(bound, on_remove=on_remove, **options)

    def fetch(self, key):
        return self.cache.get_or_create(key, run_current_build)


class MappingBatch(Mapping):
    def fetch(self, key):
        return self.cache.get_many([key], lambda _: [run_current_build()])[0]


class Native(Subject):
    builds_once = disposes = bounded = True
    runs_python = False

    def __init__(self, bound=None, dispose=None, **options):
        self.cache = cachecore.NativeCache(bound, **options)
        self.native = native_api.Native(self.cache, dispose)

    def fetch(self, key):
        try:
            return self.native.get(str(key).encode(), run_current_build)
        except native_api.Refused as refusal:
            assert refusal.args == (native_api.CLOSED,)
            raise cachecore.errors.FailedPreconditionError("closed") from None


class Constants(Subject):
    bounded = takes_any_key = True

    def __init__(self, bound=None, **options):
        self.cache = cachecore.TensorHandleCache(maxsize=bound, **options)

    def fetch(self, key):
        found = self.cache.lookup(1.0, key, None, "cpu")
        return found or self.cache.insert(1.0, key, None, "cpu", run_current_build())


class State(Subject):
    def __init__(self, **options):
        self.cache = cachecore.SessionState(**options)

    def fetch(self, key):
        try:
            return self.cache.get_tensor(key)
        except cachecore.errors.InvalidArgumentError:
            tensor = run_current_build()
        try:
            self.cache.add_tensor(key, tensor)
        except cachecore.errors.InvalidArgumentError:
            return self.cache.get_tensor(key)
        return tensor


class Lru(Memoize):
    builds_once = takes_name = False

    def __init__(self, bound=None):
        self.cache = cachecore.lru_cache(bound)(run_current_build)

    def counts(self):
        info = self.cache.cache_info()
        return info.hits, info.misses, info.currsize


ALL = (
    Segment,
    Runtime,
    Handles,
    HandlesRun,
    Pool,
    BudgetedPool,
    Mapping,
    MappingBatch,
    Memoize,
    Batched,
    Native,
    Constants,
    State,
    Lru,
)


def each(*traits, but=()):
    """Runs a test on each class that has those traits."""
    kinds = [k for k in ALL if all(getattr(k, trait) for trait in traits) and k not in but]
    import pytest  # Only here: the programs that tests start have no need of it.

    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.__name__)
