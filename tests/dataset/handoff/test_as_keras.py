"""Dataset.as_keras. Keras has one backend for each process, so the checks are in keras_runs.py."""

import importlib.util
from pathlib import Path

import pytest
from support import run_script


@pytest.mark.timeout(400)
@pytest.mark.parametrize("backend", ["torch", "jax", "tensorflow"])
def test_keras_fits_evaluates_and_predicts(backend, monkeypatch):
    if not all(map(importlib.util.find_spec, ["keras", backend])):
        pytest.skip(f"needs keras and {backend}")
    monkeypatch.setenv("KERAS_BACKEND", backend)
    script = Path(__file__).with_name("keras_runs.py").read_text("utf-8")
    assert run_script(script, timeout=380, quiet=False).split() == [backend]
