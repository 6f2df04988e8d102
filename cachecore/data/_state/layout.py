"""What `state_dict` returns. This is a stored format: every later release has to load it.

A state is `{"version", "epoch", "readers", "check"}`. The readers are a flat list, since pipelines
may be deeper than JSON and pickle can nest. The first stands for the iterator, and each is a dict:

stage       its label, for messages
position    how many outcomes it has given
inputs      the places of its inputs in the list, or None for one that has ended
fields      what else it needs to go on, each value packed as `values.py` says
variables   where a ledger was saved: see `_readers/checkpoints/ledger.pxi`
pipeline    for the iterator and for each inner dataset, the stages that it must have
contents    beside that, the fingerprints of those stages' data (since version 2)
check       a CRC-32 of the rest
"""

import json
import zlib
from collections.abc import Callable, Mapping
from itertools import zip_longest
from typing import Any

from cachecore.data._state.values import pack, unpack
from cachecore.errors import DataLossError, FailedPreconditionError, InvalidArgumentError

VERSION = 2
# Readers are restored by recursion. Each of 1,000 stages may be wrapped in a few more.
_MAX_DEPTH = 5000


def in_order(root: Any) -> list[Any]:
    """The stages of a pipeline, each once and after its inputs. This does not recurse."""
    done: dict[Any, None] = {}
    waiting = [root]
    while waiting:
        if missing := [source for source in waiting[-1].inputs if source not in done]:
            waiting += reversed(missing)
        else:
            done[waiting.pop()] = None
    return list(done)


def unordered_places(root: Any) -> list[int]:
    """Those of the stages that may give elements as they are ready, or tell others to."""
    orders = [vars(stage).get("ordered", True) for stage in in_order(root)]
    return [place for place, ordered in enumerate(orders) if False in orders and not ordered]


def places_as_ready(root: Any, default: bool | None) -> list[int]:
    """Those among them that have been told to, by themselves or by the options' `default`."""
    orders = [vars(stage).get("ordered", True) for stage in in_order(root)]
    return [place for place, own in enumerate(orders) if (default if own is None else own) is False]


def packed_fields(stage: Any, fields: dict[str, Any]) -> dict[str, Any]:
    try:
        return {name: pack(value) for name, value in fields.items()}
    except Exception as error:
        raise cannot_save(stage, f"it holds a value that cannot be copied ({error!r})") from error


def cannot_save(stage: Any, reason: str) -> FailedPreconditionError:
    return FailedPreconditionError(f"the state of {stage.label} cannot be saved: {reason}")


def damaged(label: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"the state of {label} is damaged")


def describe(root: Any) -> list[list[Any]]:
    places = {stage: place for place, stage in enumerate(in_order(root))}
    return [
        [
            stage.operation,
            [places[source] for source in stage.inputs],
            {name: pack(value) for name, value in stage.order_arguments().items()},
        ]
        for stage in places
    ]


def _contents(root: Any) -> list[int]:
    found = (stage.content_fingerprint() for stage in in_order(root))
    return [each for each in found if each is not None]


def stored_pipeline(saved: Any) -> list[list[Any]]:
    """As `describe` gives it today: version 1 packed integers of 64 bits in another way."""
    return [
        [operation, inputs, {name: pack(unpack(value)) for name, value in arguments.items()}]
        for operation, inputs, arguments in saved.pipeline
    ]


def check_pipeline(saved: Any, root: Any) -> None:
    """Raises unless the stages and their data are those for which a state was saved."""
    triples = zip_longest(in_order(root), describe(root), stored_pipeline(saved))
    if differing := [(stage, ours, theirs) for stage, ours, theirs in triples if ours != theirs]:
        # Another shard may come with another `take` before it, which the user never wrote.
        shards = [each for each in differing if all(it and it[0] == "shard" for it in each[1:])]
        raise another_pipeline(*(shards or differing)[0])
    if saved.contents is not None and saved.contents != _contents(root):
        raise InvalidArgumentError(
            "the state is of other data: the arrays or the table of a source differ, or are in "
            "another order. Build them as they were, or start the epoch again"
        )


def another_pipeline(stage: Any, ours: Any, theirs: Any, advice: str = "") -> InvalidArgumentError:
    here = _spell(stage.label, stage, ours[2]) if ours else "no more stages"
    there = theirs[0] if theirs else "no more stages"
    if ours and theirs and ours[0] == theirs[0]:
        there = _spell(there, stage, theirs[2]) + " with other inputs" * (ours[2] == theirs[2])
    return InvalidArgumentError(
        f"the state is of another pipeline: where this one has {here}, that had {there}{advice}"
    )


