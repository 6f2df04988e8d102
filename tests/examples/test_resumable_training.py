"""Runs examples/resumable_training.py, which kills a process of its own."""

import importlib.util
import sys

import pytest
from support import TESTS, run_script


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
@pytest.mark.timeout(300)
def test_a_killed_run_resumes_and_ends_with_the_same_weights():
    script = (TESTS.parent / "examples" / "resumable_training.py").read_text("utf-8")
    learned, *lines = run_script(script, timeout=280).splitlines()
    assert float(learned.removeprefix("uninterrupted: accuracy ")) > 0.9
    assert lines == [
        f"killed after step 45, with exit status {1 if sys.platform == 'win32' else -9}",
        "resumed after step 40, in epoch 1",
        "the weights are the same, bit for bit",
    ]
