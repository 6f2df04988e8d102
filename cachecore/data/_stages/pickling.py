"""A pipeline as plain values, which is how a Dataset is pickled.

Stored pickles hold what is below, and every later release has to open them. A pipeline is a list
of nodes, each after its inputs. A node is `(tag, positions of its inputs, values of its fields,
cardinality)`, followed by the stage's name if it has one.
"""

from typing import Any, TypeAlias

from cachecore.data._stages.stage import STAGES_BY_TAG, Stage
from cachecore.data._state.layout import in_order
from cachecore.errors import UnimplementedError

Node: TypeAlias = tuple[Any, ...]


def save(root: Stage) -> list[Node]:
    positions = {stage: position for position, stage in enumerate(in_order(root))}
    return [_node(stage, tuple(positions[each] for each in stage.inputs)) for stage in positions]


def _node(stage: Stage, inputs: tuple[int, ...]) -> Node:
    values = stage.save()  # first, because a stage may have its own reason to refuse
    if stage.tag is None:
        raise TypeError(f"the stage {stage.operation} cannot be pickled: it has no tag")
    node = (stage.tag, inputs, tuple(values[field] for field in stage.fields), stage.cardinality)
    return node if stage.name is None else (*node, stage.name)


def load(nodes: list[Node]) -> Stage:
    stages: list[Stage] = []
    for tag, positions, values, cardinality, *named in nodes:
        if tag not in STAGES_BY_TAG or len(values) > len(STAGES_BY_TAG[tag].fields):
            raise UnimplementedError(f"the pickled stage {tag!r} needs a later cachecore")
        kind, inputs = STAGES_BY_TAG[tag], tuple(stages[position] for position in positions)
        keywords = kind.load(dict(zip(kind.fields, values, strict=False)))
        stages.append(kind.from_keywords(inputs, next(iter(named), None), keywords, cardinality))
    return stages[-1]
