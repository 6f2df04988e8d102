"""examples/nogil_kernels and the manual's example build against the installed cachecore and run."""

import numpy as np
import pytest

from cachecore import OpSegment, TensorHandleCache

TAPS = {"a": [0.25, 0.5, 0.25], "b": [1.0, -1.0]}
SIGNALS = np.random.default_rng(0).normal(size=(200, 50))


@pytest.fixture
def segment(example):
    with OpSegment() as segment:
        for session, taps in TAPS.items():
            segment.add_hold(session)
            segment.find_or_create(session, "fir", lambda taps=taps: example.Fir(taps))
        yield segment


def test_the_example_runs(python_in, example_folder):
    lines = python_in(["-m", "nogil_kernels"], example_folder).splitlines()
    assert lines[:2] == [
        "Both sessions open: 512 of 512 signals served",
        "One session ended: 256 of 512 signals served",
    ]


@pytest.mark.parametrize("room_for_constants", [2, 100])
def test_each_row_gets_its_own_kernel_and_constant(example, segment, room_for_constants):
    plan = [("ab"[row % 2], float(row % 7 - 3)) for row in range(len(SIGNALS))]
    routes = [example.Route(session, "fir", gain) for session, gain in plan]
    constants = TensorHandleCache(maxsize=room_for_constants)

    filtered, served = example.run_batch(segment, constants, routes, SIGNALS, threads=4)

    assert served.all()
    for (session, gain), signal, row in zip(plan, SIGNALS, filtered, strict=True):
        np.testing.assert_allclose(row, gain * np.convolve(signal, TAPS[session])[:50], atol=1e-12)
    assert constants.stats().entries == min(room_for_constants, 7)
    for session in TAPS:
        segment.remove_hold(session)
    assert segment.stats().entries == 0


def test_rows_without_a_filter_stay_unserved(example, segment):
    segment.find_or_create("a", "other", object)
    names = [("a", "fir"), ("ended", "fir"), ("a", "unbuilt"), ("a", "other")]
    routes = [example.Route(session, node, 1.0) for session, node in names]
    filtered, served = example.run_batch(segment, TensorHandleCache(), routes, SIGNALS[:4])
    assert served.tolist() == [True, False, False, False]
    assert np.isnan(filtered[1:]).all()


@pytest.mark.parametrize(
    ("routes", "error"), [([], ValueError), ([None], TypeError), (["a"], TypeError)]
)
def test_a_signal_without_a_route_is_refused(example, segment, routes, error):
    with pytest.raises(error, match="Route"):
        example.run_batch(segment, TensorHandleCache(), routes, SIGNALS[:1])


def test_the_manuals_example_builds_once_and_then_hits(manual):
    with OpSegment() as segment, segment.hold("session"):
        assert manual.weighted_sum(segment, "session", np.arange(4.0)) == 3.0
        assert segment.find_or_create("session", "scale", pytest.fail) == 0.5
        assert manual.weighted_sum(segment, "session", np.ones(4)) == 2.0
