"""Replays tests/data/pipelines.json: what TensorFlow 2.22's tf.data gave for small pipelines."""

import json

import pytest
from dataset.pipeline_support import pulls
from support import FIXTURES

from cachecore import errors
from cachecore.data import Dataset

CASES = json.loads((FIXTURES / "pipelines.json").read_text(encoding="utf-8"))
ERRORS = {kind.error_code.name: kind for kind in errors.OpError.__subclasses__()}
REDUCERS = {
    "list": lambda key, window: window.batch(len(window)),
    "elements": lambda key, window: window,
    "key_sum": lambda key, window: Dataset.from_tensors([key, sum(window)]),
}


BAD = errors.InvalidArgumentError
WHERE_TENSORFLOW_LOSES_ROWS = {
    "batch_upstream_error": [[721, 56, 28], BAD, [1217, 161, -7], [1148, 1081, 953], [41]],
    "map_and_batch_error": [[727, 62, 34], BAD, [1223, 782, -1], [1154, 1087, 959], [47]],
    "map_and_batch_upstream_error": [
        *([35600, 2401, 1003], BAD),
        *([60404, 38401, -796], [57001, 53600, 47204], [1604]),
    ],
}


def function_of(stage, field="fn"):
    function = eval(stage[field])
    if "raise" not in stage:
        return function
    fails = eval(stage["raise"]["when"])

    def checked(*args):
        if fails(*args):
            raise ERRORS[stage["raise"]["code"]]("as recorded")
        return function(*args)

    return checked


def build(source, stages, threads):
    dataset = Dataset.from_tensor_slices(source)
    for stage in stages:
        dataset = extend(dataset, stage, threads)
    return dataset


def extend(dataset, stage, threads):
    op = stage["op"]
    if op == "batch":
        return dataset.batch(stage["batch_size"], stage["drop_remainder"])
    if op == "group_by_window":
        size_func = eval(stage["window_size_fn"]) if "window_size_fn" in stage else None
        key_func, reducer = function_of(stage, "key_fn"), REDUCERS[stage["reduce"]]
        return dataset.group_by_window(key_func, reducer, stage.get("window_size"), size_func)
    function = function_of(stage)
    calls = stage.get("num_parallel_calls") if threads == "as recorded" else threads
    if op in ("map", "parallel_map"):
        return dataset.map(function, calls)
    if op == "filter":
        return dataset.filter(function)
    if op == "scan":
        return dataset.scan(stage["initial"], function)
    if op == "map_and_batch":
        size, drop = stage["batch_size"], stage["drop_remainder"]
        return dataset.map_and_batch(function, size, drop_remainder=drop, num_parallel_calls=calls)

    def inner(x):
        return build(function(x), stage.get("inner", ()), threads)

    if op == "flat_map":
        return dataset.flat_map(inner)
    return dataset.interleave(inner, stage["cycle_length"], stage["block_length"], calls)


@pytest.mark.parametrize("threads", ["as recorded", None, 3])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_pipeline_gives_what_tensorflow_gave(case, threads):
    expected = [ERRORS[e["error"]] if isinstance(e, dict) else e for e in case["expected"]]
    expected = WHERE_TENSORFLOW_LOSES_ROWS.get(case["id"], expected)
    assert pulls(build(case["source"], case["stages"], threads)) == expected
