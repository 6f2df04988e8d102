"""A state whose checksums are right and whose content is not."""

import pytest
from dataset.resuming.edited_states import pipelines, sealed
from support import run_script

from cachecore.data import Dataset
from cachecore.errors import InvalidArgumentError


def edited(dataset, stage, **changes):
    """An iterator, and its state with changes to the last reader of that stage."""
    iterator = iter(dataset)
    next(iterator)
    state = iterator.state_dict()
    entry = [each for each in state["readers"] if each["stage"] == stage][changes.pop("nth", -1)]
    for key, value in changes.items():
        (entry if key in entry else entry["fields"])[key] = value
    return iterator, sealed(state)


@pytest.mark.parametrize(
    ("name", "stage", "changes"),
    [
        ("slots", "map_and_batch", {"row": -(2**40)}),
        ("slots", "map_and_batch", {"row": "text"}),
        ("gathered", "shuffle", {"buffer": [[], []], "nth": 0}),
        ("gathered", "shuffle", {"drawn": 2**60}),
        ("gathered", "shuffle", {"inputs": [0]}),
        ("prebuilt inner", "flat_map", {"slots": 2**40}),
        ("prebuilt inner", "flat_map", {"cursor": 1}),
        ("gathered", "batch", {"variables": [[{"tuple": [1, 2, -3]}] * 2, []], "nth": 0}),
    ],
)
def test_reader_refuses_what_it_cannot_have_saved(name, stage, changes):
    iterator, state = edited(pipelines()[name], stage, **changes)
    with pytest.raises(InvalidArgumentError, match=f"state of {stage} is damaged"):
        iterator.load_state_dict(state)
    assert list(iterator)


def test_state_deeper_than_any_pipeline_is_refused():
    iterator = iter(Dataset.range(3))
    state = iterator.state_dict()
    root, source = state["readers"]
    wrapper = {**source, "fields": {"skip": 0, "owed": []}}
    chain = [{**wrapper, "inputs": [place]} for place in range(2, 6002)]
    with pytest.raises(InvalidArgumentError, match="is damaged"):
        iterator.load_state_dict(sealed({**state, "readers": [root, *chain, source]}))


@pytest.mark.parametrize("part", range(4))
def test_no_edit_crashes_or_gives_another_error_on_loading(part):
    output = run_script(f"""
        from dataset.resuming.edited_states import load_all
        print(load_all(start={7 * part}, step=28))
    """)
    assert int(output) > 125
