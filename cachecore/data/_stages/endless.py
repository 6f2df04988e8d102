"""Sources that never end."""

import numbers
from typing import Any

import numpy as np

from cachecore._base.checks import wrong_type
from cachecore.data._elements.arrays import as_array, cast
from cachecore.data._elements.specs import numpy_dtype
from cachecore.data._failures import as_ending_pass
from cachecore.data._iterators import PythonReader, philox
from cachecore.data._specs import TensorSpec
from cachecore.data._stages import checks, seeds, specs
from cachecore.data._stages.stage import INFINITE, PythonStage, Values
from cachecore.errors import InvalidArgumentError


def _number(value: Any, dtype: np.dtype[Any] | None, argument: str) -> int | float:
    if dtype is None or dtype.kind != "f":
        return checks.integer(value, argument)
    if not isinstance(value, numbers.Real):
        raise wrong_type(argument, "a number", value)
    return float(cast(as_array(value), dtype, argument))


class Counter(PythonStage, tag="counter"):
    fields = ("start", "step", "dtype")
    decides_order = ("start", "step")
    holds_values = False

    start: int | float
    step: int | float
    dtype: np.dtype[Any] | None  # None for Python's int

    def __init__(self, start: Any, step: Any, dtype: Any, name: str | None) -> None:
        if dtype is not None and (dtype := numpy_dtype(dtype, "dtype")).kind not in "iuf":
            raise InvalidArgumentError(f"dtype must be a type of real numbers, not {dtype}")
        start, step = _number(start, dtype, "start"), _number(step, dtype, "step")
        if dtype is not None:
            cast(as_array(start), dtype, "start")
        self.define((), name, start=start, step=step, dtype=dtype)

    def compute_cardinality(self) -> int:
        return INFINITE

    def compute_spec(self, inputs: list[Any]) -> Any:
        return specs.INTEGER if self.dtype is None else TensorSpec((), self.dtype)

    class Reader(PythonReader):
        def __init__(self, stage: "Counter") -> None:
            self.value, self.step, self.dtype = stage.start, stage.step, stage.dtype
            self.fitting = None  # for a type of integers, its values
            if self.dtype is not None and self.dtype.kind != "f":
                self.fitting = range(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max + 1)

        def read(self) -> Any:
            value = self.value
            if self.dtype is None:
                self.value += self.step
                return value
            if self.fitting is not None and value not in self.fitting:
                message = f"the counter has reached {value}, which does not fit {self.dtype}"
                raise as_ending_pass(InvalidArgumentError(message))
            element = self.dtype.type(value)
            # Floats are summed in their own precision, as in tf.data.
            self.value = element.item() + self.step
            return element

        def save(self) -> Values:
            return {"value": self.value}

        def restore(self, state: Values) -> None:
            self.value = state["value"]


class Random(seeds.Reshuffling, PythonStage, tag="random"):
    fields = seeds.FIELDS
    holds_values = False

    def __init__(self, seed: int | None, rerandomize: bool | None, name: str | None) -> None:
        self.define((), name, seeds=seeds.seeds_for_draws(seed, rerandomize))

    def compute_cardinality(self) -> int:
        return INFINITE

    def compute_spec(self, inputs: list[Any]) -> Any:
        return specs.INTEGER

    class Reader(PythonReader):
        draws = 0

        def read(self) -> int:
            element = philox(*self.seeds, self.draws)
            self.draws += 1
            return element

        def save(self) -> Values:
            return {"draws": self.draws}

        def restore(self, state: Values) -> None:
            self.draws = state["draws"]
