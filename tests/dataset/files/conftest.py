import itertools

import pytest

from cachecore.data._files import stages


@pytest.fixture
def write(tmp_path):
    """Makes a new file of these bytes, and gives its path."""
    numbers = itertools.count()

    def write(content):
        path = tmp_path / f"file{next(numbers)}"
        path.write_bytes(content)
        return path

    return write


@pytest.fixture
def tiny_chunks(monkeypatch):
    """Lets `buffer_size` go down to one byte, so that a chunk can end anywhere."""
    monkeypatch.setattr(stages, "_MIN_CHUNK_BYTES", 1)
