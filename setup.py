"""Builds the extensions. docs/internals/contributing.md explains the environment's switches."""

import hashlib
import os
import re
import runpy
import sys
from pathlib import Path

import Cython
import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SANITIZERS = os.environ.get("CACHECORE_SANITIZE", "")
COVERAGE = os.environ.get("CACHECORE_COVERAGE") == "1"

# An extension is one C file, so the link-time optimization of some Pythons only doubles the work.
compile_flags = [] if sys.platform == "win32" else ["-O2", "-g0", "-fno-lto", "-fvisibility=hidden"]
link_flags = []
if SANITIZERS:
    link_flags = [f"-fsanitize={SANITIZERS}", "-fno-sanitize-recover=undefined"]
    compile_flags += [*link_flags, "-O1", "-g1", "-fno-omit-frame-pointer"]
if COVERAGE:
    # gcov, because Cython's own line tracing would run Python under the engine's locks.
    link_flags += ["--coverage"]
    compile_flags += ["--coverage", "-O0"]
# setuptools compares times and not flags, so each kind of build needs a folder of its own.
build_folder = str(Path("build", SANITIZERS, "coverage" if COVERAGE else ""))

# By path, since the package can't be imported before it is built.
source_digest = runpy.run_path("cachecore/_checkout.py")["source_digest"]


def inputs_digest(source: Path) -> str:
    """Of all that decides the C which Cython writes for it."""
    text = source.read_text("utf-8")
    borrowed = [source.parent / name for name in re.findall(r'^include "(\.\./.*)"', text, re.M)]
    # The C that Cython writes from one NumPy's declarations needs that NumPy's headers.
    versions = Cython.__version__, numpy.__version__ if "cimport numpy" in text else ""
    contents = [path.read_bytes() for path in (Path(__file__), *borrowed)]
    return hashlib.sha256(repr((source_digest(source), versions, contents)).encode()).hexdigest()


def extension(source: Path) -> Extension:
    built_from, generated = inputs_digest(source), source.with_suffix(".c")
    module = Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        include_dirs=["cachecore/_engine/include", numpy.get_include()],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION"),
            ("CACHECORE_SOURCE_DIGEST", f'"{source_digest(source)}"'),
            ("CACHECORE_BUILT_FROM", f'"{built_from}"'),
        ],
        extra_compile_args=compile_flags,
        extra_link_args=link_flags,
    )
    # Cython lists the macros atop the C that it writes. It would go by times, which can miss a
    # change, and by which its own files are new each time that pip installs it.
    if generated.exists() and built_from.encode() in generated.read_bytes():
        module.sources = [generated.as_posix()]
        return module
    [compiled] = cythonize(
        [module],
        force=True,
        compiler_directives={
            "language_level": 3,
            "binding": True,
            "auto_pickle": False,
            "freethreading_compatible": True,
        },
    )
    return compiled


class BuildBesideSources(build_ext):
    """Leaves a copy of each extension in the checkout: Python started there imports that."""

    def run(self) -> None:
        super().run()
        if not self.inplace:
            self.copy_extensions_to_source()


setup(
    ext_modules=[extension(source) for source in sorted(Path("cachecore").rglob("*.pyx"))],
    cmdclass={"build_ext": BuildBesideSources},
    options={"build": {"build_base": build_folder}, "build_ext": {"parallel": os.cpu_count()}},
)
