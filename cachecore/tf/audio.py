"""Decoding WAV files."""

import operator
import struct
from typing import Any, NamedTuple

import numpy as np

from cachecore.errors import InvalidArgumentError
from cachecore.tf._ops import ops_of
from cachecore.tf._tensors import one_text

__all__ = ["decode_wav"]

_CHUNK = struct.Struct("<4sI")
_FORMAT = struct.Struct("<HHIIHH")  # its code, channels, rate, bytes a second and a frame, bits
_PCM, _EXTENSIBLE = 1, 0xFFFE
_SUBFORMAT_AT = 24  # where an extensible format has its real code
_STEP = np.float32(1 / 2**15)


class DecodeWav(NamedTuple):
    """What `decode_wav` returns."""

    audio: Any
    sample_rate: Any


def _chunks(content: bytes) -> tuple[memoryview, memoryview]:
    """The format and the samples."""
    if content[:4] != b"RIFF" or content[8:12] != b"WAVE":
        raise InvalidArgumentError(f"the content is no WAV file, and starts with {content[:12]!r}")
    found, at = {}, 12
    while at + _CHUNK.size <= len(content) and not (b"fmt " in found and b"data" in found):
        name, size = _CHUNK.unpack_from(content, at)
        at += _CHUNK.size
        if size > len(content) - at:
            raise InvalidArgumentError(
                f"the file is cut short: its chunk {name!r} has {len(content) - at} of {size} bytes"
            )
        found[name] = memoryview(content)[at : at + size]
        at += size + size % 2
    if len(found.get(b"fmt ", b"")) < _FORMAT.size or b"data" not in found:
        raise InvalidArgumentError("the file lacks its format or its samples")
    return found[b"fmt "], found[b"data"]


@ops_of("tf.audio")
def decode_wav(
    contents: Any, desired_channels: int = -1, desired_samples: int = -1, name: str | None = None
) -> Any:
    """The `audio` of a WAV file, as float32 from -1 up to 1, and its `sample_rate`.

    Parameters
    ----------
    contents : bytes
        A file with 16-bit integer samples.
    desired_channels : int, default -1
        Keeps so many channels, or repeats the last. -1 is as many as there are.
    desired_samples : int, default -1
        Cuts the sound to so many samples, or fills it up with silence. -1 leaves it as it is.
    name : str, optional
        A label for errors.

    Returns
    -------
    tuple
        A tensor of `[samples, channels]`, and an int32.

    Raises
    ------
    InvalidArgumentError
        If the file is damaged, cut short, or has samples of another kind.
    """
    format, samples = _chunks(one_text(contents, "contents"))
    code, channels, rate, _, frame_bytes, bits = _FORMAT.unpack_from(format)
    if code == _EXTENSIBLE:
        code = int.from_bytes(format[_SUBFORMAT_AT : _SUBFORMAT_AT + 2], "little")
    if (code, bits) != (_PCM, 16):
        raise InvalidArgumentError(
            f"only 16-bit PCM is read, and this has {bits} bits in format {code}: use soundfile"
        )
    if not channels or frame_bytes != 2 * channels or not 0 < rate < 2**31:
        raise InvalidArgumentError("the file's format is damaged")
    length, width = operator.index(desired_samples), operator.index(desired_channels)
    if min(length, width) < -1:
        raise InvalidArgumentError("desired_channels and desired_samples must be -1 or more")
    frames = np.frombuffer(samples, "<i2", len(samples) // frame_bytes * channels)
    frames = frames.reshape(-1, channels)[: None if length < 0 else length]
    if width not in (-1, channels):
        frames = frames[:, np.minimum(np.arange(width), channels - 1)]
    audio = np.zeros((max(length, len(frames)), frames.shape[1]), np.float32)
    audio[: len(frames)] = frames
    audio *= _STEP
    return DecodeWav(audio, np.int32(rate))
