"""`cachecore-bench replay`."""

import gzip
import random
import subprocess
import sys

import pytest
from bench_support import bench
from support import child_environment, run_script

from cachecore.bench import _environment
from cachecore.bench._environment import versions
from cachecore.bench._replay import read_log
from cachecore.bench._workloads import hit_rates

LOG = "café\nb\ncafé\nc d\nb\ncafé\ncafé\nc d\n"
KEYS = [0, 1, 0, 2, 1, 0, 0, 2]


@pytest.fixture(autouse=True)
def no_optional_peers(monkeypatch):
    monkeypatch.setattr(_environment, "versions", dict)


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "keys.log"
    path.write_text(LOG, encoding="utf-8")
    return path


def test_hit_rates_by_size(log):
    shown = bench("replay", log, "--sizes", "3,1, 2,1,1000000000")
    assert shown.status == 0
    assert "8 accesses, 3 distinct keys" in " ".join(shown.out.split())
    assert shown.cells("functools.lru_cache") == ["12.5%", "25.0%", "62.5%", "62.5%"]
    assert shown.cells("memoize")[2:] == ["62.5%", "62.5%"]


def test_default_sizes_follow_the_number_of_keys(log):
    log.write_text("\n".join(map(str, range(1000))))
    assert bench("replay", log).cells("hit rate at size") == ["10", "50", "100", "200", "500"]


@pytest.mark.parametrize("first", [1, 10**11])
def test_many_sizes_are_all_shown_in_full(log, first):
    sizes = range(first, first + 20)
    shown = bench("replay", log, "--sizes", ",".join(map(str, sizes)))
    assert {f"{size:,}" for size in sizes} <= set(shown.out.split())
    assert shown.out.count("%") == 1 + 2 * len(sizes)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_dash_reads_standard_input(pack):
    command = [sys.executable, "-P", "-m", "cachecore.bench", "replay", "-"]
    done = subprocess.run(
        command, input=pack(LOG.encode()), env=child_environment(), capture_output=True
    )
    assert done.stdout.startswith(b"standard input: 8 accesses, 3 distinct keys")


def test_our_figures_are_the_same_in_every_process(log):
    chance = random.Random(0)
    log.write_text("\n".join(str(int(3000 * chance.random() ** 3)) for _ in range(20_000)))
    script = """
        import sys
        from cachecore.bench import _environment, _replay
        _environment.versions = dict
        print(_replay.replay(_replay.read_log(sys.argv[1], "utf-8"), [30, 300]))
    """
    first, second = (run_script(script, log, quiet=False) for _ in range(2))
    assert first == second
    assert "memoize" in first


def test_a_peer_that_evicts_late_is_held_to_its_size():
    if "moka-py" not in versions():
        pytest.skip("needs moka-py")
    assert hit_rates(list(range(10)) * 10, 1, {"moka-py"})[-1].median <= 10


@pytest.mark.parametrize(
    "content",
    [
        LOG.replace("\n", "\r\n").encode("utf-8-sig"),
        LOG.replace("\n", "\r\n").encode("cp1252"),
        LOG.replace("\n", "\r").encode(),
        LOG.rstrip().encode(),
        LOG.replace("\n", " \t\n\n", 3).encode(),
        gzip.compress(LOG.encode("utf-8-sig")),
        gzip.compress(LOG[:7].encode()) + gzip.compress(LOG[7:].encode()),
    ],
    ids=["notepad", "ansi", "old mac", "no last newline", "blanks", "gzip", "two gzips"],
)
def test_a_log_as_people_save_it_reads_like_a_clean_one(log, content):
    log.write_bytes(content)
    assert read_log(str(log), "utf-8-sig").keys == KEYS


def test_keys_that_differ_in_a_byte_outside_utf8_stay_apart(log):
    log.write_bytes("é\nè\né\n".encode("cp1252"))
    assert read_log(str(log), "utf-8-sig").keys == [0, 1, 0]


