"""Replays what TensorFlow's C++ classes did."""

import json

import pytest
from support import FIXTURES

import cachecore
from cachecore.errors import InternalError, OpError

TRACES = [
    json.loads(line) for line in (FIXTURES / "session_traces.jsonl").read_bytes().splitlines()
]


def traces(kind):
    chosen = [trace for trace in TRACES if trace["kind"] == kind]
    assert chosen
    return pytest.mark.parametrize("trace", chosen, ids=lambda trace: trace["id"])


def check_outcome(op, call, *args):
    try:
        outcome = {"result": call(*args)}
    except OpError as error:
        outcome = {"error": error.error_code.name}
    assert outcome == {field: op[field] for field in ("result", "error") if field in op}, op


@traces("op_segment")
def test_op_segment(trace):
    destroyed, called = [], []
    segment = cachecore.OpSegment(dispose=destroyed.append)

    def create():
        called.append(True)
        if op["create"] == "fail":
            raise InternalError("as recorded")
        return op["create"]

    for op in trace["ops"]:
        more = (op["node"], create) if op["op"] == "find_or_create" else ()
        check_outcome(op, getattr(segment, op["op"]), op["session"], *more)
        assert (sorted(destroyed), bool(called)) == (
            op["destroyed"],
            op.get("create_called", False),
        )
        destroyed.clear()
        called.clear()
    del segment
    assert sorted(destroyed) == trace["destroyed_at_teardown"]


@traces("session_state")
def test_session_state(trace):
    state, store = cachecore.SessionState(), cachecore.TensorStore()

    def save(names):
        store.save_tensors(names, state)  # The original returns nothing.

    for op in trace["ops"]:
        if op["op"] == "new_store":
            store = cachecore.TensorStore()
        elif op["op"] == "store_add_tensor":
            tk = cachecore.TensorAndKey(op["value"], op["id"], op["device"])
            assert tk.get_handle(op["name"]) == op["get_handle"]
            check_outcome(op, store.add_tensor, op["name"], tk)
        elif op["op"] == "save_tensors":
            check_outcome(op, save, op["output_names"])
        else:
            args = [op[field] for field in ("handle", "value") if field in op]
            check_outcome(op, getattr(state, op["op"]), *args)
        if "store_empty" in op:
            assert store.empty() == op["store_empty"]


def test_tensor_names():
    recorded = json.loads((FIXTURES / "tensor_names.json").read_bytes())
    parsed = [
        {"name": r["name"], **cachecore.parse_tensor_name(r["name"])._asdict()} for r in recorded
    ]
    assert parsed == recorded
