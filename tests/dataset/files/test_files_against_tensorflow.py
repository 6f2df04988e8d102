"""The programs of `programs.py`, with files that each side wrote for the other."""

import importlib.util
import json

import pytest
from dataset.files import programs
from dataset.files.file_support import list_files
from support import FIXTURES, run_script

from cachecore import data

RECORDED = FIXTURES / "files"
EXPECTED = json.loads((RECORDED / "results.json").read_text())


@pytest.fixture
def ours(tmp_path):
    programs.write_records(data.io, data.io.serialize_example, tmp_path)
    return tmp_path


def test_we_read_tensorflows_files_as_it_does():
    assert programs.run(data, data.io, list_files, RECORDED) == EXPECTED


def test_we_read_our_own_files_the_same_way(ours):
    assert programs.run(data, data.io, list_files, ours) == EXPECTED


def test_we_frame_records_byte_for_byte_as_tensorflow_does(ours):
    assert (ours / "records.tfrecord").read_bytes() == (RECORDED / "records.tfrecord").read_bytes()


@pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="needs tensorflow")
def test_tensorflow_reads_our_files_as_it_read_its_own(ours):
    script = """
        import json, pathlib, sys
        from dataset.files import programs
        print(json.dumps(programs.run_tensorflow(pathlib.Path(sys.argv[1]), everything=False)))
    """
    results = json.loads(run_script(script, ours, timeout=110, quiet=False))
    assert {"records GZIP", "variable, batch"} < results.keys()
    assert results == {name: EXPECTED[name] for name in results}
