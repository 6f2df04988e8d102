"""Importing cachecore from a checkout, where the extensions lie beside their sources."""

import shutil
import subprocess
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest
from support import TESTS

import cachecore

BINARIES = f"*{EXTENSION_SUFFIXES[0]}"


@pytest.fixture
def package(tmp_path):
    """A copy of the sources, with the extensions that are under test."""
    copy, built = tmp_path / "cachecore", Path(cachecore.__file__).parent
    unwanted = shutil.ignore_patterns("*.c", "*.so", "*.pyd", "__pycache__")
    shutil.copytree(TESTS.parent / "cachecore", copy, ignore=unwanted)
    for binary in built.rglob(BINARIES):
        shutil.copy(binary, copy / binary.relative_to(built))
    return copy


def import_beside(package):
    command = [sys.executable, "-c", "import cachecore.data; print(cachecore.__file__)"]
    done = subprocess.run(command, cwd=package.parent, capture_output=True, text=True)
    return (done.stdout + done.stderr).splitlines()[-1]


def test_a_built_checkout_imports_also_after_its_python_changes(package):
    with (package / "errors.py").open("a") as source:
        source.write("# edited\n")
    assert import_beside(package) == str(package / "__init__.py")


@pytest.mark.parametrize(
    "edited", ["*.pyx", "*.pxd", "_engine/*/*.pxi", "**/*.h", "data/_readers/*/*.pxi"]
)
def test_an_extension_whose_sources_have_changed_is_refused(package, edited):
    with next(package.glob(edited)).open("a") as source:
        source.write("\n")
    message = import_beside(package)
    assert message.startswith("ImportError") and "is stale" in message and "pip install" in message


def test_a_checkout_that_was_never_built_says_how_to_build_it(package):
    next(package.glob(BINARIES)).unlink()
    message = import_beside(package)
    assert "_core.pyx has not been built" in message and "pip install ." in message
