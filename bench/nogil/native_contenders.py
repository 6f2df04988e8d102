"""Builds native_driver.cc, and puts each of its caches behind one call."""

import array
import contextlib
import ctypes
import os
import re
import subprocess
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cachecore
from contenders import CPUS, HERE


class Peer(NamedTuple):
    kind: str
    bounded: bool
    needs_libraries: bool = True
    shard_bits: int = 0


OURS = "cachecore"
MUTEX = "mutex and map"
TBB = "oneTBB"
HYPER_CLOCK = ["HyperClockCache", "HyperClockCache, 64 shards"]
PEERS = {
    MUTEX: Peer("mutex", bounded=False, needs_libraries=False),
    "mutex and LRU list": Peer("mutex_lru", bounded=True, needs_libraries=False),
    TBB: Peer("tbb", bounded=False),
    HYPER_CLOCK[0]: Peer("hyper_clock", bounded=True),
    HYPER_CLOCK[1]: Peer("hyper_clock", bounded=True, shard_bits=6),
    "RocksDB's LRUCache, 64 shards": Peer("rocksdb_lru", bounded=True, shard_bits=6),
}


class _Share(ctypes.Structure):
    _fields_ = (
        ("cpu", ctypes.c_int),
        ("keys", ctypes.c_void_p),
        *((name, ctypes.c_size_t) for name in ("count", "position", "builds", "wrong")),
        ("start", ctypes.c_double),
        ("end", ctypes.c_double),
    )


def build_driver(folder: Path, prefix: Path | None) -> ctypes.PyDLL:
    """With oneTBB and RocksDB, if they are installed under `prefix`."""
    library = folder / "native_driver.so"
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-O2", "-DNDEBUG", "-shared", "-fPIC"]
    command += [f"-I{cachecore.get_include()}", f"-I{sysconfig.get_path('include')}", "-pthread"]
    command += [str(HERE / "native_driver.cc"), "-o", str(library)]
    if prefix is not None:
        command += ["-DWITH_PEERS", f"-I{prefix}/include", f"-L{prefix}/lib", "-ltbb", "-lrocksdb"]
        command += [f"-Wl,-rpath,{prefix}/lib"]
    subprocess.run(command, check=True)
    driver = ctypes.PyDLL(str(library))
    driver.open_ours.restype = driver.open_peer.restype = ctypes.c_void_p
    return driver


def library_versions(prefix: Path) -> dict[str, str]:
    def version(header: str, macro: str) -> str:
        text = (prefix / "include" / header).read_text(encoding="utf-8")
        return ".".join(re.findall(rf"#define {macro}_(?:MAJOR|MINOR) (\d+)", text))

    return {
        "oneTBB": version("oneapi/tbb/version.h", "TBB_VERSION"),
        "RocksDB": version("rocksdb/version.h", "ROCKSDB"),
    }


class Contender:
    """One cache, and the numbers of the keys that each of its threads goes round."""

    def __init__(self, driver: ctypes.PyDLL, handle: int, keys: Sequence["array.array[int]"]):
        self._driver, self._handle, self._keys = driver, ctypes.c_void_p(handle), keys
        shares = (_Share(CPUS[i % len(CPUS)], *own.buffer_info()) for i, own in enumerate(keys))
        self._shares = (_Share * len(keys))(*shares)

    def race(self, calls: int, build_ms: int = 0) -> tuple[float, int]:
        """The seconds and the builds that it takes each thread to make that many calls."""
        shares = self._shares
        self._driver.race(self._handle, shares, len(shares), ctypes.c_size_t(calls), build_ms)
        if any(share.wrong for share in shares):
            raise RuntimeError("a timed call got another key's plan")
        seconds = max(share.end for share in shares) - min(share.start for share in shares)
        return seconds, sum(share.builds for share in shares)


@contextlib.contextmanager
def contender(
    driver: ctypes.PyDLL, name: str, capacity: int, keys: Sequence["array.array[int]"]
) -> Iterator[Contender]:
    with cachecore.NativeCache(capacity) as cache:
        if name == OURS:
            handle = driver.open_ours(ctypes.py_object(cache))
        else:
            peer = PEERS[name]
            handle = driver.open_peer(
                peer.kind.encode(), ctypes.c_size_t(capacity), peer.shard_bits
            )
        try:
            yield Contender(driver, handle, keys)
        finally:
            driver.close_contender(ctypes.c_void_p(handle))
