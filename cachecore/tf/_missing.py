"""What to use in the place of a name that TensorFlow has and this package lacks."""

import sys
from functools import partial
from typing import NoReturn

import numpy as np

from cachecore.data import _missing
from cachecore.data._failures import as_unignorable, is_unignorable

_REAL_OPS = "or keep TensorFlow for that step, as the manual's tf-data.md shows"

# For any name of a namespace that has no advice of its own.
GENERAL = {
    "tf": f"tensors are NumPy's arrays, so use NumPy, {_REAL_OPS}",
    "tf.audio": "use SciPy or soundfile",
    "tf.data": "see the names in the manual's tf-data.md",
    "tf.data.experimental": "see the names in the manual's tf-data.md",
    "tf.dtypes": "use NumPy's dtypes",
    "tf.image": f"use NumPy or Pillow, {_REAL_OPS}",
    "tf.io": f"use Python's own modules or NumPy, {_REAL_OPS}",
    "tf.keras": "use `import keras`, and give `fit` a Dataset's `as_keras()`",
    "tf.keras.preprocessing": "use `keras.preprocessing`",
    "tf.keras.utils": "use `keras.utils`",
    "tf.math": "use NumPy",
    "tf.random": "use ds.random_map, whose function gets a NumPy Generator",
    "tf.signal": "use np.fft or scipy.signal",
    "tf.strings": "use the methods of bytes, or of the str that text.decode() gives",
}

_BY_ADVICE = {
    "use Python's `if`": "tf.cond tf.case tf.switch_case",
    "use a Python loop": "tf.while_loop tf.map_fn tf.vectorized_map tf.TensorArray",
    "use Python's `print`": "tf.print",
    "use Python's `assert`": "tf.Assert tf.assert_equal tf.debugging",
    "use a tuple, with None for a size that is unknown": "tf.TensorShape",
    "use np.dtype": "tf.DType tf.as_dtype",
    "use ml_dtypes.bfloat16": "tf.bfloat16",
    "use a dict": "tf.lookup",
    "use np.flip": "tf.reverse",
    "use np.ndim": "tf.rank",
    "use slices, as in x[1:3]": "tf.slice tf.strided_slice",
    "use x[mask]": "tf.boolean_mask",
    "use list(x), after np.moveaxis for another axis than the first": "tf.unstack",
    "use np.full": "tf.fill",
    "use np.copy": "tf.identity",
    "use jax.tree or keras.tree": "tf.nest",
    "leave it out, since a VarLenFeature gives dense arrays": "tf.sparse tf.SparseTensor",
    "use Dataset.from_generator for the rows, and ds.padded_batch": "tf.ragged tf.RaggedTensor",
    "use tf.io.serialize_example({name: value}) for an Example, and an iterator's state_dict() "
    "for a checkpoint": "tf.train",
    "leave it out, since pipelines run on the CPU and take no device": "tf.config tf.device",
    "use ds.shard(num_shards, index)": "tf.distribute",
    "use your framework for the model": "tf.nn tf.GradientTape tf.Variable tf.Module",
    "use open, os, glob or fsspec": "tf.io.gfile tf.io.write_file",
    "use Dataset.list_files": "tf.io.matching_files tf.io.match_filenames_once",
    "use parse_single_sequence_example before ds.padded_batch": "tf.io.parse_sequence_example",
    "use tf.io.VarLenFeature": "tf.io.RaggedFeature tf.io.SparseFeature",
    "use tf.io.decode_image": "tf.io.decode_bmp tf.io.decode_gif tf.io.decode_webp "
    "tf.image.decode_bmp tf.image.decode_gif tf.image.decode_webp",
    "use tf.shape of the decoded image": "tf.io.extract_jpeg_shape tf.image.extract_jpeg_shape",
    "use Pillow's Image.save": "tf.io.encode_jpeg tf.io.encode_png "
    "tf.image.encode_jpeg tf.image.encode_png",
    "use np.rot90": "tf.image.rot90",
    "use the decoder's `channels`": "tf.image.rgb_to_grayscale tf.image.grayscale_to_rgb",
    "use tf.random.uniform for the window": "tf.image.sample_distorted_bounding_box",
    "use `len`": "tf.strings.length",
    "use sep.join(parts)": "tf.strings.reduce_join",
    "use re.fullmatch": "tf.strings.regex_full_match",
    "use Dataset.list_files, and the folder in each path for its label": (
        "tf.keras.utils.text_dataset_from_directory tf.keras.utils.audio_dataset_from_directory"
    ),
}
ADVICE = {name: advice for advice, names in _BY_ADVICE.items() for name in names.split()}
for _owner in ("data", "data.experimental"):
    ADVICE |= {f"tf.{_owner}.{name}": it for name, it in _missing.ADVICE[_owner].items()}
_AS_IN_NUMPY = "zeros_like ones_like size tile repeat split roll sort argsort cumsum linspace"
ADVICE |= {f"tf.{name}": f"use np.{name}" for name in _AS_IN_NUMPY.split()}

# For the attributes that TensorFlow's tensors, shapes and dtypes have, and NumPy's lack.
_ATTRIBUTES = {
    "numpy": "leave out `.numpy()`",
    "set_shape": "leave it out, or use x = tf.ensure_shape(x, shape)",
    "get_shape": "use x.shape",
    "as_list": "use list(x.shape)",
    "to_tensor": "make the rows before `batch`, and use ds.padded_batch",
}


def explain_misuse(error: Exception) -> None:
    """Marks a function's error if it came of taking one of NumPy's values for a tensor.

    That strikes every element alike, so `ignore_errors` would leave none.
    """
    if isinstance(error, AttributeError):
        if not isinstance(error.obj, np.ndarray | np.generic | np.dtype | tuple | bytes):
            return
        advice = _ATTRIBUTES.get(error.name or "", "use NumPy's attributes")
    elif any(kind.__name__ == "UFuncTypeError" for kind in type(error).__mro__):
        advice = "use tf.cast first, since `x /= y` and the like keep the dtype"
    else:
        return
    if not is_unignorable(error):
        as_unignorable(error).add_note(f"in cachecore.tf, tensors are NumPy's values: {advice}")


def _refuse(namespace: str, name: str) -> NoReturn:
    advice = ADVICE.get(f"{namespace}.{name}", GENERAL[namespace])
    if name.startswith("stateless_"):
        advice = "use the op without `stateless_`, which in a pipeline is repeatable too"
    # TensorFlow would fail as it traces, so `ignore_errors` must not hide this.
    raise as_unignorable(AttributeError(f"cachecore has no {namespace}.{name}: {advice}"))


def explain_missing_names() -> None:
    """Gives each namespace a `__getattr__`. A type checker that saw one would allow any name."""
    for namespace in GENERAL:
        vars(sys.modules[f"cachecore.{namespace}"])["__getattr__"] = partial(_refuse, namespace)
