"""Builds the extensions. docs/contributing.md explains the switches in the environment."""

import os
import sys
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

SANITIZERS = os.environ.get("CACHECORE_SANITIZE", "")
COVERAGE = os.environ.get("CACHECORE_COVERAGE") == "1"

compile_flags = [] if sys.platform == "win32" else ["-O2", "-g0", "-fvisibility=hidden"]
link_flags = []
macros: list[tuple[str, str | None]] = [("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")]
if SANITIZERS:
    link_flags = [f"-fsanitize={SANITIZERS}", "-fno-sanitize-recover=undefined"]
    compile_flags += [*link_flags, "-O1", "-g1", "-fno-omit-frame-pointer"]
if COVERAGE:
    # gcov, because Cython's own line tracing would run Python under the engine's locks.
    link_flags += ["--coverage"]
    compile_flags += ["--coverage", "-O0"]
# setuptools compares times and not flags, so each kind of build needs a folder of its own.
build_folder = str(Path("build", SANITIZERS, "coverage" if COVERAGE else ""))

extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        include_dirs=["cachecore/_engine", numpy.get_include()],
        depends=[header.as_posix() for header in Path("cachecore").rglob("*.h")],
        define_macros=macros,
        extra_compile_args=compile_flags,
        extra_link_args=link_flags,
    )
    for source in sorted(Path("cachecore").rglob("*.pyx"))
]

setup(
    ext_modules=cythonize(
        extensions,
        compiler_directives={
            "language_level": 3,
            "binding": True,
            "auto_pickle": False,
            "freethreading_compatible": True,
        },
    ),
    options={"build": {"build_base": build_folder}, "build_ext": {"parallel": os.cpu_count()}},
)
