"""The example packages and the manual's Cython build against the installed cachecore, and run."""

import numpy as np
import pytest

from cachecore import NativeCache, OpSegment

RNG = np.random.default_rng(0)
SIGNALS = [RNG.normal(size=n) + 1j * RNG.normal(size=n) for n in [1, 2, 12, 97, 256, 360] * 20]


def test_the_fft_example_runs(python_in, example_folder):
    lines = python_in(["-m", "fft_plans"], example_folder).splitlines()
    assert lines[0] == "2000 spectra, which agree with NumPy's"
    assert lines[1].startswith("12 plans built, 1988 found")


@pytest.mark.parametrize("max_bytes", [0, 7000, None])
def test_each_signal_gets_the_plan_of_its_length_and_direction(example, max_bytes):
    cache = NativeCache(max_bytes=max_bytes)
    for inverse, expected in ((False, np.fft.fft), (True, np.fft.ifft)):
        spectra = example.fft_all(SIGNALS, inverse=inverse, threads=4, cache=cache)
        for signal, spectrum in zip(SIGNALS, spectra, strict=True):
            np.testing.assert_allclose(spectrum, expected(signal), atol=1e-9)
    stats = cache.stats()
    assert (
        stats.misses == 12 if max_bytes is None else stats.misses > 12 and stats.bytes <= max_bytes
    )


def test_the_fft_example_refuses_bad_input(example):
    assert example.fft_all([]) == []
    with pytest.raises(ValueError, match="one sample"):
        example.fft_all([[]])
    with NativeCache() as closed:
        pass
    with pytest.raises(RuntimeError, match="closed"):
        example.fft_all(SIGNALS, cache=closed)


def test_the_pybind11_example_shares_kernels_between_its_threads(smoothing):
    kernels, rows, sigmas = NativeCache(), RNG.normal(size=(60, 30)), [0.5, 1.0, 2.0] * 20
    for row, sigma, smooth in zip(
        rows, sigmas, smoothing.smooth(kernels, rows, sigmas), strict=True
    ):
        weights = np.exp(-0.5 * (np.arange(-4 * sigma, 4 * sigma + 1) / sigma) ** 2)
        totals = np.convolve(np.ones(30), weights, "same")
        np.testing.assert_allclose(smooth, np.convolve(row, weights, "same") / totals)
    assert (kernels.stats().misses, kernels.stats().hits) == (3, 57)
    with pytest.raises(ValueError, match="sigma must be above 0"):
        smoothing.smooth(kernels, [[1.0]], [-1.0])


def test_the_manuals_native_example_builds_once_and_then_hits(manual):
    tables = NativeCache()
    assert [manual.sum_of_squares(tables, n) for n in (4, 10, 4)] == [14, 285, 14]
    assert (tables.stats().misses, tables.stats().bytes) == (2, 8 * 14)


def test_the_manuals_example_builds_once_and_then_hits(manual):
    with OpSegment() as segment, segment.hold("session"):
        assert manual.weighted_sum(segment, "session", np.arange(4.0)) == 3.0
        assert segment.find_or_create("session", "scale", pytest.fail) == 0.5
        assert manual.weighted_sum(segment, "session", np.ones(4)) == 2.0
