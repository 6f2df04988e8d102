"""A program written against a release keeps working."""

import enum
import json
import re

import pytest
import recording
from support import RELEASES

pytest.importorskip("prometheus_client")
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")

# Defaults that were changed on purpose. CHANGELOG.md has the upgrade step for each.
NEW_DEFAULTS = {("cachecore:memoize", "copy"): "None"}


def released(release, section):
    return json.loads((release / "api.json").read_text())[section]


def accepts_every_call(new, old):
    """Whether a call that fitted the old parameters fits the new ones, and means the same."""
    positional = [parameter for parameter in new if parameter[1] in POSITIONAL]
    unmatched = list(new)
    for position, (name, kind, default) in enumerate(old):
        if kind == "POSITIONAL_ONLY" or name == "self":
            candidates = positional[position : position + 1]
        elif kind == "POSITIONAL_OR_KEYWORD":
            candidates = [p for p in positional[position : position + 1] if p[:2] == [name, kind]]
        elif kind == "KEYWORD_ONLY":
            candidates = [p for p in new if p[0] == name and p[1] != "POSITIONAL_ONLY"]
        else:
            candidates = [p for p in new if p[1] == kind]
        if not candidates or default not in (None, candidates[0][2]):
            return False
        unmatched.remove(candidates[0])
    return all(default is not None or kind.startswith("VAR") for _, kind, default in unmatched)


@pytest.mark.parametrize(
    ("changed", "accepted"),
    [
        (lambda a, b=1, *, c=2, d=3: 0, True),
        (lambda a=0, b=1, c=2: 0, True),
        (lambda a, b=1, *, c=2, d: 0, False),
        (lambda b=1, a=0, *, c=2: 0, False),
        (lambda a, b=5, *, c=2: 0, False),
        (lambda a, /, b=1, *, c=2: 0, False),
        (lambda a, b=1: 0, False),
    ],
)
def test_the_comparison_tells_an_addition_from_a_break(changed, accepted):
    old = recording.parameters(lambda a, b=1, *, c=2: 0)
    assert accepts_every_call(recording.parameters(changed), old) is accepted


@each_release
def test_names_keep_their_parameters_values_and_bases(release):
    now, objects = recording.api()["names"], recording.public_objects()
    for name, old in released(release, "names").items():
        assert name in now
        assert now[name].get("value") == old.get("value"), name
        assert set(now[name].get("caught_as", ())) >= set(old.get("caught_as", ())), name
        # Those of special methods and enums are the interpreter's, and differ between its versions.
        is_interpreters = name.endswith("__") or isinstance(objects[name], enum.EnumType)
        if old.get("parameters") is not None and not is_interpreters:
            wanted = [[*p[:2], NEW_DEFAULTS.get((name, p[0]), p[2])] for p in old["parameters"]]
            assert accepts_every_call(now[name]["parameters"], wanted), name


@each_release
def test_no_class_changes_its_truth_value(release):
    old = released(release, "names")
    gained = [name.rpartition(".") for name in recording.api()["names"].keys() - old.keys()]
    assert not [g for g in gained if g[0] in old and g[2] in ("__len__", "__bool__")]


@each_release
def test_the_pxd_keeps_every_declaration(release):
    def declarations(path):
        return set(re.findall(r"^cdef .*(?:\n +.*)*", path.read_text(), re.MULTILINE))

    old = declarations(release / "core.pxd.txt")
    assert old and old <= declarations(recording.PACKAGE / "_core.pxd")


@each_release
def test_modules_that_are_already_compiled_find_their_functions(release):
    assert released(release, "c_functions").items() <= recording.c_functions().items()


@each_release
def test_the_command_keeps_its_flags(release):
    for command, flags in released(release, "flags").items():
        assert set(flags) <= set(recording.flags(*command.split()))
