"""The stage that carries options."""

from cachecore.data import _iterators as readers
from cachecore.data._iterators import Indexing
from cachecore.data._stages.stage import Stage, Values


class WithOptions(Stage, tag="with_options"):
    """Its `settings` are those that are set, by their dotted names, as plain values."""

    compiled_reader = readers.PassThroughReader
    fields = ("settings",)
    index_role = Indexing.PLAIN
    is_profiled = False
    keeps_shapes = True

    def __init__(self, input: Stage, settings: Values, name: str | None) -> None:
        self.define((input,), name, settings=settings)

    def compute_cardinality(self) -> int:
        return self.input.cardinality