def _spell(label: str, stage: Any, packed: dict[str, Any]) -> str:
    arguments = stage.as_written({name: unpack(value) for name, value in packed.items()})
    listed = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
    return f"{label}({listed})" if listed else label


def _checksum(entry: Mapping[str, Any]) -> int:
    # Objects that only pickle can store are left out: they have no bytes that are sure to last.
    content = _without_objects({key: value for key, value in entry.items() if key != "check"})
    checksum = 0
    for piece in json.JSONEncoder(sort_keys=True).iterencode(content):  # The whole may be large.
        checksum = zlib.crc32(piece.encode(), checksum)
    return checksum


def _without_objects(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_objects(item) for item in value]
    if isinstance(value, dict):
        return {key: _without_objects(item) for key, item in value.items() if key != "object"}
    return value


def to_dict(root: Any, epoch: int | None) -> dict[str, Any]:
    """The stored form of a tree of `Saved` readers."""
    readers, entries = [root], []
    for saved in readers:
        entry = {"stage": saved.stage.label, "position": saved.position, "inputs": []}
        for source in saved.inputs:
            entry["inputs"].append(None if source is None else len(readers))
            if source is not None:
                readers.append(source)
        if saved.fields:
            is_packed = saved.is_packed
            entry["fields"] = (
                saved.fields if is_packed else packed_fields(saved.stage, saved.fields)
            )
        if saved.variables is not None:
            entry["variables"] = pack(saved.variables)
        if saved.pipeline is not None:
            entry["pipeline"] = describe(saved.pipeline)
            if contents := _contents(saved.pipeline):
                entry["contents"] = contents
        entries.append({**entry, "check": _checksum(entry)})
    state = {"version": VERSION, "epoch": epoch, "readers": entries}
    return {**state, "check": _overall_checksum(state)}


def advanced(state: dict[str, Any], count: int) -> dict[str, Any]:
    """The state that many elements later, if none of them is an error. Loading skips them."""
    first, *others = state["readers"]
    fields = first.get("fields", {})
    first = {**first, "fields": {**fields, "skip": pack(count + unpack(fields.get("skip", 0)))}}
    state = {**state, "readers": [{**first, "check": _checksum(first)}, *others]}
    return {**state, "check": _overall_checksum(state)}


def _overall_checksum(state: Mapping[str, Any]) -> int:
    return _checksum({"epoch": state["epoch"], "of": [each["check"] for each in state["readers"]]})


def from_dict(state: Any, new_saved: Callable[[], Any], root: Any) -> tuple[Any, Any]:
    """The tree of `Saved` readers, and the epoch. `root` is the stage that is to load them."""
    version = state.get("version")
    if type(version) is int and version > VERSION:
        raise InvalidArgumentError(f"a state of version {version} needs a later cachecore")
    if label := _damaged_stage(state, root.label) or _tangled_stage(state["readers"]):
        raise damaged(label)
    readers = [new_saved() for _ in state["readers"]]
    for saved, entry in zip(readers, state["readers"], strict=True):
        saved.position = entry["position"]
        saved.inputs = [None if place is None else readers[place] for place in entry["inputs"]]
        saved.pipeline, saved.contents = entry.get("pipeline"), entry.get("contents")
        try:
            saved.fields = {name: unpack(value) for name, value in entry.get("fields", {}).items()}
            saved.variables = unpack(entry.get("variables"))
        except DataLossError as error:
            raise damaged(entry["stage"]) from error
    return readers[0], state["epoch"]


def _damaged_stage(state: Mapping[str, Any], whole: str) -> str | None:
    suspect = whole
    try:
        for entry in state["readers"]:
            suspect = str(entry.get("stage") or whole)
            if entry["check"] != _checksum(entry):
                return suspect
        suspect = whole
        is_sound = state["version"] in (1, VERSION) and state["check"] == _overall_checksum(state)
    except (AttributeError, LookupError, TypeError, ValueError):
        return suspect
    return None if is_sound else whole


def _tangled_stage(entries: list[Any]) -> str | None:
    """The first whose inputs are not the next places, as in the tree that `to_dict` lists."""
    depths = [0]
    for place, entry in enumerate(entries):
        inputs = [source for source in entry["inputs"] if source is not None]
        expected = list(range(len(depths), len(depths) + len(inputs)))
        if inputs != expected or depths[place] > _MAX_DEPTH:
            return str(entry["stage"])
        depths += [depths[place] + 1] * len(inputs)
    return None
