"""cachecore.h compiles cleanly everywhere that it claims to, and reaches the right functions."""

import ctypes
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import native_api
import pytest

import cachecore
from cachecore import _core

SOURCES = sorted(Path(__file__).with_name("header").glob("*.c"))
PLAIN = {**os.environ, "LD_PRELOAD": ""}  # Without a sanitizer's runtime.
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Wundef", "-Werror"]
C, CXX = ["-x", "c", "-std=c99"], ["-x", "c++", "-std=c++17"]
LIMITED = [] if sysconfig.get_config_var("Py_GIL_DISABLED") else ["-DPy_LIMITED_API=0x030B0000"]

USE = """
import cachecore, header_user as user
assert user.use_native(cachecore.NativeCache()) == (9, 42, 1, 0, 1)
with cachecore.NativeCache() as closed:
    pass
assert user.use_native(closed) is True

disposed = []
segment, constants = cachecore.OpSegment(dispose=disposed.append), cachecore.TensorHandleCache()
segment.add_hold("session")
assert user.use_objects(segment, constants, "session", "node", 1.5) == (1.5, 21)
assert disposed == [1.5] and constants.lookup(1.5, "node", None, "session") is user
try:
    user.use_native(segment)
except TypeError as error:
    print(error)
"""


def compile_with(compiler, *arguments, include=None, **options):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    paths = [f"-I{include or cachecore.get_include()}", "-isystem", sysconfig.get_path("include")]
    command = [compiler, *STRICT, *paths, *arguments]
    return subprocess.run(command, env=PLAIN, capture_output=True, text=True, **options)


def build_module(folder, compiler, flags, include=None):
    output = ["-shared", "-fPIC", "-o", folder / "header_user.so"]
    done = compile_with(compiler, *flags, *SOURCES, *output, include=include)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("flags", [C, CXX, C + LIMITED], ids=["C99", "C++17", "limited API"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_module_of_two_files_imports_once_and_calls_everything(
    python_in, tmp_path, compiler, flags
):
    build_module(tmp_path, compiler, [*flags, "-fno-exceptions"])
    assert "must be a NativeCache" in python_in(["-c", USE], tmp_path)


@pytest.mark.parametrize(
    ("call", "compiles"),
    [
        ("cc_unref(native, ref)", True),
        ("cc_unref(native, pin)", False),
        ("cc_release(native, pin)", False),
        ("cc_value(ref)", False),
    ],
)
def test_the_compiler_keeps_pointers_and_python_objects_apart(call, compiles):
    source = f"""#include <cachecore.h>
        extern cc_native *native; extern cc_ref *ref; extern cc_pin *pin;
        void f(void) {{ {call}; }}"""
    assert (compile_with("gcc", *C, "-fsyntax-only", "-", input=source).returncode == 0) is compiles


@pytest.mark.parametrize(
    ("version", "first", "message"),
    [
        (10**6, "", "needs version 1000000"),
        (1, "import cachecore; del cachecore._core._C_API", "installed has 0"),
        (1, "import sys; sys.modules['cachecore'] = None", "cachecore"),
    ],
    ids=["older", "without a C API", "missing"],
)
def test_a_cachecore_that_is_too_old_is_an_import_error(
    python_in, tmp_path, version, first, message
):
    header = Path(cachecore.get_include(), "cachecore.h").read_text()
    (tmp_path / "cachecore.h").write_text(re.sub(r"(?<=API_VERSION )\d+", str(version), header))
    build_module(tmp_path, "gcc", C, include=tmp_path)
    program = f"{first}\ntry: import header_user\nexcept ImportError as error: print(error)"
    assert message in python_in(["-c", program], tmp_path)


VERSION_1 = """native_of get_or_build find pointer unref erase cache_of session_key kernel_key
    constant_key key_free insert drain acquire value release add_hold remove_hold"""


def test_the_capsule_keeps_the_order_that_compiled_modules_rely_on():
    functions = [native_api.address_in(_core.__pyx_capi__[f"cc_{n}"]) for n in VERSION_1.split()]
    words = (ctypes.c_size_t * (1 + len(functions))).from_address(
        native_api.address_in(_core._C_API)
    )
    assert words[0] >= 1 and words[1:] == functions
