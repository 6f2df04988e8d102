"""The programs of `programs.py` give what they gave on TensorFlow."""

import pytest
from dataset.porting import programs
from dataset.porting.programs import OURS, TUTORIALS

RECORDED = programs.recorded()
NAMES = list(programs.stages(OURS))


def test_every_recording_is_compared():
    assert list(RECORDED) == NAMES + [program.__name__ for program in TUTORIALS]


@pytest.mark.parametrize("name", NAMES)
def test_stage_has_tensorflows_cardinality_spec_and_elements(name):
    assert programs.run_stage(programs.stages(OURS)[name]) == RECORDED[name]


@pytest.mark.parametrize("program", TUTORIALS, ids=lambda program: program.__name__)
def test_program_ports_by_its_import(program):
    assert programs.run_tutorial(program, OURS) == RECORDED[program.__name__]
