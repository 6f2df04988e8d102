"""The compiler needs the folder of cachecore.h. There is no library to link."""

from pybind11.setup_helpers import Pybind11Extension
from setuptools import setup

import cachecore

extension = Pybind11Extension(
    "smoothing", ["smoothing.cpp"], include_dirs=[cachecore.get_include()], cxx_std=17
)
setup(ext_modules=[extension])
