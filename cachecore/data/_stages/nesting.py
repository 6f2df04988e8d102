"""Stages whose function returns a Dataset. Their cardinality is unknown."""

from cachecore.data import _iterators as readers
from cachecore.data._stages import checks
from cachecore.data._stages.checks import AUTOTUNE, Function
from cachecore.data._stages.stage import Stage
from cachecore.errors import InvalidArgumentError

_MAX_CYCLE_LENGTH = 1 << 20
_MAX_BLOCK_LENGTH = 1 << 40


class FlatMap(Stage, tag="flat_map"):
    compiled_reader = readers.InterleaveReader
    fields = ("function", "cycle_length", "block_length")

    def __init__(self, input: Stage, function: Function, name: str | None) -> None:
        checks.function(function, "map_func")
        self.define((input,), name, function=function, cycle_length=1, block_length=1)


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
    ordered = checks.flag(deterministic, "deterministic", default=True)
    cycle = AUTOTUNE if cycle_length is None else cycle_length
    cycle = checks.size_or(AUTOTUNE, "AUTOTUNE", cycle, "cycle_length", _MAX_CYCLE_LENGTH)
    if cycle == AUTOTUNE:
        cycle = min(checks.processors(), workers or _MAX_CYCLE_LENGTH)
    block = 1 if block_length is None else block_length
    block = checks.integer(block, "block_length", 1, _MAX_BLOCK_LENGTH)
    if workers:
        return ParallelInterleave(input, function, cycle, block, workers, ordered, name)
    return Interleave(input, function, cycle, block, name)


class Interleave(Stage, tag="interleave"):
    compiled_reader = readers.InterleaveReader
    fields = ("function", "cycle_length", "block_length")

    def __init__(
        self, input: Stage, function: Function, cycle: int, block: int, name: str | None
    ) -> None:
        self.define((input,), name, function=function, cycle_length=cycle, block_length=block)


class ParallelInterleave(Stage, tag="parallel_interleave"):
    operation = "interleave"
    compiled_reader = readers.ParallelInterleaveReader
    fields = ("function", "cycle_length", "block_length", "workers", "ordered")

    def __init__(
        self,
        input: Stage,
        function: Function,
        cycle: int,
        block: int,
        workers: int,
        ordered: bool,
        name: str | None,
    ) -> None:
        self.define(
            (input,),
            name,
            function=function,
            cycle_length=cycle,
            block_length=block,
            workers=workers,
            ordered=ordered,
        )


class Window(Stage, tag="list"):
    """What `reduce_func` gets. The reader of GroupByWindow makes it, without `__init__`."""

    operation = "group_by_window"
    compiled_reader = readers.ListReader
    fields = ("elements", "copies")


class GroupByWindow(Stage, tag="group"):
    operation = "group_by_window"
    compiled_reader = readers.GroupReader
    fields = ("key_func", "reduce_func", "window_size", "window_size_func")
    window_stage = Window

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
        )
