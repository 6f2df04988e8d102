"""A stored result follows the files that made it."""

import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cachecore import Store, depends_on, memoize
from cachecore._store import files


def read_unseen(path):
    """As a native reader does."""
    return subprocess.check_output(["cat", path], text=True)


def program(body, setup=""):
    return f"""
import glob, pathlib, sqlite3, tempfile, subprocess
{setup}
def cat(path): return subprocess.check_output(["cat", path], text=True)
@memoize(store=STORE)
def f(x=None):
    runs.append(1)
    {body}
"""


@pytest.fixture(autouse=True)
def data(folder):
    (folder / "data").mkdir()
    (folder / "data/a.txt").write_text("1")
    return folder / "data/a.txt"


HIDDEN = "os.sep.join(['data', 'a' + chr(46) + 'txt'])"
READERS = {
    "open": (f"return open({HIDDEN}).read()", None),
    "pathlib": (f"return pathlib.Path({HIDDEN}).read_text()", None),
    "numpy": (f"return str(int(np.loadtxt({HIDDEN})))", None),
    "string argument": ("return cat(x)", "data/a.txt"),
    "bytes argument": ("return cat(x)", b"data/a.txt"),
    "path argument": ("return cat(x)", Path("data/a.txt")),
    "inside an argument": ("return cat(x['in'][0])", {"in": ["data/a.txt"]}),
    "folder argument": ("return cat(x / ('a' + chr(46) + 'txt'))", Path("data")),
    "constant": ("return cat('data/a.txt')", None),
    "constant folder": ("return cat('data/' + x + chr(46) + 'txt')", "a"),
    "pattern": ("return subprocess.check_output('cat ' + x, shell=True, text=True)", "data/*.txt"),
    "glob": (f"return cat(glob.glob({HIDDEN}.replace('a.', '*.'))[0])", None),
    "rglob": ("return cat(next(pathlib.Path().rglob('a' + chr(46) + 'txt')))", None),
    "listing": ("return cat(os.path.join('data', os.listdir('data')[0]))", None),
    "declared": (f"cachecore.depends_on({HIDDEN}); return cat({HIDDEN})", None),
    "after a change of folder": (
        "os.chdir('data'); text = open('a' + chr(46) + 'txt').read(); "
        "os.chdir(os.pardir); return text",
        None,
    ),
}


@pytest.mark.parametrize(("body", "argument"), READERS.values(), ids=READERS)
def test_a_changed_file_misses_in_memory_and_in_the_store(project, data, body, argument):
    module = project.start(program(body))
    assert (
        module.f(argument) == module.f(argument) == project.start(program(body)).f(argument) == "1"
    )
    assert project.take_runs() == 1
    data.write_text("2")
    assert module.f(argument) == "2"
    data.write_text("3")
    assert project.start(program(body)).f(argument) == "3"


def test_touch_changes_nothing_and_the_same_time_hides_nothing(project, data):
    f = project.start(program("return open(x).read()")).f
    f("data/a.txt")
    os.utime(data, (1, 1))
    assert f("data/a.txt") == "1" and project.take_runs() == 1
    data.write_text("2")
    os.utime(data, (1, 1))
    assert f("data/a.txt") == "2"


@pytest.mark.parametrize(
    "body",
    [
        "return os.path.exists(x)",
        "try: return bool(open('b' + x[1:]))\n    except OSError: return False",
    ],
)
def test_an_absence_counts(project, folder, body):
    f = project.start(program(body)).f
    assert not f("b.txt") and not f("b.txt") and project.take_runs() == 1
    (folder / "b.txt").touch()
    assert f("b.txt")


def test_a_pattern_follows_its_matches_alone(project, folder):
    f = project.start(program("return len(glob.glob('*' + chr(46) + 'csv'))")).f
    f()
    (folder / "notes.txt").touch()
    assert f() == 0 and project.take_runs() == 1
    (folder / "new.csv").touch()
    assert f() == 1


UNDER_A_ROOT = {
    "slash": "cat(ROOT / 'data' / 'a.txt')",
    "slash and a variable": "cat(ROOT / 'data' / f'{x}.txt')",
    "join": "cat(os.path.join(ROOT, 'data', 'a.txt'))",
    "join and a variable": "cat(os.path.join(ROOT, 'data', 'a' + x[1:] + '.txt'))",
    "format": "cat(f'{ROOT}/data/a.txt')",
    "format and a variable": "cat(f'{ROOT}/data/a{x[1:]}.txt')",
    "glob": "cat(next(pathlib.Path('data').glob('*.txt')))",
    "recursive glob": "cat(glob.glob('data' + x[1:] + '/**/*.txt', recursive=True)[0])",
    "all that is there": "cat(glob.glob(f'data{x[1:]}/*')[0])",
}


@pytest.mark.parametrize("body", UNDER_A_ROOT.values(), ids=UNDER_A_ROOT)
def test_only_what_is_joined_to_a_folder_counts(project, folder, data, body):
    f = project.start(program(f"return {body}"), ROOT=folder).f
    assert f("a") == "1"
    (folder / "results.txt").touch()
    assert f("a") == "1" and project.take_runs() == 1
    data.write_text("22")
    assert f("a") == "22"


@pytest.mark.parametrize(
    "body",
    [
        "cat((ROOT / 'a.csv').with_suffix('.txt'))",
        "ROOT / 'b' and cat(ROOT / (x + '.txt'))",
        "cat(Files.A.value)",
    ],
)
def test_a_path_that_code_derives_in_another_way_counts(project, data, body):
    setup = "import enum\nclass Files(enum.Enum):\n A = 'data/a.txt'"
    f = project.start(program(f"return {body}", setup), ROOT=data.parent).f
    assert f("a") == "1"
    data.write_text("22")
    assert f("a") == "22"


