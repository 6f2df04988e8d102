"""Cython finds cachecore's .pxd on sys.path. There is no header to include or library to link."""

import sys

from Cython.Build import cythonize
from setuptools import Extension, setup

# Apple's compiler has no OpenMP, so there prange runs on one thread.
compile_flags = {"win32": ["/openmp"], "darwin": []}.get(sys.platform, ["-fopenmp"])

extension = Extension(
    "fft_plans._batch",
    ["src/fft_plans/_batch.pyx"],
    extra_compile_args=compile_flags,
    extra_link_args=[] if sys.platform == "win32" else compile_flags,
)
setup(ext_modules=cythonize([extension]))
