"""The scenarios of test_nogil_stress.py, each for a process of its own: `SCENARIO SEED`."""

import contextlib
import faulthandler
import gc
import os
import random
import signal
import sys
import threading
import traceback
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import api_driver as api

from cachecore import OpSegment, TensorHandleCache, _core
from cachecore.errors import FailedPreconditionError, NotFoundError

SESSIONS = [f"session {i}" for i in range(4)]
KERNELS = [(session, f"node {i}") for session in SESSIONS for i in range(4)]
CONSTANTS = [(float(i), "float32", ..., "cpu") for i in range(16)]
PINS_PER_THREAD = [1, 3, 24]
FORKS = 30


class World:
    """Two caches, and a key for each slot: first the kernels, then the constants."""

    def __init__(self):
        self.segment = OpSegment(dispose=api.Token.dispose)
        self.constants = TensorHandleCache(maxsize=len(CONSTANTS) // 2)
        self.closing = False
        self.targets = [
            *((self.segment, api.kernel_key(*k), api.session_key(k[0])) for k in KERNELS),
            *((self.constants, api.constant_key(*c), None) for c in CONSTANTS),
        ]

    @contextlib.contextmanager
    def pinners(self, rng, tally):
        crew = api.Crew(self.targets)
        ready = threading.Barrier(len(PINS_PER_THREAD) + 1, timeout=30)

        def work(seed, most_pins):
            # A thread's first lookup allocates, and AddressSanitizer's malloc is not fork-safe.
            for cache in (self.segment, self.constants):
                assert api.acquire(cache, api.kernel_key("no", "such")) is None
            ready.wait()
            return crew.work(seed, most_pins)

        with ThreadPoolExecutor(len(PINS_PER_THREAD)) as pool:
            runs = [pool.submit(work, rng.getrandbits(64), pins) for pins in PINS_PER_THREAD]
            try:
                ready.wait()
                yield
            finally:
                crew.stop()
        for run in runs:
            tally.update(run.result())

    def kernel(self, slot):
        token = self.segment.find_or_create(*KERNELS[slot], lambda: api.Token(slot, self.segment))
        assert token.slot == slot
        return token

    def constant(self, slot):
        key = CONSTANTS[slot - len(KERNELS)]
        token = self.constants.lookup(*key)
        if token is None:
            token = self.constants.insert(*key, api.Token(slot, self.constants))
        assert token.slot == slot

    def insert_from_cython(self, slot):
        cache, key, _ = self.targets[slot]
        token = api.Token(slot, cache)
        try:
            pin = api.insert(cache, key, token)
        except (NotFoundError, FailedPreconditionError):
            token.dispose()
            raise
        assert pin.value.slot == slot
        pin.release()

    def step(self, rng, holds):
        choice = rng.randrange(100)
        if choice < 15 and len(holds) < 3:
            session = rng.choice(SESSIONS)
            self.segment.add_hold(session)
            holds.append(session)
        elif choice < 25 and holds:
            session = holds.pop(rng.randrange(len(holds)))
            if rng.random() < 0.5:
                self.segment.remove_hold(session)
            else:
                assert api.remove_hold(self.segment, api.session_key(session)) or self.closing
        elif choice < 60:
            self.kernel(rng.randrange(len(KERNELS)))
        elif choice < 85:
            self.constant(len(KERNELS) + rng.randrange(len(CONSTANTS)))
        elif choice < 93:
            self.insert_from_cython(rng.randrange(len(self.targets)))
        elif choice < 95:
            api.drain(rng.choice([self.segment, self.constants]))
        elif choice < 96:
            self.constants.clear()
        elif choice < 97:
            self.constants.clear_context(...)
        elif choice < 98:
            assert self.constants.stats().entries <= len(CONSTANTS) // 2
        else:
            gc.collect()

    def write(self, seed, steps, close_at=None, holds=None):
        rng = random.Random(seed)
        holds = [] if holds is None else holds
        for step in range(steps):
            if step == close_at:
                self.closing = True
                self.segment.close()
            try:
                self.step(rng, holds)
            except NotFoundError:
                pass
            except FailedPreconditionError:
                assert self.closing


def assert_disposed_once(records):
    assert records
    wrong = [record for record in records if record[1] != (record[0] < len(KERNELS))]
    assert not wrong, f"not disposed exactly once (slot, disposed, freed): {wrong[:5]}"


def one_life(rng, tally, close):
    world = World()
    steps = 1500
    with world.pinners(rng, tally), ThreadPoolExecutor(2) as pool:
        writers = [
            pool.submit(world.write, rng.random(), steps, close_at)
            for close_at in (None, steps * 3 // 4 if close else None)
        ]
        for writer in writers:
            writer.result()


def stress(rng):
    """Caches that are closed under the pinners alternate with caches left to the collector."""
    tally = Counter()
    for life in range(200):
        one_life(rng, tally, close=life % 2 == 0)
        # On a busy machine the threads overlap less, so it takes more lives to prove as much.
        if life >= 7 and min(tally.values()) >= 200:
            break
    else:
        raise AssertionError(f"the threads hardly overlapped: {tally}")
    gc.collect()
    records = api.ledger()
    assert_disposed_once(records)
    assert Counter(freed for _, _, freed in records) == {1: len(records)}
    print(f"{len(records)} values in {life + 1} lives: {dict(tally)}")


def use_in_child(world, rng, kept, pin):
    inherited = [disposed for _, disposed, _ in api.ledger()]
    assert world.kernel(0) is kept
    assert pin.value is kept
    pin.release()

    with world.pinners(rng, Counter()):
        world.write(rng.random(), 100)
        for slot, (session, _) in enumerate(KERNELS):
            with world.segment.hold(session):
                world.kernel(slot)
    with world.segment.hold("the child's own"):
        world.segment.find_or_create("the child's own", "node", lambda: api.Token(0, world))
    world.segment.close()

    records = api.ledger()
    assert [disposed for _, disposed, _ in records[: len(inherited)]] == inherited
    assert_disposed_once(records[len(inherited) :])


def fork(rng):
    """Forks while nogil threads are inside the caches' locks, and uses the caches in the child."""
    warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
    world = World()
    world.segment.add_hold(SESSIONS[0])
    kept = world.kernel(0)
    pin = api.acquire(*world.targets[0][:2])
    tally, holds = Counter(), []
    with world.pinners(rng, tally):
        for _ in range(FORKS):
            world.write(rng.random(), 50, holds=holds)
            if (child := os.fork()) == 0:
                signal.alarm(30)
                try:
                    use_in_child(world, rng, kept, pin)
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
                os._exit(0)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            assert status == 0, f"the child ended with {status}"
    assert tally["pins"] and tally["holds"]
    pin.release()
    world.segment.close()
    assert_disposed_once(api.ledger())
    print(f"{FORKS} children: {dict(tally)}")


if __name__ == "__main__":
    faulthandler.enable()
    _core._check_tables_on_close()
    sys.setswitchinterval(1e-4)
    gc.freeze()  # Keeps each of the many collections short.
    {"stress": stress, "fork": fork}[sys.argv[1]](random.Random(int(sys.argv[2])))
