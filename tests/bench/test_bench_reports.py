"""The scripts in bench/ that write the published pages."""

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


@pytest.fixture
def root(tmp_path):
    pytest.importorskip("matplotlib")
    (tmp_path / "docs").mkdir()
    (tmp_path / "bench/results").mkdir(parents=True)
    for name in ("py311.json", "py314t.json"):
        shutil.copy(FIXTURE, tmp_path / "bench/results" / name)
    (tmp_path / "README.md").write_text(README)
    return tmp_path


def test_the_report_has_every_target_the_losses_and_the_fragments(script, root):
    (root / "bench/results/other.md").write_text("## Other\n\n*As it is.*\n")
    script("report.py", "--root", root)
    page = (root / "docs/benchmarks.md").read_text(encoding="utf-8")
    assert f"| 2{TIMES} the speed of functools.lru_cache | 2.50{TIMES} | met |" in page
    assert f"| 1.50{TIMES} | **missed** |" in page
    assert f"lru-dict is 1.25{TIMES} as fast" in page
    assert "Example processor" in page
    assert "lru-dict 1.4.1" in page
    assert page.endswith("\n\n## Other\n\n*As it is.*\n")
    assert (root / "docs/benchmarks.png").read_bytes().startswith(b"\x89PNG")


def test_the_report_replaces_only_the_headline_of_the_readme(script, root):
    script("report.py", "--root", root)
    readme = (root / "README.md").read_text(encoding="utf-8")
    assert readme.startswith("before\n<!-- headline -->\n| Case |")
    assert readme.endswith("\n<!-- /headline -->\nafter\n")
    assert f"| 30 ns | 2.50{TIMES} | 2.00{TIMES} (lru-dict) |" in readme
    assert "stale" not in readme
    script("report.py", "--root", root)
    assert (root / "README.md").read_text(encoding="utf-8") == readme


def test_the_report_takes_the_faster_functools_and_puts_the_fastest_peer_by_a_target(script, root):
    def edit(run):
        row = {"name": "functools.lru_cache, untyped", "role": "peer", "note": ""}
        run["cases"][0]["contenders"].append({**row, "samples": [66, 66, 66]})

    edited_fixture(root / "bench/results/py311.json", edit)
    script("report.py", "--root", root)
    page = (root / "docs/benchmarks.md").read_text(encoding="utf-8")
    assert f"| 30 ns | 2.20{TIMES} | 2.00{TIMES} (lru-dict) |" in page
    assert f"| 2.50{TIMES} | met | 2.00{TIMES} (lru-dict) |" in page


def test_the_report_writes_nothing_if_the_readme_lacks_its_markers(script, root):
    (root / "README.md").write_text("<!-- headline -->\nthe rest\n")
    with pytest.raises(SystemExit, match="needs the lines"):
        script("report.py", "--root", root)
    assert not any((root / "docs").iterdir())


def test_the_report_refuses_a_run_with_a_failed_case(script, root):
    edited_fixture(root / "bench/results/py314t.json", lambda run: run["failed"].update(map="x"))
    with pytest.raises(SystemExit, match="has failed cases: map"):
        script("report.py", "--root", root)


def test_hit_rates_reads_both_kinds_of_trace(script, tmp_path, monkeypatch):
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
    script("hit_rates.py", tmp_path, "--out", tmp_path / "rates.md")
    page = (tmp_path / "rates.md").read_text(encoding="utf-8")
    assert "| gli | 5 | 50.0 | 50.0 | 50.0 |" in page
    assert "| web07 | 20 | 75.0 | 75.0 | 75.0 |" in page
    assert "| memoize | a mean of 56% | 60.0% | met |" in page
    assert "CC BY 4.0" in page
