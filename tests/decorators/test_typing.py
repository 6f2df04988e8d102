"""What a type checker sees of the decorators, the pool and Cache."""

import subprocess
import sys

import pytest
from support import child_environment

PROGRAM = """
from collections.abc import MutableMapping
from typing import assert_type
from cachecore import Cache, KernelPool, OpSegment, RemovalCause, Stats, cache, lru_cache, memoize

@lru_cache(maxsize=2)
def recent(x: int, *, unit: str = "m") -> str: return unit

@memoize
def exact(x: list[int]) -> float: return 1.0

class Model:
    @cache
    def size(self, layer: int) -> int: return layer

    @memoize(ttl=1.0)
    def label(self, layer: int) -> str: return ""

    @classmethod
    @lru_cache
    def load(cls, path: str) -> bytes: return b""

    @staticmethod
    @memoize
    def parse(x: int) -> int: return x

    @classmethod
    @memoize(8)
    def named(cls, x: int) -> str: return ""

    @property
    @memoize
    def depth(self) -> int: return 1

class Fake(Model):
    def label(self, layer: int) -> str: return ""

assert_type(Model().parse(1), int)
assert_type(Model().depth, int)
assert_type(Model.named(1), str)
assert_type(Model().named.stats(), Stats)
Model().label.invalidate(1)
Model.named("1")  # type: ignore[arg-type]

def load(path: str) -> Model: return Model()

assert_type(recent(1, unit="s"), str)
assert_type(recent.cache_info().hits, int)
assert_type(exact([1]), float)
assert_type(exact.stats(), Stats)
with KernelPool(load).lease("a") as model:
    assert_type(model.size(1), int)
    assert_type(model.label(layer=1), str)
    assert_type(Model.label(model, 1), str)
    assert_type(Model.load("a"), bytes)

@memoize
async def fetch(url: str) -> bytes: return b""

async def aload(path: str) -> Model: return Model()

async def serve() -> None:
    assert_type(await fetch("a"), bytes)
    assert_type(await OpSegment().afind_or_create("s", "n", lambda: aload("a")), Model)
    assert_type(await OpSegment().afind_or_create("s", "n", Model), Model)
    async with KernelPool(aload) as pool, pool.alease("a") as model:
        assert_type(model, Model)
        assert_type(await pool.arun("a", lambda model: model.size(1)), int)

def removed(key: str, value: int, cause: RemovalCause) -> None: ...
async def count(word: str) -> int: return 1
async def count_all(words: list[str]) -> list[int]: return []

counts: Cache[str, int] = Cache(10, ttl=1)
mapping: MutableMapping[str, int] = counts
assert_type(Cache(on_remove=removed), Cache[str, int])
assert_type(counts["a"], int)
assert_type(counts.get("a"), int | None)
assert_type(counts.get("a", 0), int)
assert_type(counts.pop("a", None), int | None)
assert_type(counts.setdefault("a", 0), int)
assert_type(dict(counts.items()), dict[str, int])
assert_type(counts.get_or_create("a", int, ttl=None), int)
assert_type(counts.get_many(["a"], lambda words: map(len, words)), list[int])

class Names(Cache[int, str]):
    def first(self) -> str: return self[0]

@memoize(batched=True)
def lengths(words: list[str], *, extra: int = 0) -> list[int]: return []

class Encoder:
    @memoize(100, batched=True)
    async def encode(self, words: list[str]) -> list[bytes]: return []

    @classmethod
    @memoize(batched=True)
    def split(cls, words: list[str]) -> list[str]: return []

assert_type(lengths(["a"], extra=1), list[int])
assert_type(lengths.invalidate(["a"]), bool)
assert_type(Encoder.split(["a"]), list[str])

async def look_up() -> None:
    assert_type(await counts.aget_or_create("a", lambda: count("a")), int)
    assert_type(await counts.aget_many(["a"], count_all), list[int])
    assert_type(await Encoder().encode(["a"]), list[bytes])

# Strict mode reports an ignore that hides nothing.
recent("1")  # type: ignore[arg-type]
exact.invalidate(y=[1])  # type: ignore[call-arg]
Model().label("1")  # type: ignore[arg-type]
counts.set("a", "1")  # type: ignore[arg-type]
counts.get_many(["a"], count_all)  # type: ignore[arg-type]
lengths("a")  # type: ignore[arg-type]
"""


def test_mypy_sees_the_wrapped_functions(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "program.py"],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=child_environment(),
    )
    assert done.returncode == 0, done.stdout + done.stderr
