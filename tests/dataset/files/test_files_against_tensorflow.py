"""The programs of `programs.py`, with files that each side wrote for the other."""

import copy
import importlib.util
import json

import pytest
from dataset.files import programs
from dataset.files.file_support import list_files
from support import FIXTURES, run_script

from cachecore import data

RECORDED = FIXTURES / "files"
EXPECTED = json.loads((RECORDED / "results.json").read_text())


def where_tensorflow_loses_nothing():
    """Its results, but for a pattern without a match, a carriage return, the mark and `**`."""
    results = copy.deepcopy(EXPECTED)
    results["['g/none', 'g/C']"] = ["InvalidArgumentError"]
    for compression in ("", "GZIP", "ZLIB"):
        texts = results[f"lines {compression}"]
        texts[0][1], texts[5][0] = "b\rc", "a\0b"
    return {name: result for name, result in results.items() if "**" not in name}


def our_results(folder):
    results = programs.run(data, data.io, list_files, folder)
    return {name: result for name, result in results.items() if "**" not in name}


@pytest.fixture
def ours(tmp_path):
    programs.write_records(data.io, data.io.serialize_example, tmp_path)
    return tmp_path


def test_we_read_tensorflows_files_as_it_does():
    assert our_results(RECORDED) == where_tensorflow_loses_nothing()


def test_we_read_our_own_files_the_same_way(ours):
    assert our_results(ours) == where_tensorflow_loses_nothing()


def test_we_frame_records_byte_for_byte_as_tensorflow_does(ours):
    assert (ours / "records.tfrecord").read_bytes() == (RECORDED / "records.tfrecord").read_bytes()


@pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="needs tensorflow")
def test_tensorflow_reads_our_files_as_it_read_its_own(ours):
    script = """
        import json, pathlib, sys
        from dataset.files import programs
        print(json.dumps(programs.run_tensorflow(pathlib.Path(sys.argv[1]), everything=False)))
    """
    results = json.loads(run_script(script, ours, quiet=False))
    assert {"records GZIP", "variable, batch"} < results.keys()
    assert results == {name: EXPECTED[name] for name in results}
