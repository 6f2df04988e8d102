"""Stages whose function returns a Dataset. Their cardinality is unknown."""

from typing import Any, ClassVar

from cachecore.data import _iterators as readers
from cachecore.data._iterators import MAX_CYCLE_LENGTH, StageVariable
from cachecore.data._parallel.processors import processors
from cachecore.data._stages import checks, seeds
from cachecore.data._stages.checks import AUTOTUNE, Function
from cachecore.data._stages.iterables import FromGenerator, FromIterable
from cachecore.data._stages.selecting import shards_of
from cachecore.data._stages.stage import Stage, Values
from cachecore.data._state.layout import in_order
from cachecore.errors import InvalidArgumentError

_MAX_BLOCK_LENGTH = 1 << 40


class Nesting(seeds.Seeded):
    """Its seeds are for the unseeded stages of inner datasets, which a state has to make again."""

    reorders = None
    spec_is_read = True
    lends: ClassVar[bool | None] = True


class _Interleaving(Nesting):
    cycle_length: int
    block_length: int
    default_cycle: StageVariable | None  # the length again, if the user left it to this machine

    def name_of_shards(self, inner: Stage) -> str | None:
        """Those of an inner dataset, if all ranks get their inner datasets in one order."""
        for stage in in_order(self.input):
            if isinstance(stage, seeds.Seeded) and not stage.seeds.is_settled:
                return None
            if isinstance(stage, FromGenerator | FromIterable) and not stage.is_rereadable():
                return None
        return str(shards_of(inner))

    def order_arguments(self) -> Values:
        cycle_length = None if self.default_cycle else self.cycle_length
        return {"cycle_length": cycle_length, "block_length": self.block_length}

    def save(self) -> Values:
        cycle_length = self.default_cycle.value if self.default_cycle else self.cycle_length
        is_default = self.default_cycle is not None
        return {**super().save(), "cycle_length": cycle_length, "default_cycle": is_default}

    @classmethod
    def load(cls, fields: Values) -> Values:
        chosen = StageVariable(fields["cycle_length"]) if fields.get("default_cycle") else None
        return {**super().load(fields), "default_cycle": chosen}


class FlatMap(_Interleaving, tag="flat_map"):
    compiled_reader = readers.InterleaveReader
    fields = ("function", "cycle_length", "block_length", *seeds.FIELDS)

    def __init__(self, input: Stage, function: Function, name: str | None) -> None:
        checks.function(function, "map_func")
        fields = {"function": function, "cycle_length": 1, "block_length": 1}
        self.define((input,), name, **self.load(fields))


def interleave_stage(
    input: Stage,
    function: Function,
    *,
    cycle_length: int | None,
    block_length: int | None,
    num_parallel_calls: int | None,
    deterministic: bool | None,
    name: str | None,
) -> Stage:
    """The kind of interleave that the arguments ask for, after the checks that both share."""
    checks.function(function, "map_func")
    workers = checks.parallel_calls(num_parallel_calls)
    ordered = checks.deterministic(deterministic)
    cycle = AUTOTUNE if cycle_length is None else cycle_length
    cycle = checks.size_or(AUTOTUNE, "AUTOTUNE", cycle, "cycle_length", MAX_CYCLE_LENGTH)
    if is_default := cycle == AUTOTUNE:
        cycle = min(processors(), workers if workers > 0 else MAX_CYCLE_LENGTH)
    block = 1 if block_length is None else block_length
    block = checks.integer(block, "block_length", 1, _MAX_BLOCK_LENGTH)
    fields: Values = {"function": function, "cycle_length": cycle, "block_length": block}
    if workers:
        fields.update(workers=workers, ordered=ordered)
    stage = ParallelInterleave() if workers else Interleave()
    stage.define((input,), name, **stage.load({**fields, "default_cycle": is_default}))
    return stage


class Interleave(_Interleaving, tag="interleave"):
    compiled_reader = readers.InterleaveReader
    fields = ("function", "cycle_length", "block_length", *seeds.FIELDS, "default_cycle")


class ParallelInterleave(_Interleaving, tag="parallel_interleave"):
    operation = "interleave"
    compiled_reader = readers.ParallelInterleaveReader
    lends = False
    fields = (*Interleave.fields[:3], "workers", "ordered", *Interleave.fields[3:])


class Window(Stage, tag="list"):
    """What `reduce_func` gets. The reader of GroupByWindow makes it, without `__init__`."""

    operation = "group_by_window"
    compiled_reader = readers.ListReader
    fields = ("elements", "copies")


class GroupByWindow(Nesting, tag="group"):
    operation = "group_by_window"
    compiled_reader = readers.GroupReader
    fields: ClassVar[tuple[str, ...]] = (
        *("key_func", "reduce_func", "window_size", "window_size_func"),
        *seeds.FIELDS,
    )
    decides_order: ClassVar[tuple[str, ...]] = ("window_size",)
    window_stage = Window
    key_from: Any = None  # for a subclass whose keys are not what `key_func` returns

    def __init__(
        self,
        input: Stage,
        key_func: Function,
        reduce_func: Function,
        window_size: int | None,
        window_size_func: Function | None,
        name: str | None,
    ) -> None:
        checks.function(key_func, "key_func")
        checks.function(reduce_func, "reduce_func")
        if (window_size is None) == (window_size_func is None):
            raise InvalidArgumentError("give exactly one of window_size and window_size_func")
        if window_size is None:
            checks.function(window_size_func, "window_size_func")
        else:
            window_size = checks.integer(window_size, "window_size", 1)
        self.define(
            (input,),
            name,
            key_func=key_func,
            reduce_func=reduce_func,
            window_size=window_size,
            window_size_func=window_size_func,
            seeds=seeds.new_seeds(),
        )
