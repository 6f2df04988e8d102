"""How a model is found, sized, loaded, run and closed. The pool calls all of it on threads."""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

from cachecore import errors

logger = logging.getLogger("model_server")

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
# For each type of input, its dtype and the JSON values that it takes.
INPUT_TYPES: dict[str, tuple[str, set[type]]] = {
    "tensor(float)": ("float32", {int, float}),
    "tensor(double)": ("float64", {int, float}),
    "tensor(int32)": ("int32", {int}),
    "tensor(int64)": ("int64", {int}),
    "tensor(bool)": ("bool", {bool}),
}


class Model:
    """An onnxruntime session, which any number of threads may run at a time."""

    def __init__(self, name: str, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The requests are what runs in parallel.
        options.enable_cpu_mem_arena = False  # It would keep the largest request's memory.
        self.name = name
        self.size = path.stat().st_size
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.input_types = {node.name: node.type for node in self.session.get_inputs()}
        self.output_names = [node.name for node in self.session.get_outputs()]
        logger.info("loaded %s", name)

    def predict(self, inputs: dict[str, Any], run: onnxruntime.RunOptions) -> dict[str, Any]:
        if inputs.keys() != self.input_types.keys():
            raise errors.InvalidArgumentError(f"{self.name!r} takes {list(self.input_types)}")
        arrays = {key: to_array(key, inputs[key], kind) for key, kind in self.input_types.items()}
        try:
            outputs = self.session.run(self.output_names, arrays, run)
        except (InvalidArgument, Fail) as error:
            error.__traceback__ = None  # It refers to the session, which `close` has to free.
            raise errors.InvalidArgumentError(f"{self.name!r} can't run on this: {error}") from None
        lists = [np.asarray(output).tolist() for output in outputs]  # Some are lists of dicts.
        return dict(zip(self.output_names, lists, strict=True))

    def close(self) -> None:
        del self.session  # It has no `close`, and is freed with its last reference.
        logger.info("unloaded %s", self.name)


class ModelFolder:
    """The files NAME.onnx of one folder."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def find(self, name: str) -> Path:
        """The file for a name, which comes from a request and so can be anything."""
        if NAME.fullmatch(name):
            try:
                path = (self.root / f"{name}.onnx").resolve(strict=True)  # It follows symlinks.
                if path.is_relative_to(self.root) and path.is_file():
                    return path
            except (OSError, RuntimeError):  # Before Python 3.13, a loop of links is the latter.
                pass
        raise errors.NotFoundError(f"there is no model {name!r}")

    def estimate(self, name: str) -> int:
        """The most bytes that a load needs, for weights that are read and then copied."""
        return 2 * self.find(name).stat().st_size

    def load(self, name: str) -> Model:
        path = self.find(name)
        try:
            return Model(name, path)
        except Exception as error:  # onnxruntime's errors have no base class of their own.
            logger.error("can't load %s: %s", name, error)  # It has paths, so no client gets it.
            raise errors.DataLossError(f"{name!r} can't be loaded: see the server's log") from None


def to_array(key: str, value: Any, kind: str) -> NDArray[Any]:
    """Convert nested lists, and refuse what NumPy would change silently, such as 1.5 to an int."""
    if kind not in INPUT_TYPES:
        raise errors.UnimplementedError(f"input {key!r} is a {kind}, which this server can't read")
    dtype, accepted = INPUT_TYPES[kind]
    try:
        items = np.array(value, dtype=object)
        if set(map(type, items.ravel())) <= accepted:
            with np.errstate(over="raise"):
                return items.astype(dtype)
    except (ValueError, ArithmeticError):
        pass
    raise errors.InvalidArgumentError(f"input {key!r} must be a rectangular array of {dtype}")
