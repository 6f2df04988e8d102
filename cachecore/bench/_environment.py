"""The machine, the interpreter and the optional packages that a run finds."""

import importlib
import os
import platform
import shutil
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import cachecore
from cachecore.bench._isolation import in_fresh_process

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))

# Distribution names, each with the module that it installs.
CACHE_PEERS = {
    "cachebox": "cachebox",
    "cachetools": "cachetools",
    "lru-dict": "lru",
    "moka-py": "moka_py",
    "theine": "theine",
}
_OF_VALUES = ("pandas", "pillow", "simplejpeg", "joblib")
_OTHERS = ("async-lru", "numpy", "xxhash", "torch", "jax", "grain", "torchdata", "distributed")
_OF_STORES = ("diskcache", "cashews", "dogpile.cache", "redis")
_OF_FILES = ("webdataset",)
_TENSORFLOWS = ("tensorflow-cpu", "tensorflow")

# Cases name it among their needs, like a package: they read resident memory from /proc.
LINUX = "Linux"
REDIS_SERVER = "redis-server"


def redis_server() -> str | None:
    return shutil.which(REDIS_SERVER) or shutil.which("valkey-server")


def gil_enabled() -> bool:
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def versions() -> dict[str, str]:
    """The installed packages that matter to a run, found without importing them."""
    found = {"cachecore": cachecore.__version__}
    for name in (*_OTHERS, *_OF_VALUES, *_OF_FILES, *CACHE_PEERS, *_OF_STORES, *_TENSORFLOWS):
        try:
            found[name.removesuffix("-cpu")] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return found


def usable_packages() -> tuple[frozenset[str], list[str]]:
    """What cases may use, and a note on each peer that is installed but left out."""
    usable = set(versions()) | ({LINUX} if sys.platform == "linux" else set())
    usable |= {REDIS_SERVER} if redis_server() else set()
    notes = []
    if not gil_enabled():
        for name, module in CACHE_PEERS.items():
            if name in usable and in_fresh_process(_enables_gil, module):
                usable.remove(name)
                notes.append(f"{name} is left out: importing it turns the GIL back on.")
    return frozenset(usable), notes


def _enables_gil(module: str) -> bool:
    importlib.import_module(module)
    return gil_enabled()


def machine() -> str:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return f"{_processor()}, {cores} cores, {platform.system()} {platform.machine()}"


def _processor() -> str:
    if sys.platform == "linux":
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or "unknown processor"


def python() -> str:
    build = " free-threaded" if FREE_THREADED else ""
    return f"{platform.python_implementation()} {platform.python_version()}{build}"


def resident_bytes() -> int:
    """Private resident memory. Unlike tracemalloc, it sees what C and Rust allocate."""
    _, resident, shared, *_ = map(int, Path("/proc/self/statm").read_text().split())
    return (resident - shared) * os.sysconf("SC_PAGE_SIZE")
