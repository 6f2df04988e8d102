"""Ratios and verdicts, the JSON format, the table and `compare`."""

import json
from dataclasses import replace

import pytest
from bench_support import FIXTURE, TIMES, Outcome, bench, edited_fixture, plain_console

from cachecore.bench._cases import CASES
from cachecore.bench._model import Kind, Result, Role, Row, Target, Unit
from cachecore.bench._results import load, save
from cachecore.bench._terminal import show_run


def test_the_targets_of_every_case_load_again(tmp_path):
    rows = [Row("ours", Role.OURS, [1.0])]
    results = [Result(it.name, it.title, it.unit, rows, it.targets) for it in CASES.values()]
    save(replace(load(FIXTURE), results=results), tmp_path / "all.json")
    loaded = load(tmp_path / "all.json").results
    assert [len(it.targets) for it in loaded] == [len(it.targets) for it in results]


def test_version_1_is_read_and_written_back_unchanged(tmp_path):
    save(load(FIXTURE), tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(FIXTURE.read_text())


def test_a_ratio_pairs_samples_by_round():
    ours, peer = Row("a", Role.OURS, [10, 20, 40]), Row("b", Role.PEER, [20, 90, 80])
    assert Result("case", "", Unit.NS, [ours, peer]).speedup(peer) == 2  # medians would give 4


def test_spread_is_half_the_interquartile_range():
    assert Row("a", Role.OURS, [1, 90, 100, 110, 900]).spread == pytest.approx(0.1)
    assert Row("a", Role.OURS, [5]).spread is None


@pytest.mark.parametrize(
    ("target", "figure", "met"),
    [
        (Target(Kind.SPEED, 4, "slow"), 4, True),
        (Target(Kind.SPEED, 4.1, "slow"), 4, False),
        (Target(Kind.SPEED, 3), 2, False),
        (Target(Kind.COST, 2, "yardstick"), 2, True),
        (Target(Kind.COST, 1.9, "yardstick"), 2, False),
        (Target(Kind.AT_MOST, 11), 12, False),
        (Target(Kind.AT_LEAST, 11), 10, False),
        (Target(Kind.AT_LEAST, 10), 10, True),
        (Target(Kind.SPEED, 1, "absent"), None, None),
    ],
)
def test_verdicts(target, figure, met):
    rows = [
        Row("ours", Role.OURS, [10]),
        Row("also ours", Role.OURS, [12]),
        Row("slow", Role.PEER, [40]),
        Row("fast", Role.PEER, [20]),
        Row("yardstick", Role.REFERENCE, [5]),
    ]
    result = Result("case", "", Unit.NS, rows, [target])
    assert [(verdict.figure, verdict.met) for verdict in result.verdicts] == [(figure, met)]
    assert result.lost_to == []


def test_the_table_leads_with_the_fastest_peer_and_owns_up_to_losses(capsys):
    with plain_console():
        show_run(load(FIXTURE))
    shown = Outcome(0, *capsys.readouterr())
    assert shown.out.splitlines()[1:3] == [
        f"OpSegment hit: 30 ns, 2.00{TIMES} the fastest peer (lru-dict)",
        f"TensorHandleCache hit: 40 ns, 0.80{TIMES} the fastest peer (lru-dict)",
    ]
    assert shown.cells("functools.lru_cache") == ["75", "ns", "±8%", f"2.50{TIMES}"]
    assert "Targets met: 4 of 5" in shown.out
    assert f"missed: at most 1.3{TIMES} the cost of empty Cython method (1.50{TIMES})" in shown.out
    assert shown.out.partition("Cases we lose\n")[2].partition("\n\n")[0].splitlines() == [
        f"  handle-hit: lru-dict is 1.25{TIMES} as fast",
        "  segment-memory: dict + lock has 100 bytes to our 140 bytes",
    ]
    assert "constant-jax: needs jax" in shown.out


def test_compare_shows_each_change_and_the_verdicts_that_turned(tmp_path):
    def edit(run):
        run["cases"][0]["contenders"][0]["samples"] = [20, 20, 22]
        run["cases"][2]["contenders"][0]["samples"] = [210]
        del run["cases"][3]

    shown = bench("compare", FIXTURE, edited_fixture(tmp_path / "new.json", edit))
    assert shown.status == 0
    assert shown.cells("functools.lru_cache") == [f"2.50{TIMES}", f"3.75{TIMES}", "+50%", "better"]
    assert shown.cells("OpSegment") == ["140", "bytes", "210", "bytes", "+50%", "worse"]
    assert "Now met: segment-hit" in shown.out
    assert "Now missed: segment-memory, at most 160 bytes" in shown.out
    assert shown.out.endswith(": eviction-passes\n")


def test_compare_sees_no_change_in_a_machine_that_is_slower_for_all(tmp_path):
    def edit(run):
        for row in run["cases"][0]["contenders"]:
            row["samples"] = [2 * sample for sample in row["samples"]]

    shown = bench("compare", FIXTURE, edited_fixture(tmp_path / "new.json", edit))
    assert shown.cells("lru-dict") == [f"2.00{TIMES}", f"2.00{TIMES}", "+0%"]


def test_compare_prints_names_as_they_are(tmp_path):
    name = "[/red] :smile:"
    path = edited_fixture(tmp_path / "a.json", lambda run: run["cases"][0].update(name=name))
    assert name in bench("compare", path, path).out


def first_row(run):
    return run["cases"][0]["contenders"][0]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda run: run.update(version=2), "format version 2"),
        (lambda run: run.pop("format"), "not written by cachecore-bench"),
        (lambda run: run.pop("machine"), "lacks the field 'machine'"),
        (lambda run: run.update(cases=3), "is damaged"),
        (lambda run: run.update(cases=[]), "no case in common"),
        (lambda run: [case.update(threads=4) for case in run["cases"]], "no case in common"),
        (lambda run: run["cases"][0].update(contenders=[]), "is not ours"),
        (lambda run: first_row(run).update(samples=[0, 1, 2]), "impossible samples"),
        (lambda run: first_row(run).update(samples=[float("nan")] * 3), "impossible samples"),
        (lambda run: run["cases"][0]["targets"][0].update(against=[]), "is not a name"),
        (lambda run: first_row(run).update(samples=[1]), "missing or impossible samples"),
    ],
)
def test_compare_names_what_is_wrong_with_a_run(tmp_path, edit, cause):
    assert bench("compare", FIXTURE, edited_fixture(tmp_path / "bad.json", edit)).refused(cause)


