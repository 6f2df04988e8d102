"""The kinds of key that cases use. All are made before the clock starts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

KEYS = 1000


@dataclass(frozen=True)
class Shape:
    """A kind of key, and how source text spells it."""

    make: Callable[[range], list[Any]]  # distinct numbers give distinct keys
    fields: str  # the loop's variables
    arguments: str  # as passed to a cached function
    key: str  # as the key of a mapping
    typed: bool = False
    constants: Mapping[str, object] = field(default_factory=dict)
    untyped: str = ""  # with `typed`: arguments that spell out the one type that matters
    path: Sequence[str] = ()  # as the keys of nested dicts, outermost first


def _node_names(numbers: range) -> list[str]:
    return [f"model/layer_{number}/matmul" for number in numbers]


def _sessions_and_nodes(numbers: range) -> list[tuple[str, str]]:
    per_session = 250
    sessions = {group: f"session-{group}" for group in {n // per_session for n in numbers}}
    nodes = zip(numbers, _node_names(numbers), strict=True)
    return [(sessions[number // per_session], node) for number, node in nodes]


def integers(stride: int = 1) -> Shape:
    """Its constants let TensorHandleCache take the same keys as a cached function."""
    return Shape(
        lambda numbers: [number * stride for number in numbers],
        "value",
        "value",
        "value",
        constants=SCALAR.constants,
    )


ONE_STRING = Shape(_node_names, "node", "node", "node")
TWO_STRINGS = Shape(
    _sessions_and_nodes,
    "session, node",
    "session, node",
    "(session, node)",
    path=("session", "node"),
)
SCALAR = Shape(
    lambda numbers: [number + 0.5 for number in numbers],
    "value",
    "value, dtype, context, device",
    "(type(value), value, dtype, context, device)",
    typed=True,
    constants={"dtype": np.dtype("float32"), "context": object(), "device": "/device:CPU:0"},
    untyped="value, dtype, context, device, type(value)",
    path=("context", "device", "dtype", "type(value)", "value"),
)
