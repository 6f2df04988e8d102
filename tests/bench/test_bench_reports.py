"""The scripts in bench/ that write the published pages."""

import copy
import gzip
import lzma
import runpy
import shutil
import struct
import sys
from pathlib import Path

import pytest
from bench_support import FIXTURE, TIMES, edited_fixture

from cachecore.bench import _environment

SCRIPTS = Path(__file__).parents[2] / "bench"
README = "before\n<!-- headline -->\nstale\n<!-- /headline -->\nafter\n"

pytestmark = pytest.mark.skipif(not SCRIPTS.is_dir(), reason="needs a checkout")


@pytest.fixture
def script(monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(SCRIPTS / name), run_name="__main__")

    return run


def add_headline_cases(run):
    headlines = runpy.run_path(str(SCRIPTS / "report.py"))["HEADLINES"]
    run["cases"] += [
        {**copy.deepcopy(run["cases"][0]), "name": name, "title": f"title of {name}"}
        for names in headlines.values()
        for name in names
    ]


@pytest.fixture
def root(tmp_path):
    pytest.importorskip("matplotlib")
    (tmp_path / "docs").mkdir()
    (tmp_path / "bench/results").mkdir(parents=True)
    edited_fixture(tmp_path / "bench/results/py311.json", add_headline_cases)
    shutil.copy(FIXTURE, tmp_path / "bench/results/py314t.json")
    (tmp_path / "README.md").write_text(README)
    return tmp_path


def texts(root):
    return {path.name: path.read_text(encoding="utf-8") for path in root.rglob("*.md")}


def test_the_report_puts_each_runs_targets_and_figures_beside_it(script, root):
    script("report.py", "--root", root)
    for name in ("py311.md", "py314t.md"):
        tables = (root / "bench/results" / name).read_text(encoding="utf-8")
        target = f"2{TIMES} the speed of functools.lru_cache"
        assert f"| {target} | 2.50{TIMES} | met | 2.00{TIMES} (lru-dict) |" in tables
        assert f"| 1.50{TIMES} | **missed** |" in tables
        assert "Example processor" in tables
        assert "lru-dict 1.4.1" in tables


def test_the_manuals_page_has_the_headline_the_losses_and_links_to_the_rest(script, root):
    (root / "bench/results/other.md").write_text("## Other figures\n\nAs it is.\n")
    script("report.py", "--root", root)
    page = texts(root)["benchmarks.md"]
    assert f"| title of store-hit | 30 ns | lru-dict: 60 ns | 2.00{TIMES} |" in page
    assert f"lru-dict is 1.25{TIMES} as fast" in page
    assert "(../bench/results/py314t.md)" in page
    assert "- [Other figures](../bench/results/other.md)" in page
    assert "As it is" not in page
    assert (root / "docs/benchmarks.png").read_bytes().startswith(b"\x89PNG")


def test_the_report_replaces_only_the_headline_of_the_readme_and_can_run_again(script, root):
    script("report.py", "--root", root)
    first = texts(root)
    assert first["README.md"].startswith("before\n<!-- headline -->\n|  | Case |")
    assert first["README.md"].endswith("\n<!-- /headline -->\nafter\n")
    assert f"| 30 ns | lru-dict: 60 ns | 2.00{TIMES} |" in first["README.md"]
    assert "stale" not in first["README.md"]
    script("report.py", "--root", root)
    assert texts(root) == first


def test_a_loss_in_one_run_shows_what_became_of_the_case_in_the_other(script, root):
    def edit(run):
        lost = run["cases"][1]
        run["cases"].append({**copy.deepcopy(lost), "name": "new-case", "title": "new"})
        del lost["contenders"][1:]

    edited_fixture(root / "bench/results/py314t.json", edit)
    script("report.py", "--root", root)
    page, loss = texts(root)["benchmarks.md"], f"lru-dict is 1.25{TIMES} as fast"
    assert f"| `new-case`: new | *Not run* | {loss} |" in page
    assert f"| {loss} | *No peer ran* |" in page


def test_the_report_refuses_a_first_run_without_a_headline_case(script, root):
    shutil.copy(FIXTURE, root / "bench/results/py311.json")
    with pytest.raises(SystemExit, match="needs the case"):
        script("report.py", "--root", root)
    assert texts(root) == {"README.md": README}


def test_the_report_writes_nothing_if_the_readme_lacks_its_markers(script, root):
    (root / "README.md").write_text("<!-- headline -->\nthe rest\n")
    with pytest.raises(SystemExit, match="needs the lines"):
        script("report.py", "--root", root)
    assert not any((root / "docs").iterdir())


def test_the_report_refuses_a_run_with_a_failed_case(script, root):
    edited_fixture(root / "bench/results/py314t.json", lambda run: run["failed"].update(map="x"))
    with pytest.raises(SystemExit, match="has failed cases: map"):
        script("report.py", "--root", root)


def test_hit_rates_reads_each_kind_of_trace(script, tmp_path, monkeypatch):
    monkeypatch.setattr(_environment, "versions", dict)
    keys = [key for key in range(100) for _ in range(2)]
    for name in ("gli", "multi1", "sprite"):
        text = "".join(f"{key}\n*\n" for key in keys)
        (tmp_path / f"{name}.trace.gz").write_bytes(gzip.compress(text.encode()))
    with pytest.raises(SystemExit, match=r"lacks orm-busy\.trace\.xz, web07"):
        script("hit_rates.py", tmp_path)
    for name in ("orm-busy", "web07"):
        packed = struct.pack(">400I", *sorted(2 * keys))
        (tmp_path / f"{name}.trace.xz").write_bytes(lzma.compress(packed))
    requests = "".join(f"{time} {key} {10 + time % 2}\n" for time, key in enumerate(keys))
    (tmp_path / "request.trace.xz").write_bytes(lzma.compress(requests.encode()))
    script("hit_rates.py", tmp_path, "--out", tmp_path / "rates.md")
    page = (tmp_path / "rates.md").read_text(encoding="utf-8")
    assert "| gli | 5 | 50.0 | 50.0 | 50.0 |" in page
    assert "| web07 | 20 | 75.0 | 75.0 | 75.0 |" in page
    assert "| memoize | a mean of 59% | 60.0% | met |" in page
    assert "| 5% | 50.0 | 50.0 | 50.0 |" in page
    assert "CC BY 4.0" in page
