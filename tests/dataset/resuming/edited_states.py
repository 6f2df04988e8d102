"""Loads states that were edited and given new checksums. A fault here may crash the process."""

import contextlib
import copy
import itertools

import numpy as np
from dataset.resuming.test_stored_states import stored_pipelines

from cachecore.data import Dataset
from cachecore.data._state import layout
from cachecore.errors import InvalidArgumentError

WRONG = [None, -1, 0, 2**40, -(2**40), 2**70, "text", [[], []], [None], ["text"], [2**40]]
ROWS = np.arange(4000).reshape(40, 100)


def pipelines():
    return {
        **stored_pipelines(),
        "gathered": Dataset.from_tensor_slices(ROWS).shuffle(3).shuffle(3).batch(2),
        "zipped": Dataset.zip(Dataset.from_tensor_slices(ROWS).shuffle(3)).shuffle(3).batch(2),
        "slots": Dataset.range(40).map_and_batch(ROWS.__getitem__, 4),
    }


def edits(value):
    """The value with one of its parts replaced, for each part and each wrong value."""
    yield from WRONG
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 3)):
            if key not in ("check", "stage", "pipeline", "version"):
                for part in edits(value[key]):
                    twin = copy.copy(value)
                    twin[key] = part
                    yield twin


def sealed(state):
    readers = [{**entry, "check": layout._checksum(entry)} for entry in state["readers"]]
    state = {**state, "readers": readers}
    return {**state, "check": layout._overall_checksum(state)}


def edited_states(state):
    for place, entry in enumerate(state["readers"]):
        for edit in edits(entry):
            if isinstance(edit, dict):
                readers = state["readers"].copy()
                readers[place] = edit
                yield {**state, "readers": readers}


def load_all(start, step):
    """How many were refused. The others may give any elements and errors."""
    refused = 0
    for dataset in pipelines().values():
        with iter(dataset) as iterator:
            list(itertools.islice(iterator, 5))
            state = iterator.state_dict()
        for edited in itertools.islice(edited_states(state), start, None, step):
            with dataset.make_iterator(epoch=0) as iterator:
                try:
                    iterator.load_state_dict(sealed(edited))
                except (InvalidArgumentError, NotImplementedError):  # from a bare `restore`
                    refused += 1
                for _ in range(4):
                    with contextlib.suppress(Exception):
                        next(iterator)
                with contextlib.suppress(Exception):
                    iterator.state_dict()
    return refused
