"""Stages that draw their elements from several datasets, or keep some by chance."""

import math
import operator
import reprlib
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

from cachecore._base.checks import wrong_type
from cachecore.data._elements.arrays import as_array, one_integer
from cachecore.data._iterators import END_OF_SEQUENCE, DatasetBase, PythonReader, philox
from cachecore.data._stages import checks, seeds, specs
from cachecore.data._stages.checks import Function
from cachecore.data._stages.stage import INFINITE, UNKNOWN, PythonStage, Stage, Values
from cachecore.errors import InvalidArgumentError

# How often each class counts as seen before the first element, as in tf.data.
_PRIOR_COUNT = 10


def _uniform(pass_seeds: tuple[int, int], draw: int) -> float:
    """A number from 0 up to 1, of 53 random bits."""
    high, low = philox(*pass_seeds, 2 * draw), philox(*pass_seeds, 2 * draw + 1)
    return (high << 21 | low >> 11) / 2**53


def _checked_weights(value: Any, argument: str, count: int | None = None) -> list[float]:
    array = as_array(list(value) if isinstance(value, tuple | range) else value)
    if array.ndim != 1 or getattr(array.dtype, "kind", "") not in ("i", "u", "f"):
        raise wrong_type(argument, "a list of numbers", value)
    weights: list[float] = array.astype(float).tolist()
    if count is not None and len(weights) != count:
        raise InvalidArgumentError(f"{argument} must have {count} numbers, not {len(weights)}")
    if not 0 < sum(weights) < math.inf or min(weights) < 0:
        raise InvalidArgumentError(
            f"{argument} must be finite, not negative and not all zero: {reprlib.repr(weights)}"
        )
    return weights


def _checked_datasets(datasets: Iterable[Any]) -> list[Stage]:
    if isinstance(datasets, DatasetBase) or not isinstance(datasets, Iterable):
        raise wrong_type("datasets", "a list of Datasets", datasets)
    if not (stages := [checks.dataset(each, "each of datasets")._stage for each in datasets]):
        raise InvalidArgumentError("datasets must not be empty")
    return stages


class _Mixing(PythonStage):
    """Its inputs are `count` datasets, and then perhaps one that directs the choice."""

    holds_values = False
    rereads = True

    count: int
    stops_on_empty: bool

    def spec_inputs(self) -> Sequence[Stage]:
        return [each for each in self.inputs[: self.count] if each.cardinality] or [self.input]

    def compute_spec(self, inputs: list[Any]) -> Any:
        return specs.common(inputs)


class _MixingReader(PythonReader):
    def __init__(self, stage: _Mixing) -> None:
        self.count, self.stops_on_empty = stage.count, stage.stops_on_empty
        self.ended: frozenset[int] = frozenset()
        self.chosen: int | None = None  # kept through Ctrl-C, so that no choice is lost

    def choose(self) -> Any:
        """The position of the input to read, or END_OF_SEQUENCE."""
        raise NotImplementedError

    def read(self) -> Any:
        while len(self.ended) < self.count:
            if self.chosen is None:
                if (choice := self.choose()) is END_OF_SEQUENCE:
                    break
                self.chosen = choice
                self.keep_input()
            position, element = self.chosen, END_OF_SEQUENCE
            if position not in self.ended:
                try:
                    element = self.read_input(position)
                except Exception:
                    self.chosen = None
                    raise
            if element is not END_OF_SEQUENCE or self.stops_on_empty:
                self.chosen = None
                return element
            self.ended, self.chosen = self.ended | {position}, None
        return END_OF_SEQUENCE

    def save(self) -> Values:
        return {"ended": sorted(self.ended), "chosen": self.chosen}

    def restore(self, state: Values) -> None:
        self.ended, self.chosen = frozenset(state["ended"]), state["chosen"]


class Choose(_Mixing, tag="choose_from_datasets"):
    fields = ("count", "stops_on_empty")
    decides_order = ("stops_on_empty",)

    def __init__(self, datasets: Iterable[Any], choices: Any, stop_on_empty: bool) -> None:
        sources = _checked_datasets(datasets)
        self.define(
            (*sources, checks.dataset(choices, "choice_dataset")._stage),
            None,
            count=len(sources),
            stops_on_empty=checks.flag(stop_on_empty, "stop_on_empty_dataset"),
        )

    def compute_cardinality(self) -> int:
        *sources, choices = (source.cardinality for source in self.inputs)
        return choices if set(sources) == {INFINITE} else UNKNOWN

    class Reader(_MixingReader):
        def choose(self) -> Any:
            choice = self.read_input(self.count)
            if choice is END_OF_SEQUENCE:
                return choice
            if type(choice) is not int:
                choice = one_integer(choice, "choice_dataset")
            if not 0 <= choice < self.count:
                raise InvalidArgumentError(
                    f"choice_dataset gave {choice}, but there are {self.count} datasets"
                )
            return choice