def test_a_relative_path_follows_the_working_folder(project, folder, monkeypatch):
    f = project.start(program("return open(x).read()")).f
    (folder / "a.txt").write_text("outer")
    assert f("a.txt") == "outer"
    monkeypatch.chdir("data")
    assert f("a.txt") == "1"


def test_a_database_file_counts(project):
    body = "return sqlite3.connect('d' + 'b').execute('select count(*) from t').fetchone()[0]"
    module = project.start(program(body))
    with module.sqlite3.connect("db", isolation_level=None) as database:
        database.executescript("pragma journal_mode=wal; create table t(x)")
        assert module.f() == 0
        database.execute("insert into t values (1)")
        assert module.f() == 1
    database.close()


WRITERS = {
    "output": "open(x, 'w').write('done')",
    "then read": "open(x, 'w').write('done'); open(x).read()",
    "appended": "open(x, 'a').write('done')",
    "in a named folder": "open('data/' + x, 'w').write('done')",
    "new folder": "os.makedirs('out/deep', exist_ok=True); open('out/deep/' + x, 'w').write('')",
    "temporary": (
        "with tempfile.TemporaryDirectory() as t: os.system(f'echo > {t}/a'); open(f'{t}/a').read()"
    ),
    "renamed": "open('tmp', 'w').write('done'); os.replace('tmp', x)",
    "a module's source": "import colorsys, inspect; inspect.getsource(cachecore.errors)",
    "the system's": "open('/proc/uptime').read() if os.path.exists('/proc') else None",
}


@pytest.mark.parametrize("body", WRITERS.values(), ids=WRITERS)
def test_what_the_call_wrote_is_no_input(project, body):
    for _ in range(2):
        project.start(program(body)).f("out.txt")
    assert project.take_runs() == 1


def test_the_store_and_logs_inside_a_named_folder_are_no_input(folder):
    runs, handler = [], logging.FileHandler(folder / "messages.txt")
    logging.getLogger("test_files").addHandler(handler)

    @memoize(0, store=folder / "cache")
    def f(root, x):
        runs.append(x)
        logging.getLogger("test_files").error("ran")

    for x in 1, 2, 1, 2:
        f(folder, x)
    logging.getLogger("test_files").removeHandler(handler)
    handler.close()
    assert runs == [1, 2]


def test_a_file_that_changes_during_the_call_prevents_storing(project, caplog):
    f = project.start(program("text = cat(x); os.system('echo 2 >> ' + x); return text")).f
    assert f("data/a.txt") != f("data/a.txt") and Store(project.store).stats().entries == 0
    assert "data/a.txt changed while it ran" in caplog.text


@pytest.mark.parametrize(
    "text", ["/", ".", "..", ".txt", "a", "What now? Go on.", "https://a.b/c", "/**/*.csv"]
)
def test_mere_text_is_no_path(text):
    assert files.paths_among([[text]]) == []


@pytest.mark.parametrize(
    "text", ["a.txt", "a/b", "/a", "a/", "../a", "~/é.csv", "*.csv", "a b.tar.gz"]
)
def test_a_string_with_a_separator_or_suffix_is_one(text):
    assert files.paths_among([[text]]) == [text]


def test_an_item_of_a_batch_follows_its_own_file(folder, tmp_path):
    seen = []

    @memoize(store=tmp_path / "store", batched=True)
    def read(names):
        seen.extend(names)
        return [Path(name).read_text() for name in names]

    for name in "xy":
        (folder / name).write_text(name)
    read(["x", "y"])
    (folder / "y").write_text("new")
    assert read(["x", "y"]) == ["x", "new"] and seen == ["x", "y", "y"]


def test_a_folder_past_the_limit_is_not_stored(project, folder, monkeypatch, caplog):
    monkeypatch.setattr(files, "MOST_FILES", 1)
    (folder / "data/b.txt").touch()
    f = project.start(program("return 1")).f
    assert f(Path("data")) == f(Path("data")) and project.take_runs() == 2
    assert "too many to track" in caplog.text


def test_a_huge_file_goes_by_its_size_and_time(project, data, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_READ", 0)
    f = project.start(program("return open(x).read()")).f
    assert f(data) == f(data) and project.take_runs() == 1
    data.write_text("2")
    assert f(data) == "2"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a FIFO")
def test_a_named_pipe_or_a_loop_of_links_hangs_nothing(project, folder):
    os.mkfifo("data/pipe.in")
    os.symlink(folder / "data", "data/loop")
    assert project.start(program("return 1")).f(["data/pipe.in", "data/"]) == 1


@pytest.mark.parametrize("options", [{}, {"store": "cache", "version": 1}])
def test_depends_on_holds_with_a_version_and_with_no_store(data, options):
    @memoize(**options)
    def f():
        depends_on(data)
        return read_unseen(data)

    assert f() == f() == "1" and f.stats().hits == 1
    data.write_text("2")
    assert f() == "2"


def test_under_version_no_audit_hook_is_installed(project):
    source = """
        events = []
        sys.addaudithook(lambda event, _: event == "sys.addaudithook" and events.append(event))
        memoize(store=STORE, version=1, name="a")(lambda: 1)()
        before = len(events)
        memoize(store=STORE)(lambda: 1)()
        print(before, len(events))
    """
    assert project.run(source) == "0 1"
