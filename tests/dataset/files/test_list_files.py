"""What the recorded patterns of `programs.py` leave out."""

import contextlib
import os
import pickle
import sys

import pytest
from dataset.files.file_support import list_files

from cachecore.errors import InvalidArgumentError, PermissionDeniedError


def touch(folder, *names):
    for name in names:
        (folder / name).write_bytes(b"")


def test_names_are_bytes_or_with_an_encoding_str(tmp_path):
    touch(tmp_path, "é")
    name = (tmp_path / "é").as_posix()
    assert list(list_files(tmp_path / "?")) == [os.fsencode(name)]
    assert list(list_files(os.fsencode(tmp_path / "?"), encoding="utf-8")) == [name]


def test_files_are_listed_once_and_travel_in_the_pickle(tmp_path):
    touch(tmp_path, *"abcdefgh")
    dataset = list_files(tmp_path / "*", seed=1)
    pickled = pickle.dumps(dataset)
    touch(tmp_path, "late")
    assert len(dataset) == 8
    assert list(pickle.loads(pickled)) == list(dataset) != list(dataset)


def test_a_pattern_that_matches_nothing_is_named(tmp_path):
    with pytest.raises(InvalidArgumentError, match=r"no file matches the pattern .*\*\.txt"):
        list_files(tmp_path / "*.txt")


@pytest.mark.skipif(sys.platform == "win32", reason="there a backslash is a separator")
def test_a_backslash_takes_a_wildcard_literally(tmp_path):
    touch(tmp_path, "[x]", "x", "a*", "ab", "]")
    with contextlib.chdir(tmp_path):
        found = list(list_files([r"\[x\]", r"a\*", r"[\]]"], shuffle=False))
    assert found == [b"./[x]", b"./]", b"./a*"]


def test_many_stars_do_not_take_for_ever(tmp_path):
    touch(tmp_path, "a" * 100, "a" * 40 + "b")
    assert len(list_files(tmp_path / ("*a" * 30 + "*b"))) == 1


@pytest.mark.parametrize("scheme", ["memory", "file"])
def test_urls_are_matched_by_the_same_rules(scheme, tmp_path):
    fsspec = pytest.importorskip("fsspec")
    root = f"{scheme}://{tmp_path.as_posix()}"
    for name in ("a/1", "a/.2", "b/1", "b/deep/1", "c"):
        with fsspec.open(f"{root}/{name}", "wb", auto_mkdir=True) as file:
            file.write(b"")

    def matches(pattern):
        urls = list_files(f"{root}/{pattern}", shuffle=False, encoding="utf-8")
        return [url.removeprefix(f"{root}/") for url in urls]

    assert matches("**/1") == ["a/1", "b/1", "b/deep/1"]
    assert matches("[^b]/*") == ["a/.2", "a/1"]
    assert matches("*/") == ["a", "b", "c"]
    assert matches("c") == ["c"]
    with pytest.raises(InvalidArgumentError, match="no file matches"):
        matches("none/*")


def relative(folder, *patterns):
    paths = list_files([folder / each for each in patterns], shuffle=False, encoding="utf-8")
    return [path.removeprefix(f"{folder.as_posix()}/") for path in paths]


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "x" / "y").mkdir(parents=True)
    touch(tmp_path, "a.txt", "x/b.txt", "x/y/c.txt", "x/y/d.bin")
    return tmp_path


def test_two_stars_match_any_number_of_folders(tree):
    texts = ["a.txt", "x/b.txt", "x/y/c.txt"]
    assert relative(tree, "**/*.txt") == relative(tree, "**/**/*.txt") == texts
    assert relative(tree, "x/**") == ["x/b.txt", "x/y/c.txt", "x/y/d.bin"]
    assert relative(tree, "**/y/*.bin") == ["x/y/d.bin"]
    assert relative(tree, "**.txt") == ["a.txt"]


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")
def test_links_are_followed_but_not_in_circles(tree):
    (tree / "x" / "y" / "up").symlink_to(tree)
    (tree / "broken").symlink_to(tree / "gone")
    (tree / "link").symlink_to(tree / "x" / "y")
    assert relative(tree, "**/c.txt") == ["link/c.txt", "x/y/c.txt"]


@pytest.mark.parametrize("unmatched", ["typo/*.txt", "missing.txt"])
def test_each_pattern_has_to_match(tree, unmatched):
    with pytest.raises(InvalidArgumentError, match=f"pattern [^,]*{unmatched[:4]}[^,]*$"):
        relative(tree, "*.txt", unmatched)


@pytest.mark.parametrize("pattern", ["*/*/*.txt", "**/*.txt"])
def test_a_folder_that_cannot_be_read_is_an_error(tree, pattern, monkeypatch):
    def listdir(path, real=os.listdir):
        if path.endswith("y"):  # Permissions would not stop root.
            raise PermissionError
        return real(path)

    monkeypatch.setattr(os, "listdir", listdir)
    with pytest.raises(PermissionDeniedError, match=r"cannot list .*x/y"):
        relative(tree, pattern)
