"""The shapes that Keras's TensorFlow backend has to be told before it reads any batch.

It takes a size for fixed unless some sample batches differ in it. Leaving all sizes open won't do,
since layers are built from them. So we open those that are known to vary, with one more sample.
"""

from typing import Any

import keras
import numpy as np

from cachecore.data._stages import inference
from cachecore.data._stages.stage import Stage
from cachecore.data._state.layout import in_order
from cachecore.errors import InvalidArgumentError

_PADDING = ("padded_batch", "bucket_by_sequence_length")


def samples_for_shapes(batches: list[Any], root: Stage, model: Any) -> list[Any]:
    if batches:
        leaves = keras.tree.flatten(batches[0])
        shapes = [leaf.shape if isinstance(leaf, np.ndarray) else () for leaf in leaves]
        # What is as long as a sequence, along the same axis, goes with it: labels, masks, weights.
        varying = _varying(batches[0], leaves, root, model)
        wider = [
            np.broadcast_to(
                np.zeros((), leaf.dtype),
                [n + ((axis, n) in varying) for axis, n in enumerate(shape)],
            )
            if shape
            else leaf
            for leaf, shape in zip(leaves, shapes, strict=True)
        ]
        batches = [*batches, keras.tree.pack_sequence_as(batches[0], wider)]
    return [keras.tree.map_structure(_text_as_tensor, batch) for batch in batches]


def _varying(batch: Any, leaves: list[Any], root: Stage, model: Any) -> set[tuple[int, int]]:
    """Pairs of an axis and its size in this batch."""
    inputs = keras.tree.flatten(batch[0] if isinstance(batch, tuple) else batch)
    declared = getattr(model, "inputs", None) if getattr(model, "built", False) else None
    if declared and len(declared) == len(inputs):
        return {
            (axis, size)
            for leaf, each in zip(inputs, declared, strict=True)
            for axis, (size, fixed) in enumerate(zip(np.shape(leaf), each.shape, strict=False))
            if fixed is None
        }
    spec = inference.derived_spec(root)
    if spec is not NotImplemented:
        shapes = [getattr(each, "shape", None) or () for each in keras.tree.flatten(spec)]
    elif any(stage.operation in _PADDING for stage in in_order(root)):
        shapes = [(None, None)] * len(leaves)
    else:
        return set()
    # The last axis of floats is the features, for whose number a new layer has to be built.
    return {
        (axis, size)
        for leaf, shape in zip(inputs, shapes, strict=False)
        if isinstance(leaf, np.ndarray)
        for axis, (size, fixed) in enumerate(zip(leaf.shape, shape, strict=False))
        if fixed is None and (axis < leaf.ndim - 1 or leaf.dtype.kind != "f")
    }


def _text_as_tensor(leaf: Any) -> Any:
    if not (isinstance(leaf, np.ndarray) and leaf.dtype.kind in "OSUT"):
        return leaf
    import tensorflow as tf

    return tf.zeros(leaf.shape, tf.string)


def check_shapes(batch: Any, signature: Any) -> Any:
    for leaf, spec in zip(keras.tree.flatten(batch), keras.tree.flatten(signature), strict=False):
        if isinstance(leaf, np.ndarray) and not spec.shape.is_compatible_with(leaf.shape):
            raise InvalidArgumentError(
                f"a batch has the shape {leaf.shape}, and TensorFlow was told {spec.shape} from "
                "the first ones: start the model with keras.Input, with None for a size that "
                "varies, or pad to one size with padded_shapes"
            )
    return batch