@pytest.mark.parametrize("content", [b"", b"\x89PNG\r\n\x1a\n\xff", b"{", b"[" * 100_000], ids=len)
def test_compare_refuses_what_is_not_json(tmp_path, content):
    (tmp_path / "bad.json").write_bytes(content)
    assert bench("compare", tmp_path / "bad.json", FIXTURE).refused("bad.json is not JSON")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_compare_reads_a_run_that_windows_saved_again(tmp_path, encoding):
    (tmp_path / "run.json").write_text(FIXTURE.read_text(), encoding, newline="\r\n")
    assert bench("compare", FIXTURE, tmp_path / "run.json") == bench("compare", FIXTURE, FIXTURE)


def places(node):
    """Every container in a document, with each of its keys."""
    if isinstance(node, dict | list):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


@pytest.mark.parametrize(
    "junk",
    [None, [["a"]], {"a": 1}, "\n\ud800", "speed", 0, 5e-324, 1e308, float("nan"), 10**400],
    ids=lambda junk: ascii(junk)[:12],
)
def test_compare_shows_or_refuses_a_file_with_junk_in_any_field(tmp_path, junk):
    path, original = tmp_path / "bad.json", json.loads(FIXTURE.read_text())
    for case in original["cases"][0], original["cases"][2]:  # A timed one, and one that is not.
        document = {**original, "cases": [{**case, "contenders": case["contenders"][:2]}]}
        for container, key in places(document):
            container[key], saved = junk, container[key]
            path.write_text(json.dumps(document))
            container[key] = saved
            shown = bench("compare", path, path)
            assert shown.status == 0 or shown.refused(""), key


def test_a_long_machine_name_stays_on_its_line(tmp_path, capsys):
    machine = "A processor with a very long name indeed " * 5 + "x86_64"
    path = edited_fixture(tmp_path / "run.json", lambda run: run.update(machine=machine))
    with plain_console():
        show_run(load(path))
    assert capsys.readouterr().out.splitlines()[0].endswith(machine)
    assert bench("compare", path, path).out.splitlines()[0].endswith(machine)
