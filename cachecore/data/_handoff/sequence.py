"""The source that reads anything with `len` and `[i]`."""

import sys
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from cachecore._base.checks import wrong_type
from cachecore.data._iterators import Indexing, IndexReader, fingerprint, snapshot
from cachecore.data._stages import checks
from cachecore.data._stages.stage import Stage
from cachecore.data._state import sources


class ByIndex(Stage):
    """A source on the index path."""

    compiled_reader = IndexReader
    index_role = Indexing.SEQUENCE
    decides_order: ClassVar[tuple[str, ...]] = ("length",)

    length: int
    workers: int

    def compute_cardinality(self) -> int:
        return self.length

    def element_at(self, index: int) -> Any:
        raise NotImplementedError


class FromSequence(ByIndex, tag="from_sequence"):
    fields = ("source", "length", "workers")

    source: Any

    def __init__(self, source: Any, num_parallel_calls: int | None, name: str | None) -> None:
        kind = type(source)
        if not (hasattr(kind, "__len__") and hasattr(kind, "__getitem__")):
            raise wrong_type("source", "an object with len() and [i]", source)
        # Both have the two methods, but their `[i]` goes by key or by label.
        if isinstance(source, Mapping):
            raise TypeError("a mapping has no item at a position: use from_tensor_slices")
        if hasattr(kind, "iloc"):
            raise TypeError("pandas has no item at a position: use from_tensor_slices")
        if hasattr(kind, "num_columns") and hasattr(kind, "__arrow_c_stream__"):
            raise TypeError("the items of an Arrow table are its columns: use from_arrow")
        workers = checks.parallel_calls(num_parallel_calls)
        self.define((), name, source=source, length=len(source), workers=workers)

    def content_fingerprint(self) -> int | None:
        return None if (order := _order_of(self.source)) is None else fingerprint(order)

    def set_epoch(self, epoch: int) -> None:
        if hasattr(self.source, "set_epoch"):
            sources.set_epoch(self.source, epoch)

    def element_at(self, index: int) -> Any:
        # The item is often a view of the source, or a buffer that the next one will overwrite.
        return snapshot(self.source[index])


def _order_of(source: Any) -> Any:
    """Something that tells which item is where. Items may be costly, or differ with each call."""
    torch = sys.modules.get("torch.utils.data")
    if hasattr(source, "set_epoch"):
        return None
    if torch and isinstance(source, torch.Subset):
        return [list(map(int, source.indices[:: len(source) // 64 + 1])), _order_of(source.dataset)]
    if torch and isinstance(source, torch.ConcatDataset):
        return list(map(_order_of, source.datasets))
    if hasattr(source, "with_format") and hasattr(source, "flatten_indices"):  # Hugging Face's
        return source.with_format("arrow")[:: len(source) // 8 + 1].to_pylist()
    return source if type(source) in (list, tuple, range, np.ndarray) else None
