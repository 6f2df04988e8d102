"""Records TensorFlow's results for `op_cases.py` and `programs.py`: `python tests/tf/record.py`."""

import functools
import inspect
import json
import sys
import tempfile
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[1])

from tf import op_cases, programs
from tf.sample_files import FIXTURES

from cachecore import tf as ours
from cachecore.tf import _missing

NAMESPACES = [name for name in _missing.GENERAL if not name.startswith("tf.data")]


def find(tf, name):
    return functools.reduce(getattr, name.split(".")[1:], tf)


def our_names():
    return [f"{space}.{name}" for space in NAMESPACES for name in find(ours, space).__all__]


def parameters(function):
    """Names and defaults, but for the default of `name`, which only labels TensorFlow's graph."""

    def spelled(default):
        return getattr(default, "name", getattr(default, "__name__", repr(default)))

    return ", ".join(
        name if name == "name" or it.default is it.empty else f"{name}={spelled(it.default)}"
        for name, it in inspect.signature(function).parameters.items()
    )


def signatures(tf):
    functions = (name for name in our_names() if inspect.isfunction(find(ours, name)))
    names = (name for name in functions if name not in ("tf.function", "tf.io.serialize_example"))
    return {name: parameters(find(tf, name)) for name in names if ".preprocessing." not in name}


def op_outcomes(tf, seed=0):
    scope = op_cases.inputs(seed)
    return {case: op_cases.outcome(case, tf, scope, it) for case, it in op_cases.TOLERANCES.items()}


def program_results(tf):
    with tempfile.TemporaryDirectory() as folder:
        programs.write_data(Path(folder))
        return {each.__name__: programs.results(each, tf, folder) for each in programs.PROGRAMS}


def recorded(name):
    return json.loads((FIXTURES / f"{name}.json").read_text("utf-8"))


def _write(name, results):
    lines = (f"{json.dumps(key)}: {json.dumps(it, separators=',:')}" for key, it in results.items())
    (FIXTURES / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    import tensorflow

    _write("signatures", signatures(tensorflow))
    _write("ops", op_outcomes(tensorflow))
    _write("programs", program_results(tensorflow))
