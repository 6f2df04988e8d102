"""The call of Keras that is under way. It tells an adapter nothing, so its frame is read."""

import sys
from types import FrameType
from typing import Any

import keras

from cachecore.errors import UnimplementedError

# Without one of these, a `fit` that resumes would repeat or lose batches, and nobody would know.
_OF_FIT = {"self", "x", "initial_epoch", "epoch", "steps_per_epoch", "epoch_iterator", "callbacks"}


def unknown_keras() -> UnimplementedError:
    return UnimplementedError(
        f"as_keras() does not know how Keras {keras.__version__} reads its input: "
        "install another Keras 3, or give it a generator of the batches"
    )


def keras_call() -> dict[str, Any]:
    """The variables of the innermost `fit`, `evaluate` or `predict` of Keras, or none."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        is_of_keras = frame.f_globals.get("__name__", "").startswith("keras.")
        if is_of_keras and (code := frame.f_code).co_name in ("fit", "evaluate", "predict"):
            if code.co_name == "fit" and not {*code.co_varnames, *code.co_cellvars} >= _OF_FIT:
                raise unknown_keras()
            return dict(frame.f_locals)
        frame = frame.f_back
    return {}


def steps_per_epoch(call: dict[str, Any]) -> int:
    """Those that a `fit` really makes, or 0 if an epoch is a pass."""
    at_once: int = call["self"].steps_per_execution
    steps: int = call["steps_per_epoch"] or 0
    return -(-steps // at_once) * at_once


def set_steps(call: dict[str, Any], steps: int) -> None:
    """For the epoch of `fit` that is beginning, and the later ones."""
    call["epoch_iterator"].steps_per_epoch = steps


def forget_length(call: dict[str, Any]) -> None:
    """Between two epochs. Keras takes the first of an unknown length for the length of all."""
    call["epoch_iterator"].reset()
    for callback in call["callbacks"].callbacks:
        if isinstance(callback, keras.callbacks.ProgbarLogger):
            callback.target = None
