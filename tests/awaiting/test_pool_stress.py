import subprocess
import sys
from pathlib import Path

import pytest
from support import child_environment


@pytest.mark.parametrize("first_seed", [0, 8, 16])
def test_the_budget_holds_and_each_kernel_is_disposed_once_and_never_under_a_lease(first_seed):
    if sys.platform != "win32":
        pytest.importorskip("uvloop")
    script = Path(__file__).with_name("pool_stress.py")
    done = subprocess.run(
        [sys.executable, script, *map(str, range(first_seed, first_seed + 8))],
        capture_output=True,
        text=True,
        timeout=280,
        env=child_environment(),
    )
    assert (done.stdout, done.stderr) == ("passed\n", "")
