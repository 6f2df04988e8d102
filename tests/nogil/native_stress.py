"""The scenarios of test_native_stress.py, each for a process of its own: `SCENARIO SEED`."""

import ctypes
import faulthandler
import gc
import os
import random
import signal
import sys
import time
import tracemalloc

from cachecore import NativeCache, _core

threads = ctypes.PyDLL("./native_threads.so")
threads.read_count.restype = ctypes.c_long


def count(name):
    return threads.read_count(ctypes.byref(ctypes.c_long.in_dll(threads, name)))


def start(cache, job, number, seed=0):
    threads.start(ctypes.py_object(cache), job.encode(), number, seed)


def await_more(name, more):
    goal = count(name) + more
    while count(name) < goal:
        time.sleep(0.0002)


def stress(seed):
    rng = random.Random(seed)
    tracemalloc.start()  # Which makes Python's raw allocator take the GIL.
    evictions = waits = 0
    for bounds in ({"maxsize": 1}, {"maxsize": 12}, {"max_bytes": 3000}, {"maxsize": None}):
        cache = NativeCache(**bounds)
        start(cache, "until stopped", rng.choice([3, 8, 20]), seed)
        for _ in range(30):
            await_more("steps", 1000)
            rng.choice([cache.clear, cache._check_invariants, lambda: gc.collect(0)])()
            assert cache.stats().bytes <= bounds.get("max_bytes", float("inf"))
        if rng.random() < 0.5 or count("closed") == 0:
            cache.close()
            await_more("closed", 100)
        threads.stop()
        evictions, waits = evictions + cache.stats().evictions, waits + cache.stats().waits
        del cache
        assert count("built") == count("destroyed")
    assert evictions and waits and count("failed") and count("nested")
    assert _core._count_waiters() == 0


def one_key(seed):
    with NativeCache() as cache:
        start(cache, "one key", 8)
        threads.stop()
        assert (count("built"), cache.stats().misses, cache.stats().hits) == (1, 1, 7)


class MallocInfo(ctypes.Structure):
    _fields_ = (
        ("before", ctypes.c_size_t * 7),
        ("used", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


def bytes_in_use():
    process = ctypes.CDLL(None)
    if hasattr(process, "__sanitizer_get_current_allocated_bytes"):
        return process["__sanitizer_get_current_allocated_bytes"]()
    process.mallinfo2.restype = MallocInfo
    return process.mallinfo2().used


def passing_threads(seed):
    cache, readings = NativeCache(12), []
    for _ in range(2):
        for batch in range(250):
            start(cache, "briefly", 8, batch)
            threads.stop()
        cache.clear()
        readings.append(bytes_in_use())
    assert count("built") == count("destroyed") > 4000
    assert readings[1] - readings[0] < 16 * 2000, readings  # No block is smaller than 16 bytes.


def fork(seed):
    cache = NativeCache(12)
    start(cache, "until stopped", 4, seed)
    for _ in range(40):
        await_more("steps", 100)
        if (child := os.fork()) == 0:
            signal.alarm(30)
            cache._check_invariants()
            balance = count("built") - count("destroyed")
            threads.work_here(ctypes.py_object(cache), 500)
            cache.close()
            os._exit(count("built") - count("destroyed") != balance)
        assert os.waitpid(child, 0)[1] == 0
    threads.stop()
    cache.close()
    assert count("built") == count("destroyed")


def outlive(seed):
    os.cache = NativeCache(12)  # A global, which dies as the interpreter ends.
    start(os.cache, "until stopped", 4, seed)
    await_more("steps", 1000)
    threads.stop_at_exit()


if __name__ == "__main__":
    faulthandler.dump_traceback_later(100, exit=True)
    globals()[sys.argv[1]](int(sys.argv[2]))
    print(count("built"), "values")
