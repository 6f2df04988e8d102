"""Every Python example in the README and the docs runs, and so does the session runtime."""

import importlib.util
import inspect
import re

import pytest
from support import TESTS, run_script

import cachecore
from cachecore import data, tf

ROOT = TESTS.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def can_run(example):
    needs = re.match(r"# needs: (.*)", example)
    return not needs or all(map(importlib.util.find_spec, re.findall(r"\w+", needs[1])))


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=name_of)
def test_a_pages_examples_run_in_order(page):
    script = "\n".join([*filter(can_run, examples(page)), "print('the end')"])
    assert "the end" in run_script(script, quiet=False)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_reference_has_every_public_class_function_and_module():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    public = {
        f"{module.__name__}.{name}"
        for module in (cachecore, data)
        for name in module.__all__
        if not isinstance(getattr(module, name), int)
    }
    # A module's entry shows all of its own names, but not those of its submodules.
    spaces = [space for space in map(vars(tf).get, tf.__all__) if inspect.ismodule(space)]
    public |= {space.__name__ for space in spaces if space not in (tf.data, tf.keras)}
    assert public - set(re.findall(r"^::: (\S+)", text, re.MULTILINE)) == set()


def test_no_text_sends_anyone_to_the_unrelated_package_of_our_name_on_pypi():
    # The name as an argument of an installer, with extras, or as a line of requirements.
    by_name = re.compile(
        r"""(?:pip3? install|uv add)(?: +[^\s&|;#`]+)*? +['"]?cachecore(?![-./\w])"""
        r"|(?<![\w.])cachecore\[|pypi\.org/project/cachecore"
    )
    folders = [ROOT / name for name in ("bench", "cachecore", "docs", "examples")]
    files = [ROOT / "README.md", *(path for folder in folders for path in folder.rglob("*"))]
    kinds = {".md", ".py", ".pyi", ".pyx", ".pxi", ".pxd", ".h", ".toml", ".txt"}
    texts = {path: path.read_text("utf-8") for path in files if path.suffix in kinds}
    assert {path: found for path, text in texts.items() if (found := by_name.findall(text))} == {}
    for path, text in texts.items():
        assert path.name != "requirements.txt" or not re.search(r"^cachecore", text, re.MULTILINE)
    assert re.search(r"PyPI[^#]*?unrelated|unrelated[^#]*?PyPI", texts[ROOT / "README.md"])


def test_the_session_runtime_builds_once_keeps_state_and_frees_all():
    assert run_script((ROOT / "examples" / "session_runtime.py").read_text()).splitlines() == [
        "compiling polynomial[0, 0, 1]",
        "first run: [1. 4.] kept as kept;0;cpu",
        "second run: [2. 8.]",
        "compiling polynomial[0, 0, 1]",
        "another session: [1. 4.]",
        "disposing a function",
        "disposing an accumulator",
        "compiling polynomial[0, 2]",
        "kept tensor, doubled: [2. 8.]",
        "disposing a function",
        "disposing a function",
        "disposing an accumulator",
        "entries left: 0",
    ]