class Sample(seeds.Reshuffling, _Mixing, tag="sample_from_datasets"):
    fields = ("count", "stops_on_empty", "weights", *seeds.FIELDS)
    decides_order = ("stops_on_empty", "weights")

    weights: list[float] | None  # None where the last input gives them

    def __init__(
        self,
        datasets: Iterable[Any],
        weights: Any,
        seed: int | None,
        stop_on_empty: bool,
        rerandomize: bool | None,
    ) -> None:
        sources = _checked_datasets(datasets)
        if isinstance(weights, DatasetBase):
            inputs, weights = [*sources, weights._stage], None
        else:
            weights = [1] * len(sources) if weights is None else weights
            weights = _checked_weights(weights, "weights", len(sources))
            inputs = sources = [each for each, w in zip(sources, weights, strict=True) if w]
            weights = [weight for weight in weights if weight]
        self.define(
            tuple(inputs),
            None,
            count=len(sources),
            weights=weights,
            stops_on_empty=checks.flag(stop_on_empty, "stop_on_empty_dataset"),
            seeds=seeds.seeds_for_draws(seed, rerandomize),
        )

    def compute_cardinality(self) -> int:
        counts: list[int] = [source.cardinality for source in self.inputs[: self.count]]
        is_endless = set(counts) == {INFINITE}
        if self.weights is None:
            return self.inputs[-1].cardinality if is_endless else UNKNOWN
        if is_endless or (INFINITE in counts and not self.stops_on_empty):
            return INFINITE
        return counts[0] if self.count == 1 else UNKNOWN

    class Reader(_MixingReader):
        def __init__(self, stage: "Sample") -> None:
            super().__init__(stage)
            self.weights, self.draws = stage.weights, 0
            # Running sums of the constant weights, by the number of inputs that had ended.
            self.sums: dict[int, list[float]] = {}

        def summed(self, weights: list[float]) -> list[float]:
            return list(accumulate(0.0 if n in self.ended else w for n, w in enumerate(weights)))

        def choose(self) -> Any:
            if self.weights is not None:
                if len(self.ended) not in self.sums:
                    self.sums = {len(self.ended): self.summed(self.weights)}
                sums = self.sums[len(self.ended)]
            elif (given := self.read_input(self.count)) is END_OF_SEQUENCE:
                return given
            else:
                sums = self.summed(_checked_weights(given, "each element of weights", self.count))
            if not sums[-1]:  # All the weight is on inputs that have ended: try the next weights.
                return min(self.ended)
            # The search stops short of the last sum, to which the product may have been rounded.
            point = _uniform(self.seeds, self.draws) * sums[-1]
            choice = bisect_right(sums, point, hi=self.count - 1)
            self.draws += 1
            return choice

        def save(self) -> Values:
            return {**super().save(), "draws": self.draws}

        def restore(self, state: Values) -> None:
            super().restore(state)
            self.draws = state["draws"]


class RejectionResample(seeds.Seeded, PythonStage, tag="rejection_resample"):
    """Keeps all of the class that is rarest for its target, and of the others in proportion."""

    fields = ("function", "target", "initial", *seeds.FIELDS)
    decides_order = ("target", "initial")
    holds_values = False
    rereads = True

    function: Function
    target: list[float]
    initial: list[float] | None  # None to count the classes as they come

    def __init__(
        self,
        input: Stage,
        function: Function,
        target: Any,
        initial: Any,
        seed: int | None,
        name: str | None,
    ) -> None:
        checks.function(function, "class_func")
        target = _checked_weights(target, "target_dist")
        if initial is not None:
            initial = _checked_weights(initial, "initial_dist", len(target))
            if any(wanted and not given for wanted, given in zip(target, initial, strict=True)):
                raise InvalidArgumentError("target_dist wants a class that initial_dist lacks")
        keywords = {"function": function, "target": target, "initial": initial}
        self.define((input,), name, seeds=seeds.new_seeds(seed), **keywords)

    def compute_spec(self, inputs: list[Any]) -> Any:
        return specs.INTEGER, inputs[0]

    class Reader(PythonReader):
        def __init__(self, stage: "RejectionResample") -> None:
            self.classify, self.target = self.bind(stage.function), stage.target
            self.is_counting, self.draws = stage.initial is None, 0
            # A class without a share has no target either, so any positive share will do for it.
            initial = stage.initial or [_PRIOR_COUNT] * len(stage.target)
            self.shares = [share or 1.0 for share in initial]

        def read(self) -> Any:
            while (element := self.read_input()) is not END_OF_SEQUENCE:
                label = one_integer(self.classify(element), "class_func")
                if not 0 <= label < len(self.target):
                    raise InvalidArgumentError(
                        f"class_func gave {label}, but target_dist has {len(self.target)} classes"
                    )
                scarcest = max(map(operator.truediv, self.target, self.shares))
                chance = self.target[label] / self.shares[label] / scarcest
                is_kept = _uniform(self.seeds, self.draws) < chance
                self.shares[label] += self.is_counting
                self.draws += 1
                if is_kept:
                    return label, element
                self.keep_input()
            return element

        def save(self) -> Values:
            return {"draws": self.draws, "shares": self.shares.copy()}

        def restore(self, state: Values) -> None:
            self.draws, self.shares = state["draws"], state["shares"]
