"""Stages that change how their input is read, and none of its elements."""

from cachecore.data import _iterators as readers
from cachecore.data._iterators import DEFAULT_RAM_BUDGET, Indexing
from cachecore.data._stages.stage import Stage, Values


class _Unchanged(Stage):
    is_profiled = False
    keeps_shapes = True
    keeps_count = True


class WithOptions(_Unchanged, tag="with_options"):
    compiled_reader = readers.PassThroughReader
    fields = ("settings",)
    index_role = Indexing.PLAIN

    settings: Values  # those that are set, by their dotted names, as built-in values

    def __init__(self, input: Stage, settings: Values, name: str | None) -> None:
        self.define((input,), name, **self.load({"settings": settings}))

    @classmethod
    def load(cls, fields: Values) -> Values:
        budget = fields["settings"].get("autotune.ram_budget")
        return {
            **fields,
            "ordered": fields["settings"].get("deterministic"),
            "ram_budget": DEFAULT_RAM_BUDGET if budget == 0 else budget,
        }


class FirstPass(_Unchanged, tag="first_pass"):
    """Each pass over it is the first pass of its input, in order and whatever the epoch.

    With `peeks`, every stage is opened as its `for_peeking()`.
    """

    operation = "cache"
    compiled_reader = readers.FirstPassReader
    reorders = False

    def __init__(self, input: Stage, *, peeks: bool) -> None:
        self.define((input,), None, peeks=peeks)

    def announce_epoch(self, epoch: int) -> None:
        """It ends a pipeline only to peek, which is no pass."""

    @classmethod
    def load(cls, fields: Values) -> Values:
        return {"peeks": False}
