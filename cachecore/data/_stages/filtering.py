"""Stages that keep or drop each element for what it is. Their cardinality is unknown."""

from collections.abc import Hashable
from typing import Any

from cachecore.data import _iterators as readers
from cachecore.data._elements.arrays import one_bool
from cachecore.data._elements.equality import equality_key
from cachecore.data._iterators import END_OF_SEQUENCE, PythonReader
from cachecore.data._stages import checks
from cachecore.data._stages.checks import Function
from cachecore.data._stages.stage import PythonStage, Stage


class Filter(Stage, tag="filter"):
    compiled_reader = readers.FilterReader
    fields = ("function",)

    def __init__(self, input: Stage, predicate: Function, name: str | None) -> None:
        self.define((input,), name, function=checks.function(predicate, "predicate"))


class IgnoreErrors(Stage, tag="ignore_errors"):
    compiled_reader = readers.IgnoreErrorsReader
    fields = ("log_warning",)

    def __init__(self, input: Stage, log_warning: bool, name: str | None) -> None:
        self.define((input,), name, log_warning=checks.flag(log_warning, "log_warning"))


class TakeWhile(PythonStage, tag="take_while"):
    fields = ("predicate",)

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


class Unique(PythonStage, tag="unique"):
    def __init__(self, input: Stage, name: str | None) -> None:
        self.define((input,), name)

    class Reader(PythonReader):
        def __init__(self, stage: "Unique") -> None:
            self.seen: set[Hashable] = set()

        def read(self) -> Any:
            while (element := self.read_input()) is not END_OF_SEQUENCE:
                key = equality_key(element)
                if key not in self.seen:
                    self.seen.add(key)
                    break
            return element
