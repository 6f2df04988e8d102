"""Runs examples/elastic_training.py, which starts torchrun twice and downloads a tokenizer."""

import importlib.util
import re

import pytest
from marks import needs_signals
from support import TESTS, run_script

NEEDS = ["torch", "tokenizers", "huggingface_hub"]


@pytest.mark.skipif(not all(map(importlib.util.find_spec, NEEDS)), reason=f"needs {NEEDS}")
@needs_signals
@pytest.mark.timeout(400)
def test_three_ranks_finish_what_two_began_and_each_row_is_seen_once():
    script = (TESTS.parent / "examples" / "elastic_training.py").read_text("utf-8")
    *lines, rows, losses = run_script(script, timeout=380, quiet=False).splitlines()
    assert lines == [
        "2 ranks begin after step 0",
        "rank 1 is killed after step 6",
        "3 ranks begin after step 4",
    ]
    assert int(re.match(r"(\d+) rows were trained on once each", rows)[1]) > 6 * 6
    first, last = map(float, re.findall(r"[\d.]+", losses))
    assert last < first - 1
