"""Stages that keep or drop each element for what it is. Their cardinality is unknown."""

from collections.abc import Hashable
from typing import Any

from cachecore.data import _iterators as readers
from cachecore.data._elements.arrays import one_bool
from cachecore.data._elements.equality import equality_key
from cachecore.data._iterators import END_OF_SEQUENCE, PythonReader
from cachecore.data._stages import checks
from cachecore.data._stages.checks import Function
from cachecore.data._stages.stage import PythonStage, Stage, Values


class Filter(Stage, tag="filter"):
    compiled_reader = readers.FilterReader
    fields = ("function",)
    keeps_shapes = True

    def __init__(self, input: Stage, predicate: Function, name: str | None) -> None:
        self.define((input,), name, function=checks.function(predicate, "predicate"))


class IgnoreErrors(Stage, tag="ignore_errors"):
    compiled_reader = readers.IgnoreErrorsReader
    fields = ("log_warning",)
    keeps_shapes = True

    def __init__(self, input: Stage, log_warning: bool, name: str | None) -> None:
        self.define((input,), name, log_warning=checks.flag(log_warning, "log_warning"))


class TakeWhile(PythonStage, tag="take_while"):
    fields = ("predicate",)
    cuts_at = checks.INT64_MAX
    holds_values = False
    keeps_shapes = True
    rereads = True

    predicate: Function

    def __init__(self, input: Stage, predicate: Function, name: str | None) -> None:
        self.define((input,), name, predicate=checks.function(predicate, "predicate"))

    class Reader(PythonReader):
        def __init__(self, stage: "TakeWhile") -> None:
            self.predicate = self.bind(stage.predicate)

        def read(self) -> Any:
            element = self.read_input()
            if element is END_OF_SEQUENCE or one_bool(self.predicate(element)):
                return element
            return END_OF_SEQUENCE

        def save(self) -> Values:
            return {}


class Unique(PythonStage, tag="unique"):
    keeps_shapes = True
    rereads = True

    def __init__(self, input: Stage, name: str | None) -> None:
        self.define((input,), name)

    class Reader(PythonReader):
        def __init__(self, stage: "Unique") -> None:
            self.seen: dict[Hashable, None] = {}

        def read(self) -> Any:
            while (element := self.read_input()) is not END_OF_SEQUENCE:
                count = len(self.seen)
                try:
                    self.seen[equality_key(element)] = None
                    if len(self.seen) > count:
                        return element
                except BaseException:
                    if len(self.seen) > count:
                        self.seen.popitem()
                    raise
            return element

        def save(self) -> Values:
            return {"seen": list(self.seen)}

        def restore(self, state: Values) -> None:
            self.seen = dict.fromkeys(state["seen"])
