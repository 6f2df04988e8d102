"""`live.py`, in a process of its own."""

import importlib.util

import pytest
from support import run_script
from tf.sample_files import needs_codecs


@pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="needs tensorflow")
def test_ops_agree_with_a_running_tensorflow():
    needs_codecs()
    script = "from tf import live; live.run(seed=1, rounds=12); print('agreed')"
    assert "agreed" in run_script(script, quiet=False)
