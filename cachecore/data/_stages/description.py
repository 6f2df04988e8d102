"""All that decides a pipeline's elements, as values that are alike in every process."""

from typing import Any

from cachecore.data._iterators import Seeds
from cachecore.data._stages import seeds
from cachecore.data._stages.stage import Stage
from cachecore.data._state.layout import in_order

# These decide how the work is done, or are drawn anew in each process unless the user gives a seed.
_LEFT_OUT = frozenset((*seeds.FIELDS, "workers", "chunk_bytes", "previewed", "log_warning"))


def describe(root: Stage, with_functions: bool = True) -> list[Any]:
    positions = {stage: position for position, stage in enumerate(in_order(root))}
    return [
        (stage.operation, [positions[it] for it in stage.inputs], _values_of(stage, with_functions))
        for stage in positions
    ]


def _values_of(stage: Stage, with_functions: bool) -> dict[str, Any]:
    if stage.operation == "prefetch":
        return {}
    if stage.tag is None:  # It doesn't pickle, as a map on an executor doesn't.
        values = {"function": getattr(stage, "function", type(stage))}
    else:
        saved = stage.describe()
        values = {name: saved[name] for name in saved if name not in _LEFT_OUT}
    if isinstance(own := vars(stage).get("seeds"), Seeds):
        values["seeds"] = own.seed, own.fixed, own.reshuffle
    return {name: it for name, it in values.items() if with_functions or not callable(it)}
