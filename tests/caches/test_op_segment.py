import enum
import inspect

import pytest
from support import Background, Gate, Thing, await_waiters

from cachecore import OpSegment
from cachecore.errors import FailedPreconditionError, NotFoundError


@pytest.fixture
def disposed():
    return []


@pytest.fixture
def segment(disposed):
    return OpSegment(dispose=disposed.append)


def test_none_is_a_kernel_like_any_other(segment, disposed):
    with segment.hold("s"):
        assert segment.find_or_create("s", "n", lambda: None) is None
        assert segment.find_or_create("s", "n", Thing) is None
    assert disposed == [None]


def test_a_hold_ends_with_its_block_however_that_ends(segment, disposed):
    with pytest.raises(KeyError), segment.hold("s"):
        segment.find_or_create("s", "n", lambda: 1)
        raise KeyError
    assert disposed == [1]


def test_names_match_by_content_and_never_run_together(segment):
    class Name(enum.StrEnum):
        A = "a"

    segment.add_hold(Name.A)
    segment.add_hold("ab")
    assert segment.find_or_create("a", "bc", lambda: 1) == 1
    assert segment.find_or_create("ab", "c", lambda: 2) == 2
    assert segment.find_or_create(Name.A, "bc", lambda: 3) == 1


@pytest.mark.parametrize("added_again", [False, True])
def test_a_kernel_whose_session_ends_during_its_build_is_disposed(segment, disposed, added_again):
    def create():
        segment.remove_hold("s")
        if added_again:
            segment.add_hold("s")
        return "late"

    segment.add_hold("s")
    with pytest.raises(NotFoundError, match="'s'"):
        segment.find_or_create("s", "n", create)
    assert (disposed, segment.stats().entries) == (["late"], 0)


def test_the_end_of_a_session_wakes_its_waiters(segment):
    gate = Gate()
    segment.add_hold("s")
    builder = Background(segment.find_or_create, "s", "n", gate.pass_through)
    gate.await_entry()
    waiter = Background(segment.find_or_create, "s", "n", Thing)
    await_waiters(1)
    segment.remove_hold("s")
    with pytest.raises(NotFoundError):
        waiter.result()
    gate.open()
    with pytest.raises(NotFoundError):
        builder.result()


def test_close_ends_all_holds(segment, disposed):
    with segment.hold("s"), segment.hold("s"):
        segment.find_or_create("s", "n", lambda: 1)
        segment.close()
        assert disposed == [1]
    with pytest.raises(FailedPreconditionError):
        segment.add_hold("s")


def test_sessions_survive_the_table_growing_and_shrinking(segment, disposed):
    for session in "ab":
        segment.add_hold(session)
        for node in range(5000 if session == "a" else 5):
            segment.find_or_create(session, str(node), lambda node=node: node)
    segment.remove_hold("a")
    assert disposed == list(range(5000))
    assert [segment.find_or_create("b", str(node), Thing) for node in range(5)] == list(range(5))


def test_the_hot_method_keeps_its_signature_and_can_be_overridden():
    class Counting(OpSegment):
        def find_or_create(self, *args):
            return [super().find_or_create(*args)]

    signature = inspect.signature(OpSegment().find_or_create)
    assert str(signature) == "(session_handle, node_name, create_fn)"
    assert OpSegment.find_or_create.__doc__.startswith("The session's kernel")
    with Counting() as segment, segment.hold("s"):
        assert segment.find_or_create("s", "n", int) == [0]
        assert OpSegment.find_or_create(segment, "s", create_fn=list, node_name="n") == 0
    with pytest.raises(TypeError):
        OpSegment.find_or_create(object(), "s", "n", int)


def test_one_hold_may_be_entered_again_and_inside_itself(segment, disposed):
    hold = segment.hold("s")
    for kernel in "ab":
        with hold:
            with hold:
                segment.find_or_create("s", "n", kernel.upper)
            assert segment.sessions() == ["s"]
    assert (disposed, segment.sessions()) == (["A", "B"], [])
