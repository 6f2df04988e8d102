"""Small models to try the server with."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

ROWS = 120_000  # That makes a file of just under 1 MB.


def embedding_model(number: int) -> onnx.ModelProto:
    """A model that looks up `ids` in a table. Row i is [number, i], which shows who answered."""
    table = np.column_stack([np.full(ROWS, number), np.arange(ROWS)]).astype(np.float32)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "ids"], ["vectors"])],
        "embedding",
        inputs=[helper.make_tensor_value_info("ids", TensorProto.INT64, ["batch"])],
        outputs=[helper.make_tensor_value_info("vectors", TensorProto.FLOAT, ["batch", 2])],
        initializer=[numpy_helper.from_array(table, "table")],
    )
    # onnx's default versions are its newest, which onnxruntime may not know yet.
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def write_samples(folder: Path) -> None:
    """Write the models one, two and three. Files that have these names already are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(["one", "two", "three"], start=1):
        if not (path := folder / f"{name}.onnx").exists():
            onnx.save(embedding_model(number), path)