def test_utf16_is_read_when_named_and_the_message_says_so(log):
    clean = bench("replay", log)
    log.write_text(LOG, encoding="utf-16", newline="\r\n")
    assert bench("replay", log).refused("--encoding utf-16")
    assert bench("replay", log, "--encoding", "utf-16") == clean


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (b"", [], "has no keys"),
        (b"\xef\xbb\xbf\r\n \r\n", [], "has no keys"),
        (b"a\n\x1f\x8b\x08\x00", [], "is binary (line 2)"),
        (b"a\n" + b"k" * 65_537, [], "line 2 of"),
        (b"a\n", ["--encoding", "klingon"], "'klingon' is not a text encoding"),
        (b"abc", ["--encoding", "utf-16"], "is not utf-16 text"),
        (gzip.compress(b"a\n")[:-5], [], "is a damaged gzip file"),
        (gzip.compress(b"a\n")[:10] + b"\xff" * 9, [], "is a damaged gzip file"),
        (b"\x1f\x9d\x90", [], "is a damaged gzip file"),
    ],
    ids=[
        "empty",
        "blank",
        "binary",
        "long line",
        "unknown encoding",
        "wrong encoding",
        "cut gzip",
        "spoiled gzip",
        "no gzip",
    ],
)
def test_a_bad_log_gets_one_line(log, content, options, cause):
    log.write_bytes(content)
    assert bench("replay", log, *options).refused(cause)


def test_a_missing_log_gets_one_line(tmp_path):
    assert bench("replay", tmp_path / "absent.log").refused("absent.log: No such file")


@pytest.mark.parametrize("sizes", ["0", "", "1,,2", "-5", "1e3", "1,000"])
def test_bad_sizes_are_refused(log, sizes):
    shown = bench("replay", log, f"--sizes={sizes}")
    assert shown.status == 2
    assert "is not a whole number from 1" in shown.err


def test_the_name_of_the_log_stays_text(log, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.chdir(log.parent)
    name = "[bold]$a_$.log"
    log.rename(name)
    assert bench("replay", name, "--plot", "rates.svg").out.startswith(name)
    assert name in (log.parent / "rates.svg").read_text(encoding="utf-8")


def test_sizes_and_costs_are_read_from_columns(log):
    log.write_text("1 a, b 10 0.5\r\n2,c,30,2\n\n3\ta, b\t99\t9\n4 c 30 2\n")
    columns = "other,key,bytes,seconds"
    found = read_log(str(log), "utf-8", columns.split(","))
    assert (found.keys, found.sizes, found.costs) == ([0, 1, 0, 1], {0: 10, 1: 30}, {0: 0.5, 1: 2})
    shown = bench("replay", log, "--columns", columns, "--sizes", "10,40").out
    rows = [line.split()[1:] for line in shown.splitlines() if line.startswith(("memoize", "LRU"))]
    assert rows == [["25.0%", "50.0%"]] * 2 + [["4.50", "s", "2.50", "s"]] * 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("key,seconds\na,1\n", "line 1 of"),
        ("a 1\nb\n", "has no 2 columns"),
        ("a -1\n", "'-1' is not a number of seconds"),
        ("a nan\n", "'nan' is not a number of seconds"),
        ("a" + " " * 60_000 + "b" + " " * 5000 + "c,\n", "has no 2 columns"),
    ],
    ids=["heading", "short line", "negative", "nan", "mostly spaces"],
)
def test_a_bad_column_gets_one_line(log, content, cause):
    log.write_text(content)
    assert bench("replay", log, "--columns", "key,seconds").refused(cause)


@pytest.mark.parametrize("columns", ["bytes", "key,key", "key,cost", ""])
def test_bad_names_of_columns_are_refused(log, columns):
    shown = bench("replay", log, f"--columns={columns}")
    assert shown.status == 2
    assert "needs key" in shown.err
