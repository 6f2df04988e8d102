"""All that is public has a docstring, editors show the same as `help()`, and the examples run."""

import ast
import collections
import doctest
import enum
import importlib
import inspect
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from release import recording

import cachecore
from cachecore._memoize import protocols
from cachecore.data import Dataset

pytest.importorskip("prometheus_client")

# Left out are constants, which can have no docstring, and special methods, which syntax calls.
PUBLIC = {
    name: value
    for name, value in recording.public_objects().items()
    if not (isinstance(value, int | str | enum.Enum) or inspect.ismodule(value))
    and not name.endswith("__")
}
# This one is an attribute of each wrapper, and not of their class.
PUBLIC["cachecore:lru_cache().cache_parameters"] = cachecore.lru_cache(abs).cache_parameters
# To an editor, what a decorator returns is one of these.
PROTOCOLS = {
    "cachecore:memoize()": protocols.Memoized,
    "cachecore:lru_cache()": protocols.LruCached,
}
STUBS = sorted(recording.PACKAGE.rglob("*.pyi"))


def text_of(value):
    return inspect.cleandoc(value.__doc__ or "")


def declared_in(parent):
    """The classes and functions in a module or class, by name. Overloads make several of one."""
    found = collections.defaultdict(list)
    for node in parent.body:
        if isinstance(node, ast.If):  # As in `if TYPE_CHECKING:`.
            found |= declared_in(node)
        elif isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            found[node.name].append(node)
    return dict(found)


def parse(path):
    return ast.parse(path.read_text("utf-8"))


def top_level_declarations():
    """What an editor reads for each class and function: the stub if there is one, or the source."""
    found = {}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "cachecore":
            source = Path(module.__file__)
            stub = source.with_name(f"{name.rpartition('.')[2]}.pyi")
            for member, nodes in declared_in(parse(stub if stub.exists() else source)).items():
                if hasattr(module, member):
                    found[getattr(module, member)] = nodes
    return found


DECLARATIONS = top_level_declarations()


def owner_and_member(name):
    module, _, path = name.partition(":")
    owner, _, member = path.partition(".")
    return f"{module}:{owner}", member


def class_and_declarations(owner, *members):
    """The first class in the method resolution order that declares one of the members."""
    for base in owner.__mro__:
        declared = declared_in(DECLARATIONS[base][-1]) if base in DECLARATIONS else {}
        if nodes := [node for member in members for node in declared.get(member, [])]:
            return base, nodes
    return None, []


def declarations_of(name):
    owner, member = owner_and_member(name)
    value = PROTOCOLS.get(owner, PUBLIC[owner])
    return class_and_declarations(value, member)[1] if member else DECLARATIONS[value]


def is_field(value):
    """Whether it is a plain attribute, which the docstring of its class describes."""
    if inspect.isgetsetdescriptor(value):
        return not value.__doc__
    return inspect.isdatadescriptor(value) and not isinstance(value, property)


def described_in(text):
    """The names that have an entry under Parameters or Attributes."""
    sections = re.split(r"^([A-Z][\w ]+)\n-+$", text, flags=re.MULTILINE)
    bodies = dict(zip(sections[1::2], sections[2::2], strict=True))
    entries = bodies.get("Parameters", "") + bodies.get("Attributes", "")
    headings = re.findall(r"^([\w*][\w*, ]*?)(?: : .*)?\n +\S", entries, re.MULTILINE)
    return {name for heading in headings for name in re.findall(r"\w+", heading)}


def parameters_of(name):
    value = PROTOCOLS.get(name, PUBLIC[name])
    if not isinstance(value, type):
        return set(inspect.signature(value).parameters) - {"self"} if callable(value) else set()
    # From the declarations, since a compiled constructor has no signature at run time.
    base, constructors = class_and_declarations(value, "__init__", "__new__")
    if base is not value and base in PUBLIC.values():
        return set()  # The public base class describes them.
    arguments = [
        argument.arg
        for node in constructors
        for argument in [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]
    ]
    return {name for name in arguments if not name.startswith("_")} - {"self", "cls"}


