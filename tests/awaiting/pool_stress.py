"""Threads and event loops do everything to one pool at once. Run it with a seed, or several.

The seed decides the pool's options and what each caller does, but not how they are scheduled.
"""

import asyncio
import contextlib
import gc
import importlib
import logging
import os
import random
import sys
import threading
import time
import traceback
import warnings

from cachecore import KernelPool, _core, errors
from cachecore._process import threads as _threads

PATIENCE = 30
KEYS = range(6)
LOOPS, TASKS, THREADS, REQUESTS = 2, 6, 2, 25


class LoadError(Exception):
    pass


EXPECTED = (LoadError, errors.DeadlineExceededError, errors.ResourceExhaustedError)


class Kernel:
    def __init__(self, key):
        self.key, self.users, self.disposals = key, 0, 0


def size_of(key):
    return 1 + key % 3


class Run:
    def __init__(self, seed):
        self.seed, self.dice = seed, random.Random(seed)
        choose = self.dice.choice
        self.options = {
            "max_kernels": choose([None, 1, 2, 4]),
            "max_bytes": choose([None, None, 3, 6]),
            "copies": choose([None, None, 1, 2]),
            "max_idle": choose([0, 2, None]),
            "idle_ttl": choose([None, 0.002]),
            "share_errors": choose([False, True]),
            "background": choose([False, True]),
            "weigh": choose([None, lambda kernel: size_of(kernel.key)]),
        }
        self.options["estimate"] = self.options["max_bytes"] and size_of
        self.async_share = choose([0, 0.5])
        self.closes_early = choose([False, False, True])
        self.pool = KernelPool(self.load, dispose=self.dispose, **self.options)
        self.lock = threading.Lock()
        self.kernels, self.resident, self.faults = [], [], []
        self.served = 0
        self.closing = False

    def check(self, holds, fault):
        if not holds:
            self.faults.append(fault)

    @contextlib.contextmanager
    def loading(self, key):
        kernel = Kernel(key)
        with self.lock:
            self.resident.append(kernel)
            count, size = len(self.resident), sum(size_of(k.key) for k in self.resident)
        self.check(count <= (self.options["max_kernels"] or count), "too many kernels")
        self.check(size <= (self.options["max_bytes"] or size), "too many bytes")
        try:
            yield kernel
            if self.dice.random() < 0.15:
                raise LoadError
        except BaseException:
            with self.lock:
                self.resident.remove(kernel)
            raise
        self.kernels.append(kernel)

    def load(self, key):
        if self.on_worker() and self.dice.random() < self.async_share:
            return self.load_on_loop(key)
        with self.loading(key) as kernel:
            time.sleep(self.dice.random() / 1000)
        return kernel

    async def load_on_loop(self, key):
        with self.loading(key) as kernel:
            await self.pause()
        return kernel

    def on_worker(self):
        return threading.current_thread().name == "cachecore-worker"

    async def pause(self):
        for _ in range(self.dice.randrange(4)):
            await asyncio.sleep(self.dice.choice([0, 0, 0.001]))

    def dispose(self, kernel):
        if self.dice.random() < self.async_share:
            return self.dispose_on_loop(kernel)
        time.sleep(self.dice.random() / 2000)
        return self.end(kernel)

    async def dispose_on_loop(self, kernel):
        await self.pause()
        self.end(kernel)

    def end(self, kernel):
        with self.lock:
            kernel.disposals += 1
            self.check(kernel.users == 0, "disposed under a lease")
            self.resident.remove(kernel)

    @contextlib.contextmanager
    def using(self, kernel, key):
        with self.lock:
            kernel.users += 1
            self.served += 1
            self.check(kernel.key == key, "another key's kernel")
            self.check(kernel.disposals == 0, "leased after its disposal")
            self.check(kernel.users == 1 or not self.options["copies"], "a copy is shared")
        try:
            yield
        finally:
            with self.lock:
                kernel.users -= 1

    def use(self, kernel, key):
        with self.using(kernel, key):
            time.sleep(self.dice.random() / 2000)

    @contextlib.contextmanager
    def expected_errors(self):
        try:
            yield
        except EXPECTED:
            pass
        except errors.FailedPreconditionError as error:
            self.check(self.closing, repr(error))

    async def request(self, dice):
        key, kind = dice.choice(KEYS), dice.random()
        with self.expected_errors():
            if kind < 0.1:
                await self.pool.areload(key)
            elif kind < 0.4:
                await self.pool.arun(key, self.use, key)
            else:
                async with self.pool.alease(key, dice.choice([None, None, 0, 0.002])) as kernel:
                    with self.using(kernel, key):
                        await (self.request(dice) if kind > 0.95 else self.pause())

    async def client(self, name):
        dice = random.Random(f"{self.seed} {name}")
        for _ in range(REQUESTS):
            task = asyncio.create_task(cancelled_at(dice.randrange(15), self.request, dice))
            if dice.random() < 0.2:
                asyncio.get_running_loop().call_later(dice.random() / 300, task.cancel)
            await asyncio.wait([task])
            if not task.cancelled():
                task.result()

    async def serve(self, name):
        asyncio.get_running_loop().set_exception_handler(lambda _, why: self.faults.append(why))
        await asyncio.gather(*[self.client(f"{name} {number}") for number in range(TASKS)])

    def run_loop(self, number):
        library = "uvloop" if number % 2 and sys.platform != "win32" else "asyncio"
        factory = importlib.import_module(library).new_event_loop
        with asyncio.Runner(loop_factory=factory, debug=True) as runner:
            runner.run(self.serve(f"loop {number}"))

    def run_thread(self, number):
        dice = random.Random(f"{self.seed} thread {number}")
        for step in range(2 * REQUESTS):
            key, kind = dice.choice(KEYS), dice.random()
            with self.expected_errors():
                if self.closes_early and (number, step) == (0, REQUESTS):
                    self.closing = True
                    self.pool.close(timeout=dice.choice([0, 0.01]))
                elif kind < 0.1:
                    self.pool.reload(key)
                elif kind < 0.2:
                    self.pool.invalidate(key)
                elif kind < 0.22:
                    self.pool.clear()
                elif kind < 0.3:
                    self.pool._check_invariants()
                    self.check(len(set(keys := self.pool.keys())) == len(keys), "a key twice")
                else:
                    with self.pool.lease(key, dice.choice([None, None, 0.002])) as kernel:
                        self.use(kernel, key)
                        if kind > 0.95:
                            self.pool.lease(dice.choice(KEYS)).release()

    def guarded(self, function, number):
        try:
            function(number)
        except BaseException as error:
            logging.exception("a caller failed")
            self.faults.append(error)

    def report_hang(self):
        print("hung:", self.seed, self.options, self.pool.stats(), file=sys.stderr)
        for frame in sys._current_frames().values():
            traceback.print_stack(frame, 3)
        for request in gc.get_objects():
            if type(request).__name__ == "Request":
                print(request.item, request.wait_state(), file=sys.stderr, flush=True)
        os._exit(1)

    def go(self):
        callers = [(self.run_loop, n) for n in range(LOOPS)]
        callers += [(self.run_thread, n) for n in range(THREADS)]
        threads = [threading.Thread(target=self.guarded, args=caller) for caller in callers]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(PATIENCE)
            if thread.is_alive():
                self.report_hang()
        self.pool.close(timeout=None)
        _threads.finish_jobs()
        stats = self.pool.stats()
        self.check((stats.entries, stats.bytes, stats.leases) == (0, 0, 0), stats)
        self.check({kernel.disposals for kernel in self.kernels} == {1}, "not disposed once")
        self.check(self.served and not self.resident and not _core._count_waiters(), "leftovers")
        assert not self.faults, (self.seed, self.options, self.faults)


class Suspensions:
    """Awaits a coroutine, and calls back each time that it yields to the loop."""

    def __init__(self, coroutine, callback):
        self.coroutine, self.callback = coroutine, callback

    def __await__(self):
        resume, value = self.coroutine.send, None
        while True:
            try:
                future = resume(value)
            except StopIteration as stop:
                return stop.value
            self.callback()
            try:
                resume, value = self.coroutine.send, (yield future)
            except asyncio.CancelledError as error:
                resume, value = self.coroutine.throw, error


async def cancelled_at(index, function, *args):
    count, task = iter(range(10**9)), asyncio.current_task()
    await Suspensions(function(*args), lambda: next(count) == index and task.cancel())


if __name__ == "__main__":
    warnings.simplefilter("error")
    logging.basicConfig(level=logging.ERROR)
    sys.setswitchinterval(1e-4)
    for argument in sys.argv[1:]:
        Run(int(argument)).go()
        gc.collect()
    print("passed")
