"""Builds the extensions. docs/internals/contributing.md explains the environment's switches."""

import os
import runpy
import sys
from pathlib import Path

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


def extension(source: Path) -> Extension:
    digest, generated = source_digest(source), source.with_suffix(".c")
    # The C that Cython writes from one NumPy's declarations needs that NumPy's headers.
    uses_numpy = "cimport numpy" in source.read_text("utf-8")
    built_from = f"{digest}_numpy_{numpy.__version__ if uses_numpy else 'any'}_"
    module = Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        include_dirs=["cachecore/_engine/include", numpy.get_include()],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION"),
            ("CACHECORE_SOURCE_DIGEST", f'"{digest}"'),
            ("CACHECORE_BUILT_FROM", built_from),
        ],
        extra_compile_args=compile_flags,
        extra_link_args=link_flags,
    )
    [compiled] = cythonize(
        [module],
        # Cython lists the macros atop the C that it writes. Times alone can miss a change.
        force=not (generated.exists() and built_from.encode() in generated.read_bytes()),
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
