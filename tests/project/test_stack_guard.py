"""The guard against running off the C stack, as it is compiled for other C libraries."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
HEADERS = HERE.parents[1] / "cachecore/_engine/include"
MAIN_STACK = 4096

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler"
)


def kibibytes_used(folder, platform, *thread_stacks):
    program = folder / "stack_guard"
    options = [f"-D{platform}", f"-I{HEADERS}", "-pthread", "-o", program]
    subprocess.run(["cc", HERE / "stack_guard.c", *options], check=True)
    command = ["sh", "-c", f'ulimit -s {MAIN_STACK} && exec "$@"', "sh", program, *thread_stacks]
    # The environment lies on the main stack, and counts against its limit.
    environment = {"PATH": os.defpath, "A": "a" * 100_000, "B": "b" * 100_000}
    return list(map(int, subprocess.check_output(command, env=environment).split()))


@pytest.mark.parametrize("platform", ["AS_IT_IS", "AS_MUSL", "WITHOUT_PROC"])
def test_recursion_stops_near_the_end_of_each_stack(tmp_path, platform):
    main, small, large = kibibytes_used(tmp_path, platform, "128", "2048")
    assert MAIN_STACK - 400 < main < MAIN_STACK - 280
    assert 64 < small <= 100
    assert 1900 < large < 2000


def test_recursion_stops_within_a_mebibyte_where_the_size_is_unknown(tmp_path):
    assert all(900 < used < 1024 for used in kibibytes_used(tmp_path, "AS_UNKNOWN", "2048"))
