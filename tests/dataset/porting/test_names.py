"""Every public name of `tf.data` is here with its signature, or says what to use instead."""

import functools
import inspect
import re

import pytest
from dataset.porting import names
from support import TESTS

from cachecore import data
from cachecore.data import Dataset, _missing

THEIRS = names.recorded()
OPTIONS = THEIRS.pop("options")
ADVICE = {f"{o}.{name}": it for o, table in _missing.ADVICE.items() for name, it in table.items()}
PRESENT = [name for name in THEIRS if name not in ADVICE]


def ours(name):
    return functools.reduce(getattr, name.split(".")[1:], data)


@pytest.mark.parametrize("name", PRESENT)
def test_signature_is_tensorflows_with_only_keywords_added(name):
    found, theirs = names.parameters(ours(name)), THEIRS[name]
    if theirs is not None and name != "data.Dataset.range":  # which hides them in **kwargs
        # Python's own integers stand for int64.
        theirs = [[*p[:2], "None"] if p[-1] == "tf.int64" else p for p in theirs]
        assert found[: len(theirs)] == theirs
        assert all(kind == "KEYWORD_ONLY" for _, kind, _ in found[len(theirs) :])


@pytest.mark.parametrize("name", ADVICE)
def test_any_other_name_says_what_to_use(name):
    assert name in THEIRS
    with pytest.raises(AttributeError, match=re.escape(f"no {name}: use ")):
        ours(name)


def test_an_instance_gives_advice_too_and_a_typo_the_usual_error():
    with pytest.raises(AttributeError, match=r"use ds\.cache\(filename\)"):
        Dataset.range(3).snapshot("path")
    for owner in (data, data.experimental, Dataset, Dataset.range(3)):
        with pytest.raises(AttributeError, match="has no attribute 'shufle'"):
            owner.shufle  # noqa: B018


def test_options_has_every_setting():
    assert list(names.settings(data.Options())) == OPTIONS


def test_the_older_spellings_are_all_tensorflows_and_documented():
    for name in data.experimental.__all__:
        assert f"data.experimental.{name}" in PRESENT
        assert not callable(value := ours(f"data.experimental.{name}")) or inspect.getdoc(value)


def listed_on_the_page():
    """For each name in the tables of names, what the page says of it."""
    page = (TESTS.parent / "docs" / "coming-from" / "tf-data.md").read_text("utf-8")
    for owner, section in re.findall(r"^### `tf\.([\w.]+)`\n(.*?)(?=^#|\Z)", page, re.M | re.S):
        for cell, verdict in re.findall(r"^\| (`.*?) \| (.*) \|$", section, re.M):
            yield from ((f"{owner}.{name}", verdict) for name in re.findall(r"`(\w+)`", cell))


def test_the_porting_page_has_each_name_once_and_gives_the_same_advice():
    listed = list(listed_on_the_page())
    assert sorted(name for name, _ in listed) == sorted(THEIRS)
    for name, verdict in listed:
        if name in ADVICE:
            assert verdict.replace("`", "") == f"No: {ADVICE[name]}."
        else:
            assert verdict.startswith("Yes"), name
