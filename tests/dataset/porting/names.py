"""Describes `tf.data`, or ours. As a script, it records TensorFlow's:

PYTHONPATH=tests python tests/dataset/porting/names.py
"""

import enum
import inspect
import json

from support import FIXTURES

RECORDING = FIXTURES / "porting" / "names.json"


def public(owner):
    return [name for name in dir(owner) if not name.startswith("_")]


def parameters(value):
    """[name, kind, default] for each; the members of an enum; or None for anything else."""
    if isinstance(value, enum.EnumType):
        return [[member.name, member.value] for member in value]
    if not inspect.isfunction(value) and not inspect.ismethod(value):
        return None
    listed = inspect.signature(value).parameters.values()
    return [[p.name, p.kind.name, repr(p.default)] for p in listed]


def settings(group):
    """The dotted names of all that can be set."""
    for name in public(group):
        value = getattr(group, name)
        if type(value).__name__.endswith("Options"):
            yield from (f"{name}.{inner}" for inner in settings(value))
        elif not callable(value):
            yield name


def owners(data):
    return {"data": data, "data.Dataset": data.Dataset, "data.experimental": data.experimental}


def describe(data):
    found = {
        f"{prefix}.{name}": parameters(getattr(owner, name))
        for prefix, owner in owners(data).items()
        for name in public(owner)
    }
    return {**found, "options": list(settings(data.Options()))}


def recorded():
    return json.loads(RECORDING.read_text())


def record(path, results):
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in results.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    import tensorflow as tf

    record(RECORDING, describe(tf.data))
