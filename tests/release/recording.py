"""Describes the cachecore that is installed, so that later releases can be held to it.

Run it once for each release, with that release installed:

    python tests/release/recording.py tests/fixtures/release-X.Y
"""

import base64
import contextlib
import importlib
import inspect
import io
import json
import pickle
import re
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cachecore
from cachecore import _core, errors
from cachecore.bench.__main__ import main as bench
from cachecore.data import Dataset

PACKAGE = Path(cachecore.__file__).parent
PROTOCOLS = (2, pickle.HIGHEST_PROTOCOL)
# Defining one of these changes what `with`, `len`, `in`, `if` or `for` does with an object.
SPECIAL_METHODS = {
    *("__add__", "__bool__", "__call__", "__contains__", "__enter__", "__exit__"),
    *("__class_getitem__", "__iter__", "__len__", "__next__"),
}

# A script's own caches are pickled under names in `__main__`, so they are read by the same script.
SCRIPT = """
import cachecore

@cachecore.memoize(maxsize=5, ttl=60)
def double(x):
    return 2 * x

class Filter:
    @cachecore.memoize
    def scaled(self, x):
        return self.factor * x
"""


def public_modules():
    yield "cachecore"
    for path in sorted([*PACKAGE.glob("[a-z]*.py"), PACKAGE / "data"]):
        yield f"cachecore.{path.stem}"


def public_objects():
    """All that a program can name, by "module:name", and the types that the decorators return."""
    found = {
        "cachecore:memoize()": type(cachecore.memoize(abs)),
        "cachecore:lru_cache()": type(cachecore.lru_cache(abs)),
    }
    for module in map(importlib.import_module, public_modules()):
        found |= {f"{module.__name__}:{name}": getattr(module, name) for name in module.__all__}
    for name, owner in list(found.items()):
        if isinstance(owner, type):
            found |= {f"{name}.{member}": getattr(owner, member) for member in members(owner)}
    return found


def members(owner):
    ours = [base for base in owner.__mro__ if base.__module__.startswith("cachecore")]
    names = {name for base in ours for name in vars(base) if hasattr(owner, name)}
    return sorted(name for name in names if not name.startswith("_") or name in SPECIAL_METHODS)


def default_of(parameter):
    if parameter.default is parameter.empty:
        return None
    return re.sub(" at 0x[0-9A-Fa-f]+", "", repr(parameter.default))


def parameters(value):
    """[name, kind, default] for each parameter, or None where there is no signature to read."""
    if isinstance(value, type) and not inspect.isfunction(value.__init__):
        return None
    try:
        listed = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    return [[p.name, p.kind.name, default_of(p)] for p in listed]


def describe(value):
    if isinstance(value, type):
        bases = [base.__name__ for base in value.__mro__[1:] if issubclass(base, BaseException)]
        return {"parameters": parameters(value), "caught_as": bases}
    if isinstance(value, int | str):
        return {"value": value}
    return {"parameters": parameters(value)}


def c_functions():
    """The C signatures that Cython checks when it imports a module compiled against us."""
    return {name: repr(capsule).split('"')[1] for name, capsule in _core.__pyx_capi__.items()}


def flags(*command):
    text = io.StringIO()
    with contextlib.redirect_stdout(text), contextlib.suppress(SystemExit):
        bench([*command, "--help"])
    return sorted(set(re.findall(r"--[a-z]+", text.getvalue())))


def api():
    return {
        "names": {name: describe(value) for name, value in public_objects().items()},
        "c_functions": c_functions(),
        "flags": {command: flags(*command.split()) for command in ("", "replay", "compare")},
    }


@cachecore.memoize
def memoized(x):
    return [x]


@cachecore.lru_cache
def recent(x):
    return [x]


class Models(cachecore.KernelPool):
    def __init__(self, folder):
        super().__init__(self.load, dispose=abs, max_idle=3, idle_ttl=9.0, name="models")
        self.folder = folder

    def load(self, key):
        return len(self.folder) + key


class Sessions(cachecore.Cache):
    def __init__(self, region):
        super().__init__(1, idle_ttl=60, on_remove=self.note)
        self.region, self.removed = region, []

    def note(self, key, value, cause):
        self.removed.append(key)