FIELDS = [name for name, value in PUBLIC.items() if is_field(value)]
# Once each, though many can be reached through two modules or several classes.
DOCUMENTED = list({id(PUBLIC[n]): n for n in reversed(PUBLIC) if n not in FIELDS}.values())


@pytest.mark.parametrize("name", DOCUMENTED)
def test_a_public_object_has_a_docstring_that_describes_each_parameter(name):
    text = text_of(PUBLIC[name])
    assert text not in ("", "None")  # `adopt_methods` makes the second out of a missing docstring.
    assert parameters_of(name) - described_in(text) == set()


@pytest.mark.parametrize("name", FIELDS)
def test_a_class_describes_each_of_its_fields(name):
    owner, member = owner_and_member(name)
    assert member in described_in(text_of(PUBLIC[owner]))


@pytest.mark.parametrize("name", [name for name in PUBLIC if name not in FIELDS])
def test_the_declaration_that_an_editor_finds_has_the_runtime_text(name):
    *overloads, last = (ast.get_docstring(node) or "" for node in declarations_of(name))
    assert last == text_of(PUBLIC[name])
    # For an overload without a docstring, editors show that of the implementation.
    assert set(overloads) <= {"", last}


def stale_docstrings(parent, owner):
    for name, nodes in declared_in(parent).items():
        if not name.startswith("__"):
            value = getattr(owner, name)
            if any((ast.get_docstring(node) or "") != text_of(value) for node in nodes):
                yield name
            if isinstance(nodes[-1], ast.ClassDef):
                yield from (f"{name}.{member}" for member in stale_docstrings(nodes[-1], value))


@pytest.mark.parametrize("stub", STUBS, ids=lambda stub: stub.name)
def test_a_stub_has_the_docstrings_of_its_extension(stub):
    name = ".".join(stub.relative_to(recording.PACKAGE.parent).with_suffix("").parts)
    stale = list(stale_docstrings(parse(stub), importlib.import_module(name)))
    assert stale == [], "run .ci/sync_docstrings.py"


@pytest.mark.parametrize("name", [name for name in DOCUMENTED if ">>>" in text_of(PUBLIC[name])])
def test_the_examples_give_what_they_show(name):
    scope = {public: getattr(cachecore, public) for public in cachecore.__all__}
    scope |= {"cachecore": cachecore, "np": np, "Dataset": Dataset}
    examples = doctest.DocTestParser().get_doctest(text_of(PUBLIC[name]), scope, name, None, 0)
    report = []
    outcome = doctest.DocTestRunner(verbose=False).run(examples, out=report.append)
    assert outcome.attempted and not outcome.failed, "".join(report)


PROGRAM = """
from cachecore import EagerContext, KernelPool, OpSegment, lru_cache, memoize
from cachecore.data import Dataset

@memoize
def memoized(x): ...

@lru_cache
def recent(x): ...

"""


@pytest.mark.parametrize(
    "use",
    [
        "KernelPool",
        "KernelPool(str).lease",
        "KernelPool(str).invalidate",
        "OpSegment().find_or_create",
        "OpSegment().close",
        "OpSegment().stats",
        "EagerContext('numpy').constant",
        "memoize",
        "memoized.invalidate",
        "recent.cache_info",
        "Dataset.range(3).batch",
        "Dataset.range(3).make_iterator().close",
    ],
)
def test_hovering_in_an_editor_shows_the_runtime_text(use, tmp_path, monkeypatch):
    jedi = pytest.importorskip("jedi")
    monkeypatch.setattr(jedi.settings, "cache_directory", str(tmp_path))
    project = jedi.Project(tmp_path, added_sys_path=[recording.PACKAGE.parent])
    script = jedi.Script(PROGRAM + use, project=project, environment=jedi.InterpreterEnvironment())
    scope = {}
    exec(PROGRAM, scope)
    expected = text_of(eval(use, scope))
    assert expected
    assert [found.docstring(raw=True) for found in script.help()] == [expected]
