"""Questions about a whole graph of recipes. Graphs may be deep, so nothing here recurses."""

from cachecore.data import _iterators as stages
from cachecore.data._iterators import Recipe

_Node = tuple[Recipe, tuple[int, ...]]

_SHAPE_KEEPERS = (
    stages.CacheStage,
    stages.PrefetchStage,
    stages.RepeatStage,
    stages.ShuffleStage,
    stages.StrideStage,
    stages.TakeStage,
)


def flatten(root: Recipe) -> list[_Node]:
    """The recipes, each once and after its inputs, which it names by position."""
    nodes: list[_Node] = []
    positions: dict[int, int] = {}
    waiting = [root]
    while waiting:
        recipe = waiting[-1]
        if missing := [source for source in recipe._inputs if id(source) not in positions]:
            waiting += missing
        elif id(waiting.pop()) not in positions:
            positions[id(recipe)] = len(nodes)
            inputs = tuple(positions[id(source)] for source in recipe._inputs)
            nodes.append((recipe, inputs))
    return nodes


def rows_per_element(recipe: Recipe) -> int | None:
    """The first dimension of every element, where it is known without running a function."""
    while recipe._kind in _SHAPE_KEEPERS:
        recipe = recipe._inputs[0]
    if recipe._kind in (stages.BatchStage, stages.MapAndBatchStage):
        size, drop_remainder = recipe._options[:2]
        return size if drop_remainder else None
    if recipe._kind in (stages.SingleStage, stages.SlicesStage):
        axis = int(recipe._kind is stages.SlicesStage)
        shapes: list[tuple[int, ...]] = []
        stages.map_leaves(
            lambda leaf: shapes.append(getattr(leaf, "shape", ())), recipe._options[0]
        )
        return shapes[0][axis] if shapes and len(shapes[0]) > axis else None
    return None
