"""nogil threads pin, release and drop holds while Python threads write, close and collect."""

from pathlib import Path

import pytest
from marks import needs_fork

SCENARIOS = Path(__file__).with_name("nogil_stress.py")


@pytest.mark.parametrize("seed", range(3))
def test_every_value_is_disposed_once_and_never_under_a_pin(python_in, driver_folder, seed):
    assert "values in" in python_in([SCENARIOS, "stress", seed], driver_folder)


@needs_fork
def test_a_child_forked_among_pinning_threads_can_use_the_caches(python_in, driver_folder):
    assert "children" in python_in([SCENARIOS, "fork", 0], driver_folder)
