"""bench/nogil/report.py judges each target by the right pair of timings."""

import runpy
from pathlib import Path

BENCH = Path(__file__).parents[2] / "bench" / "nogil"
report = runpy.run_path(str(BENCH / "report.py"))


def case(tensorflow, ours, hashing):
    # The machine ran at half speed in the second round, and a pause hit only us in the third.
    times = {"tensorflow": [tensorflow, 2 * tensorflow, tensorflow]}
    for name, time in {"": ours, "_hashing": hashing}.items():
        times["cachecore" + name] = [time, 2 * time, 9 * time]
    return times


ROUNDS = {
    "1 thread": case(60, 20, 120),
    "2 threads, disjoint keys": case(160, 16, 80),
    "2 threads, one hot key": case(5, 10, 50),
}


def test_each_target_is_judged_on_the_same_work_by_the_median_ratio_of_its_rounds():
    found = [(v["ratio"], v["ratio_with_prepared_keys"], v["met"]) for v in report["judge"](ROUNDS)]
    assert found == [(0.5, 3, False), (1.5, 1.25, False), (2, 10, False), (0.1, 0.5, False)]


def test_the_page_shows_the_spread_and_a_missed_target():
    page = report["markdown"](
        {
            "environment": dict.fromkeys(["machine", "python", "cachecore", "tensorflow"], "x"),
            "settings": {"keys": 1000, "sessions": 10, "rounds": 3},
            "ns_per_hit": ROUNDS,
        }
    )
    assert "| 1 thread | 60.0 (60.0 to 120.0) | 240.0 (120.0 to 1080.0) | 40.0 (20" in page
    assert "| TensorFlow, 1 thread | 3x | 0.50x, **missed** | 3.00x, met |" in page


def test_a_native_target_is_judged_against_the_fastest_of_its_rivals(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    native = runpy.run_path(str(BENCH / "native_report.py"))
    times = {"cachecore": [10], "mutex and map": [50], "mutex and LRU list": [60], "oneTBB": [1]}
    times |= {"HyperClockCache": [30], "HyperClockCache, 64 shards": [20]}
    rounds = dict.fromkeys([*native["HITS"], native["ZIPF"]], times)
    assert {(v["against"], v["ratio"]) for v in native["judge"](rounds)} == {
        ("mutex and map", 5),
        ("cachecore, 1 thread", 1),
        ("oneTBB", 0.1),
        ("HyperClockCache, 64 shards", 2),
    }
    assert native["ZIPF"] not in [v["case"] for v in native["judge"](rounds)]  # A rival is missing.
    times["RocksDB's LRUCache, 64 shards"] = [15]
    assert native["judge"](rounds)[-1]["ratio"] == 1.5
