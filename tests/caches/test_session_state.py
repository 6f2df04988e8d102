import numpy as np
import pytest
from support import on_threads

from cachecore import SessionState, TensorAndKey, TensorStore, parse_tensor_name
from cachecore.errors import InvalidArgumentError


def test_any_object_is_stored_without_a_copy():
    state, array = SessionState(), np.zeros(2)
    state.add_tensor("array", array)
    state.add_tensor("none", None)
    assert state.get_tensor("array") is array
    assert state.get_tensor("none") is None
    with pytest.raises(InvalidArgumentError, match="'none'"):
        state.add_tensor("none", None)
    assert (len(state), "none" in state, "other" in state) == (2, True, False)
    assert state.TENSOR_HANDLE_RESOURCE_TYPE_NAME == "TensorHandle"


def test_ids_are_unique_across_threads():
    state = SessionState()
    ids = on_threads(4, lambda _: [state.get_new_id() for _ in range(2000)])
    assert sorted(number for chunk in ids for number in chunk) == list(range(8000))


@pytest.fixture
def store():
    store = TensorStore()
    store.add_tensor("a", TensorAndKey("A", 0, "cpu"))
    store.add_tensor("b", TensorAndKey("B", 1, "gpu"))
    return store


def test_saving_returns_the_handles_in_order(store):
    state = SessionState()
    assert store.save_tensors(iter(["b:1", "absent", "^a"]), state) == ["b;1;gpu", "a;0;cpu"]
    assert state.get_tensor("b;1;gpu") == "B"


def test_saving_stops_at_its_first_error_and_keeps_what_it_saved(store):
    state = SessionState()
    with pytest.raises(InvalidArgumentError):
        store.save_tensors(["a:0", "a:1", "b"], state)
    assert (len(state), state.get_tensor("a;0;cpu")) == (1, "A")


def test_a_name_of_the_wrong_type_saves_nothing(store):
    state = SessionState()
    with pytest.raises(TypeError, match="output_names"):
        store.save_tensors(["a", 1], state)
    assert len(state) == 0


def test_an_index_may_have_any_number_of_digits():
    assert parse_tensor_name("a:" + "0" * 9000 + "7") == ("a", 7)
    assert parse_tensor_name("a:" + "1" * 9000) == ("a:" + "1" * 9000, 0)


def test_keys_are_a_snapshot_in_order_of_age():
    state, handles = SessionState(), [str(number) for number in range(100)]
    for handle in handles:
        state.add_tensor(handle, None)
    keys = state.keys()
    state.delete_tensor("0")
    state.add_tensor("0", None)
    assert (keys, state.keys(), state.stats().hits) == (handles, [*handles[1:], "0"], 0)


def test_clear_frees_the_handles_and_reuses_no_id():
    state = SessionState()
    state.add_tensor("a", state.get_new_id())
    state.clear()
    assert (state.keys(), len(state), state.get_new_id()) == ([], 0, 1)
    state.add_tensor("a", 2)
    assert state.get_tensor("a") == 2
