"""A module that was compiled against an earlier release runs on this one."""

PROGRAM = """
import cachecore, released_client

segment = cachecore.OpSegment(dispose=lambda kernel: print("disposed"))
released_client.use_segment(segment)
released_client.use_constants(cachecore.TensorHandleCache())
"""


def test_it_imports_and_each_function_works(folder_of_released_client, python_in):
    output = python_in(["-c", PROGRAM], folder_of_released_client)
    assert output.split() == ["True", "kernel", "True", "disposed", "one"]
