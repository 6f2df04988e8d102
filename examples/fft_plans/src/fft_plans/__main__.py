"""Transforms 2,000 signals of 12 lengths, and shows that each plan was built once."""

import numpy as np

from fft_plans import fft_all, plans


def main() -> None:
    rng = np.random.default_rng(0)
    signals = [rng.normal(size=length) for length in rng.choice(range(60, 780, 60), size=2000)]
    spectra = fft_all(signals)
    agree = all(map(np.allclose, spectra, map(np.fft.fft, signals)))
    stats = plans.stats()
    print(f"{len(spectra)} spectra, which {'agree with' if agree else 'DIFFER from'} NumPy's")
    print(f"{stats.misses} plans built, {stats.hits} found, {stats.bytes:,} bytes kept")


if __name__ == "__main__":
    main()
