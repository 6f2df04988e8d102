"""Serves one batch for two sessions, ends one of them, and serves the batch again."""

from functools import partial

import numpy as np

from cachecore import OpSegment, TensorHandleCache
from nogil_kernels import Fir, Route, run_batch

TAPS = {"smooth": np.full(32, 1 / 32), "edges": np.array([1.0, -1.0])}


def main() -> None:
    signals = np.random.default_rng(0).normal(size=(512, 4096))
    routes = [Route("smooth", "filter", 2.0), Route("edges", "filter", 0.5)] * 256
    constants = TensorHandleCache()
    with OpSegment() as segment:
        for session, taps in TAPS.items():
            segment.add_hold(session)
            segment.find_or_create(session, "filter", partial(Fir, taps))

        _, served = run_batch(segment, constants, routes, signals)
        print(f"Both sessions open: {served.sum()} of {len(served)} signals served")
        segment.remove_hold("edges")
        _, served = run_batch(segment, constants, routes, signals)
        print(f"One session ended: {served.sum()} of {len(served)} signals served")
        print("Kernels:  ", segment.stats())
        print("Constants:", constants.stats())


if __name__ == "__main__":
    main()
