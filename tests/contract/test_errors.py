import pickle

import pytest

from cachecore import errors

STATUSES = [getattr(errors, name) for name in errors.__all__ if name not in ("Code", "OpError")]


def test_each_code_but_ok_has_a_class_of_its_name():
    by_code = {kind.error_code: kind.__name__ for kind in STATUSES}
    assert sorted(by_code) == list(range(1, 17))
    assert all(
        name == f"{code.name.title().replace('_', '')}Error" for code, name in by_code.items()
    )
    assert (errors.Code.NOT_FOUND, errors.Code.OUT_OF_RANGE) == (5, 11)


@pytest.mark.parametrize("kind", STATUSES)
def test_an_error_is_made_either_way_and_pickles(kind):
    for error in kind("why"), kind("node", "op", "why"), kind(None, op=None, message="why"):
        twin = pickle.loads(pickle.dumps(error))
        assert (type(twin), twin.message, str(twin), twin.op) == (kind, "why", "why", error.op)
        assert isinstance(twin, errors.OpError)


def test_errors_are_also_pythons_own():
    assert issubclass(errors.InvalidArgumentError, ValueError)
    assert issubclass(errors.NotFoundError, LookupError)
    assert issubclass(errors.DeadlineExceededError, TimeoutError)


@pytest.mark.parametrize("args", [(), ("a", "b"), ("a", "b", "c", "d")])
def test_other_arguments_are_refused(args):
    with pytest.raises(TypeError, match="takes"):
        errors.InternalError(*args)
