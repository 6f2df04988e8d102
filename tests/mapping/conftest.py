import pytest

from cachecore import _core


class Clock:
    """The time by which entries expire, which stands still until it is moved."""

    def __init__(self):
        self.now = 0
        self.advance(1000)

    def advance(self, seconds):
        self.now += seconds
        _core._stop_expiry_clock(self.now)


@pytest.fixture
def clock():
    yield Clock()
    _core._stop_expiry_clock(0)


class Removals(list):
    """An `on_remove` that notes its calls."""

    def __call__(self, key, value, cause):
        self.append((key, value, cause.name))

    def __bool__(self):
        return True

    def take(self):
        taken = self[:]
        self.clear()
        return taken


@pytest.fixture
def removals():
    return Removals()
