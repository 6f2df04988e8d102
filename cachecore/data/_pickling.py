"""A Dataset as plain values, which is how it is pickled.

Stored pickles hold what is below, and every later release has to open them. A node is
`(name, positions of its inputs, fields, cardinality)`. Its fields are built-in values, NumPy's and
the user's, and never an object of ours. So names and fields stay as they are: when a stage's
options change, its `load` makes the new ones from the old fields.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from cachecore.data import _graph
from cachecore.data import _iterators as stages
from cachecore.data._iterators import Recipe
from cachecore.data._padding import Padder
from cachecore.data._sources import Signature, SinglePass
from cachecore.errors import UnimplementedError

_Values = tuple[Any, ...]
Node = tuple[str, tuple[int, ...], _Values, int]


def _same(*values: Any) -> _Values:
    return values


class _Form(NamedTuple):
    kind: type[stages.Stage]
    save: Callable[..., _Values] = _same  # from options to fields
    load: Callable[..., _Values] = _same


def _save_iterable(function: object, args: _Values) -> _Values:
    (source,) = args
    return (source.unused, True) if isinstance(source, SinglePass) else (source, False)


def _load_iterable(source: Any, single_pass: bool) -> _Values:
    return iter, (SinglePass(source) if single_pass else source,)


def _save_generator(function: object, args: _Values, signature: Signature | None) -> _Values:
    return function, args, *(signature.types_and_shapes() if signature else (None, None))


def _load_generator(function: object, args: _Values, types: Any, shapes: Any) -> _Values:
    return function, args, None if types is None else Signature(types, shapes, None)


def _save_batch(size: int, drop_remainder: bool, padder: Padder | None) -> _Values:
    return size, drop_remainder, padder and (padder.shapes, padder.values)


def _load_batch(size: int, drop_remainder: bool, padding: _Values | None) -> _Values:
    return size, drop_remainder, padding and Padder(*padding)


def _save_shuffle(buffer_size: int, seeds: stages.Seeds) -> _Values:
    return buffer_size, *seeds.state()


def _load_shuffle(buffer_size: int, key: int, stream: int, reshuffle: bool, passes: int) -> _Values:
    return buffer_size, stages.Seeds(key, stream, reshuffle, passes)


_FORMS = {
    "range": _Form(stages.RangeStage),  # start, step, count
    "single": _Form(stages.SingleStage),  # element
    "slices": _Form(stages.SlicesStage),  # arrays, rows
    "list": _Form(stages.ListStage),  # elements, copies
    "iterable": _Form(stages.IterableStage, _save_iterable, _load_iterable),
    "generator": _Form(stages.GeneratorStage, _save_generator, _load_generator),
    "zip": _Form(stages.ZipStage),  # layout
    "concatenate": _Form(stages.ConcatenateStage),
    "map": _Form(stages.MapStage),  # function
    "parallel_map": _Form(stages.ParallelMapStage),  # function, workers, ordered
    "map_and_batch": _Form(stages.MapAndBatchStage),  # size, drop_remainder, function, workers
    "filter": _Form(stages.FilterStage),  # function
    "interleave": _Form(stages.InterleaveStage),  # function, cycle_length, block_length
    "parallel_interleave": _Form(stages.ParallelInterleaveStage),  # those, workers, ordered
    "group": _Form(stages.GroupStage),  # key_func, reduce_func, window_size, window_size_func
    "scan": _Form(stages.ScanStage),  # function, state
    "batch": _Form(stages.BatchStage, _save_batch, _load_batch),
    "unbatch": _Form(stages.UnbatchStage),
    "shuffle": _Form(stages.ShuffleStage, _save_shuffle, _load_shuffle),
    "repeat": _Form(stages.RepeatStage),  # count
    "take": _Form(stages.TakeStage),  # count
    "stride": _Form(stages.StrideStage),  # first, gap
    "enumerate": _Form(stages.EnumerateStage),  # start
    "prefetch": _Form(stages.PrefetchStage),  # buffer_size, grows
    "cache": _Form(stages.CacheStage, lambda recording: (), lambda: (stages.Recording(),)),
    "ignore_errors": _Form(stages.IgnoreErrorsStage),  # log_warning
}
_NAMES = {form.kind: name for name, form in _FORMS.items()}


def save(root: Recipe) -> list[Node]:
    nodes: list[Node] = []
    for recipe, inputs in _graph.flatten(root):
        if recipe._kind is stages.ExecutorMapStage:
            raise TypeError("an executor cannot be pickled: send the Dataset from before that map")
        name = _NAMES[recipe._kind]
        nodes.append((name, inputs, _FORMS[name].save(*recipe._options), recipe._cardinality))
    return nodes


def load(cls: type[Recipe], nodes: list[Node]) -> Recipe:
    recipes: list[Recipe] = []
    for name, positions, fields, cardinality in nodes:
        if name not in _FORMS:
            raise UnimplementedError(f"the pickled stage {name!r} needs a later cachecore")
        form, inputs = _FORMS[name], tuple(recipes[position] for position in positions)
        recipes.append(cls._make(form.kind, inputs, form.load(*fields), cardinality))
    return recipes[-1]
