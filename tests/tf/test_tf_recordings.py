"""The ops and the programs give what they gave on TensorFlow."""

import pytest
from tf import op_cases, programs, record
from tf.sample_files import needs_codecs

from cachecore import errors, tf

OPS, PROGRAMS = record.recorded("ops"), record.recorded("programs")
GROUPS = ["ARRAYS", "MATH", "ROUNDED_MATH", "STRINGS", "RECORDS", "SIGNALS", "IMAGES", "RESAMPLED"]
DECODING = ("flowers_by_hand", "flowers_by_keras", "segmentation", "imagenet_records")


def test_every_recording_is_compared():
    cases = {case for group in [*GROUPS, "DECODED"] for case in getattr(op_cases, group)}
    assert OPS.keys() == cases == op_cases.TOLERANCES.keys()
    assert list(PROGRAMS) == [program.__name__ for program in programs.PROGRAMS]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("group", [*GROUPS, "DECODED"])
def test_ops_give_tensorflows_values_dtypes_shapes_and_errors(group):
    if group == "DECODED":
        needs_codecs()
    scope, differing = op_cases.inputs(), {}
    for case in set(getattr(op_cases, group)) - op_cases.WIDENED:
        tolerance = op_cases.TOLERANCES[case]
        ours = op_cases.outcome(case, tf, scope, tolerance)
        if not op_cases.agree(ours, OPS[case], tolerance):
            differing[case] = ours, OPS[case]
    assert differing == {}


def test_every_error_names_its_op():
    failing = [case for case, found in OPS.items() if isinstance(found, dict) and "error" in found]
    scope = {"tf": tf, **op_cases.inputs()}
    assert len(failing) > 150
    for case in set(failing) - set(op_cases.DECODED):
        with pytest.raises((errors.OpError, TypeError)) as caught:
            eval(case, scope)
        label = str(caught.value).partition(": ")[0]
        assert label.startswith("tf.") and f".{label.rpartition('.')[2]}(" in case


def test_no_op_changes_an_argument_or_returns_a_view_of_one():
    scope = op_cases.inputs()
    for case in op_cases.TOLERANCES.keys() - set(op_cases.DECODED):
        if "error" not in str(OPS[case]):
            result = eval(case, {"tf": tf, **scope})
            for part in result if isinstance(result, list | tuple) else [result]:
                if getattr(part, "ndim", 0):
                    part[...] = 0
    for name, fresh in op_cases.inputs().items():
        assert not hasattr(fresh, "tolist") or fresh.tolist() == scope[name].tolist(), name


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    programs.write_data(folder := tmp_path_factory.mktemp("programs"))
    return folder


@pytest.mark.parametrize("program", programs.PROGRAMS, ids=lambda program: program.__name__)
def test_a_program_needs_nothing_but_the_import(program, folder):
    if program.__name__ in DECODING:
        needs_codecs()
    ours, theirs = programs.results(program, tf, folder), PROGRAMS[program.__name__]
    assert op_cases.agree(ours, theirs, programs.TOLERANCE) or ours == theirs


def test_signatures_are_tensorflows():
    assert record.signatures(tf) == record.recorded("signatures")
