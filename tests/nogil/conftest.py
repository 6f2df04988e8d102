"""Compiles Cython code against whichever cachecore the tests import."""

import importlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import RELEASES, child_environment

HERE = Path(__file__).parent
CYTHONIZE = ["-m", "Cython.Build.Cythonize", "--inplace"]
# A setup.py that imports cachecore needs the sanitizer's library, and the compiler must not get it.
SETUP_WITH_PRELOAD = [
    "-c",
    "import os, runpy; os.environ['LD_PRELOAD'] = ''; runpy.run_path('setup.py')",
]


def _python(arguments, folder, **variables):
    """Runs Python in `folder`, where it finds that folder's modules and our cachecore."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        env={**child_environment(folder), **variables},
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _build(arguments, folder, preload=""):
    """Compiles quickly rather than well, and with the sanitizers that cachecore was built with."""
    pytest.importorskip("Cython")
    pytest.importorskip("setuptools")
    sanitizers = os.environ.get("CACHECORE_SANITIZE")
    flags = f"-O0 -g1 -fsanitize={sanitizers}" if sanitizers else "-O0 -g0"
    _python(arguments, folder, CFLAGS=flags, CXXFLAGS=flags, LD_PRELOAD=preload)


@pytest.fixture(scope="session")
def python_in():
    return _python


@pytest.fixture(scope="session")
def driver_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    for name in ("api_driver.pyx", "pinner.pxi"):
        shutil.copy(HERE / name, folder)
    _build([*CYTHONIZE, "api_driver.pyx"], folder)
    return folder


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def folder_of_released_client(request, tmp_path):
    """Has released_client.pyx, compiled with only a release's .pxd in sight."""
    package = tmp_path / "cachecore"
    package.mkdir()
    (package / "__init__.py").touch()
    shutil.copy(request.param / "core.pxd.txt", package / "_core.pxd")
    shutil.copy(HERE / "released_client.pyx", tmp_path)
    _build([*CYTHONIZE, "released_client.pyx"], tmp_path)
    shutil.rmtree(package)
    return tmp_path


def _build_example(name, folder, setup=("setup.py",), preload=""):
    project = shutil.copytree(HERE.parents[1] / "examples" / name, folder / "project")
    _build([*setup, "build", "--build-lib", folder, "--build-temp", "temp"], project, preload)
    return folder


@pytest.fixture(scope="session")
def example_folder(tmp_path_factory):
    return _build_example("fft_plans", tmp_path_factory.mktemp("example"))


def _import_from(folder, name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return importlib.import_module(name)


@pytest.fixture(scope="session")
def manual(tmp_path_factory):
    """The Cython blocks of the manual, as one module."""
    folder = tmp_path_factory.mktemp("manual")
    pages = "".join(page.read_text("utf-8") for page in sorted(HERE.parents[1].glob("docs/*/*.md")))
    blocks = re.findall(r"^```cython\n(.*?)^```", pages, re.DOTALL | re.MULTILINE)
    (folder / "manual.pyx").write_text("\n".join(blocks), encoding="utf-8")
    _build([*CYTHONIZE, "manual.pyx"], folder)
    return _import_from(folder, "manual")


@pytest.fixture(scope="session")
def api(driver_folder):
    return _import_from(driver_folder, "api_driver")


@pytest.fixture(scope="session")
def example(example_folder):
    return _import_from(example_folder, "fft_plans")


@pytest.fixture(scope="session")
def smoothing(tmp_path_factory):
    pytest.importorskip("pybind11")
    folder, preload = tmp_path_factory.mktemp("smoothing"), os.environ.get("LD_PRELOAD", "")
    _build_example("native_threads", folder, SETUP_WITH_PRELOAD, preload)
    return _import_from(folder, "smoothing")
