"""A small session-based runtime, put together from cachecore's classes.

A graph is a list of nodes. A session owns its stateful kernels, its instances of the library's
functions and the tensors that it keeps between runs, and closing it frees all three.

    python examples/session_runtime.py
"""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import cachecore


@dataclasses.dataclass
class Node:
    name: str
    op: str
    inputs: Sequence[str] = ()
    attrs: Mapping[str, Any] = dataclasses.field(default_factory=dict)


class Accumulator:
    """A stateful kernel: it adds its input to a total that lasts from run to run."""

    def __init__(self) -> None:
        self.total: Any = 0

    def __call__(self, value: Any) -> Any:
        self.total = self.total + value
        return self.total


def polynomial(coefficients: list[float]) -> Callable[[Any], Any]:
    """A definition: the costly step, done once for each set of attrs."""
    print(f"compiling polynomial{coefficients}")
    compiled = np.polynomial.Polynomial(coefficients)
    return lambda x: compiled(x)


class Runtime:
    """What all sessions share."""

    def __init__(self) -> None:
        self.segment = cachecore.OpSegment(dispose=lambda _: print("disposing an accumulator"))
        self.lib = cachecore.FunctionLibraryRuntime()
        self.lib.register("polynomial", polynomial, dispose=lambda _: print("disposing a function"))
        self.ctx = cachecore.IteratorContext(self.lib)


class Session(contextlib.ExitStack):
    def __init__(self, runtime: Runtime, handle: str, graph: Sequence[Node]) -> None:
        super().__init__()
        self.runtime = runtime
        self.handle = handle
        self.state = cachecore.SessionState()
        self.kept: list[str] = []
        self.enter_context(runtime.segment.hold(handle))
        self.functions = self.enter_context(cachecore.FunctionHandleCache(runtime.lib))
        self.executor = self.enter_context(cachecore.CapturedFunction(self.execute, [graph]))
        self.callback(self.drop_tensors)

    def run(self, feeds: Mapping[str, Any], fetches: Sequence[str]) -> list[Any]:
        results: list[Any] = self.executor.run(self.runtime.ctx, [feeds, fetches])
        return results

    def execute(
        self, feeds: Mapping[str, Any], fetches: Sequence[str], graph: Sequence[Node]
    ) -> list[Any]:
        values = dict(feeds)
        for node in graph:
            if all(name in values for name in node.inputs):
                values[node.name] = self.evaluate(node, *(values[name] for name in node.inputs))
        # Only tensors whose handles are fetched outlive the step.
        self.kept += step_store().save_tensors(fetches, self.state)
        return [values[cachecore.parse_tensor_name(name).node] for name in fetches]

    def evaluate(self, node: Node, *inputs: Any) -> Any:
        if node.op == "accumulate":
            return self.runtime.segment.find_or_create(self.handle, node.name, Accumulator)(*inputs)
        if node.op == "keep":
            tk = cachecore.TensorAndKey(inputs[0], self.state.get_new_id(), "cpu")
            step_store().add_tensor(node.name, tk)
            return tk.get_handle(node.name)
        if node.op == "recall":
            return self.state.get_tensor(*inputs)
        return self.runtime.lib.run(self.functions.instantiate(node.op, node.attrs), inputs)

    def drop_tensors(self) -> None:
        while self.kept:
            self.state.delete_tensor(self.kept.pop())


def step_store() -> cachecore.TensorStore:
    return cachecore.current_step().container.lookup_or_create("store", cachecore.TensorStore)


GRAPH = [
    Node("squared", "polynomial", ["x"], {"coefficients": [0, 0, 1]}),
    Node("total", "accumulate", ["squared"]),
    Node("kept", "keep", ["total"]),
    Node("recalled", "recall", ["handle"]),
    Node("doubled", "polynomial", ["recalled"], {"coefficients": [0, 2]}),
]


def main() -> None:
    runtime, x = Runtime(), np.array([1.0, 2.0])
    with Session(runtime, "first", GRAPH) as first:
        total, handle = first.run({"x": x}, ["total:0", "kept:0"])
        print("first run:", total, "kept as", handle)
        print("second run:", *first.run({"x": x}, ["total:0"]))
        with Session(runtime, "second", GRAPH) as second:
            print("another session:", *second.run({"x": x}, ["total:0"]))
        print("kept tensor, doubled:", *first.run({"handle": handle}, ["doubled:0"]))
    print("entries left:", sum(cache.stats().entries for cache in cachecore.caches()))


if __name__ == "__main__":
    main()
