"""Dataset.as_torch."""

import copy
import json
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from dataset.pipeline_support import failing, pulls
from support import child_environment

from cachecore.data import Dataset
from cachecore.errors import InvalidArgumentError

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.timeout(600)

LOADERS = Path(__file__).with_name("loaders.py")
CHECKS = re.findall(r"^def (check_\w+)", LOADERS.read_text("utf-8"), re.MULTILINE)


@pytest.fixture(scope="module")
def failures():
    pytest.importorskip("torchdata")
    command = [sys.executable, LOADERS, *CHECKS]
    done = subprocess.run(command, capture_output=True, text=True, env=child_environment())
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="most of them fork")
@pytest.mark.parametrize("check", CHECKS)
def test_with_workers(check, failures):
    assert failures[check] is None, failures[check]


def shuffled():
    return Dataset.range(20).shuffle(20, seed=1)


def read(source):
    return [int(x) for x in source]


def epoch(number):
    return list(shuffled().make_iterator(epoch=number))


@pytest.mark.filterwarnings("error")
def test_numbers_become_tensors_and_the_rest_stays():
    frozen = np.broadcast_to(np.float32(1), (2,))
    numbers = (1, 0.1, True, np.uint8(3), frozen, np.arange(3)[::-1], np.arange(2, dtype=">i2"))
    numbers += (2**63, np.ones(2, "u1, i4")["f1"])
    rest = ("text", b"bytes", None, np.array(["a"], object), torch.ones(1, dtype=torch.bfloat16))
    source = Dataset.from_iterable([{"numbers": numbers, "rest": rest, "ragged": [frozen]}])
    (element,) = source.as_torch()
    assert [(tensor.tolist(), tensor.dtype) for tensor in element["numbers"]] == [
        (1, torch.int64),
        (0.1, torch.float64),
        (True, torch.bool),
        (3, torch.uint8),
        ([1, 1], torch.float32),
        ([2, 1, 0], torch.int64),
        ([0, 1], torch.int16),
        (2**63, torch.uint64),
        ([1, 1], torch.int32),
    ]
    assert list(map(id, element["rest"])) == list(map(id, rest))
    assert torch.equal(element["ragged"][0], torch.ones(2))


def test_a_masked_array_is_refused_and_errors_take_an_elements_place():
    masked = Dataset.from_iterable([np.ma.array([1], mask=True)])
    source = masked.concatenate(failing(3, 1)).as_torch()
    assert pulls(Dataset.from_iterable(source)) == [InvalidArgumentError, 0, KeyError, 2]


def test_it_is_an_iterable_dataset_with_the_datasets_length():
    source, unknown = shuffled().as_torch(), shuffled().filter(bool).as_torch()
    assert isinstance(source, torch.utils.data.IterableDataset)
    assert len(torch.utils.data.DataLoader(source, batch_size=8)) == 3
    assert unknown and len(list(unknown)) == 19
    with pytest.raises(TypeError, match="unknown"):
        len(unknown)


def test_a_copy_counts_on_by_itself():
    source = shuffled().as_torch()
    read(source)
    for other in [copy.deepcopy(source), pickle.loads(pickle.dumps(source)), source]:
        assert read(other) == epoch(1)


@pytest.mark.parametrize("done", [0, 7, 20])
def test_a_state_resumes_its_epoch_and_the_next_follows(done):
    source, resumed = shuffled().as_torch(), shuffled().as_torch()
    source.set_epoch(3)
    if done:
        assert read(x for _, x in zip(range(done), source, strict=False)) == epoch(3)[:done]
    state = json.loads(json.dumps(source.state_dict()))
    resumed.load_state_dict(state)
    assert resumed.state_dict() == state
    resumed.set_epoch(state["epoch"])
    assert [read(resumed), read(resumed)] == [epoch(3)[done:], epoch(4)]
    resumed.load_state_dict(state)
    resumed.set_epoch(1)
    assert read(resumed) == epoch(1)


def test_a_bad_state_or_epoch_is_refused_and_changes_nothing():
    source, other = shuffled().as_torch(), Dataset.range(3).as_torch()
    read(source), read(other)
    for state in [{}, other.state_dict(), {**source.state_dict(), "epoch": 5}]:
        with pytest.raises(InvalidArgumentError, match="state"):
            source.load_state_dict(state)
    with pytest.raises(InvalidArgumentError, match="epoch"):
        source.set_epoch(-1)
    with pytest.raises(TypeError, match="epoch"):
        source.set_epoch(1.0)
    assert read(source) == epoch(1)
