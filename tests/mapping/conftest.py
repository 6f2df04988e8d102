import pytest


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