def lengths(words, unit=None):
    return [len(word) for word in words]


class Scaler:
    def __init__(self, factor):
        self.factor = factor

    @cachecore.memoize
    def scale(self, x):
        return self.factor * x


def remote_error():
    with ProcessPoolExecutor(1) as pool:
        try:
            next(iter(Dataset.from_iterable(["x"]).map(int, executor=pool)))
        except ValueError as error:
            return error.__cause__


def values():
    """One of each kind of object that pickles, but for Datasets, which have a file of their own."""
    used = Scaler(3)
    used.scale(1)
    waiting, cancelled = cachecore.CancellationManager(), cachecore.CancellationManager()
    waiting.register_callback(cancelled.start_cancel)
    ended = cachecore.CancellationManager()
    ended.start_cancel()
    return {
        "importable memoized": memoized,
        "importable lru_cache": recent,
        "memoized with settings": cachecore.memoize(
            3, max_bytes=10**6, ttl=5.0, copy=True, name="n"
        )(list),
        "lru_cache decorator": cachecore.lru_cache(maxsize=2, typed=True),
        "instance with a memoized method": used,
        "bound memoized method": used.scale,
        "unbound memoized method": Scaler.scale,
        "pool subclass": Models("four"),
        "pool of leases": cachecore.KernelPool(Models("ab").lease, dispose=cachecore.Lease.release),
        "cache": cachecore.Cache(4, weigh=len, ttl=60, name="cache"),
        "cache subclass": Sessions("eu"),
        "memoized with callbacks": cachecore.memoize(key=len, weigh=len, share_errors=True)(sorted),
        "memoized batches": cachecore.memoize(batched=True, ignore=["unit"])(lengths),
        "pool with a budget": cachecore.KernelPool(
            bytes, max_kernels=2, max_bytes=9, estimate=abs, copies=2, share_errors=True
        ),
        "later stats": cachecore.Stats(1, build_seconds=2.5, waits=3, leases=4),
        "removal cause": cachecore.RemovalCause.EXPIRED,
        "weighed pool": cachecore.KernelPool(bytes, weigh=len, max_idle_bytes=4),
        "function with return types": cachecore.CapturedFunction(pow, [2], ret_types=["int64"]),
        "named function": cachecore.CapturedFunction("scale", attrs={"factor": 4}),
        "options": cachecore.InstantiateOptions(state_handle="s", overlay_lib={"f": abs}),
        "managers": (waiting, cancelled, ended),
        "stats": cachecore.Stats(1, 2, 3, 4, 5),
        "code": errors.Code.DATA_LOSS,
        "errors": [
            getattr(errors, name)("node", "op", name) for name in errors.__all__ if name != "Code"
        ],
        "remote traceback": remote_error(),
    }


def script_values():
    namespace = vars(sys.modules["__main__"])
    exec(SCRIPT, namespace)
    instance = namespace["Filter"]()
    instance.factor = 3
    return namespace["double"], instance.scaled, namespace["Filter"].scaled


def as_text(value, protocol=pickle.HIGHEST_PROTOCOL):
    return base64.b64encode(pickle.dumps(value, protocol)).decode()


def pickles():
    return {
        "values": {
            name: [as_text(value, p) for p in PROTOCOLS] for name, value in values().items()
        },
        "script": as_text(script_values()),
    }


def record(folder):
    folder.mkdir(exist_ok=True)
    shutil.copy(PACKAGE / "_core.pxd", folder / "core.pxd.txt")
    for name, document in (("api", api()), ("pickles", pickles())):
        sections = [
            f"{json.dumps(title)}: {one_item_a_line(section)}"
            for title, section in document.items()
        ]
        (folder / f"{name}.json").write_text("{\n" + ",\n".join(sections) + "\n}\n")


def one_item_a_line(section):
    if not isinstance(section, dict):
        return json.dumps(section)
    return "{\n" + ",\n".join(json.dumps({k: v})[1:-1] for k, v in section.items()) + "\n}"


if __name__ == "__main__":
    # Under its own name, which is how the tests import what these pickles refer to.
    importlib.import_module("recording").record(Path(sys.argv[1]))
