"""Ops on text, each for one string or a tensor of them."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from cachecore.errors import InvalidArgumentError
from cachecore.tf import _kernels, _patterns
from cachecore.tf._ops import ops_of
from cachecore.tf._tensors import FLOAT32, as_dtype, objects, of_kind, one_text
from cachecore.tf._text import decoded, encoded

__all__ = ["join", "lower", "regex_replace", "split", "strip", "to_number"]

_op = ops_of("tf.strings")


def _for_each(function: Callable[[bytes], Any], input: Any) -> Any:
    if isinstance(input, bytes):
        return function(input)
    texts = of_kind(input, "O", "input")
    return objects(list(map(function, texts.flat)), texts.shape)


@_op
def split(input: Any, sep: Any = None, maxsplit: int = -1, name: str | None = None) -> Any:
    """The parts of a string, as a 1-D tensor. Several strings give an array of such tensors.

    Parameters
    ----------
    input : bytes, or tensor of them
        What to split.
    sep : str, optional
        By default any run of ASCII's white space, with no empty parts.
    maxsplit : int, default -1
        If it is not negative, the most cuts to make.
    name : str, optional
        A label for errors.

    Examples
    --------
    >>> tf.strings.split("photos/cat/1.jpg", "/")[-2] == "cat"
    True
    """
    separator, most = None if sep is None else one_text(sep, "sep"), operator.index(maxsplit)

    def parts_of(text: bytes) -> Any:
        parts = text.split(separator or None, most) if most else [text]
        # After its last cut at white space, TensorFlow gives the rest even if that is empty.
        return objects([*parts, b""] if not separator and len(parts) == most else parts)

    return _for_each(parts_of, input)


@_op
def strip(input: Any, name: str | None = None) -> Any:
    """The text without ASCII's white space at its ends.

    Parameters
    ----------
    input : bytes, or tensor of them
        The text.
    name : str, optional
        A label for errors.
    """
    return _for_each(bytes.strip, input)


@_op
def lower(input: Any, encoding: str = "", name: str | None = None) -> Any:
    """The text in small letters: ASCII's, or with the encoding "utf-8" all.

    Parameters
    ----------
    input : bytes, or tensor of them
        The text.
    encoding : {"", "utf-8"}
        Which letters count.
    name : str, optional
        A label for errors.
    """
    if encoding not in ("", "utf-8"):
        raise InvalidArgumentError(f"encoding must be '' or 'utf-8', not {encoding!r}")
    if not encoding:
        return _for_each(bytes.lower, input)
    return _for_each(lambda text: text.decode(errors="replace").lower().encode(), input)


@_op
def join(inputs: Any, separator: Any = "", name: str | None = None) -> Any:
    """The strings of several tensors, joined place by place. A single one joins in everywhere.

    Parameters
    ----------
    inputs : list of tensors
        Text, each of one shape or a single string.
    separator : str, default ''
        What goes between them.
    name : str, optional
        A label for errors.
    """
    parts = [of_kind(part, "O", "each of inputs") for part in inputs]
    shapes = {part.shape for part in parts if part.ndim}
    if len(shapes) > 1 or not parts:
        raise InvalidArgumentError(f"inputs must be tensors of one shape, not {sorted(shapes)}")
    shape, between = shapes.pop() if shapes else (), one_text(separator, "separator")
    rows = zip(*(np.broadcast_to(part, shape).flat for part in parts), strict=True)
    return objects(list(map(between.join, rows)), shape)


@_op
def to_number(input: Any, out_type: Any = FLOAT32, name: str | None = None) -> Any:
    """The decimal numbers that the strings spell, as float32, float64, int32 or int64.

    Parameters
    ----------
    input : bytes, or tensor of them
        The text.
    out_type : dtype, default float32
        That of the result.
    name : str, optional
        A label for errors.
    """
    texts, dtype = of_kind(input, "O", "input"), as_dtype(out_type, "out_type")
    return _kernels.to_numbers(texts.ravel().tolist(), dtype).reshape(texts.shape)


@_op
def regex_replace(
    input: Any, pattern: Any, rewrite: Any, replace_global: bool = True, name: str | None = None
) -> Any:
    r"""The text with the matches of a regular expression replaced.

    Parameters
    ----------
    input : bytes, or tensor of them
        Text in UTF-8.
    pattern : str
        In RE2's syntax, without its Unicode classes such as `\pL`. `\w` and the like are ASCII's.
    rewrite : str
        What takes a match's place. `\1` to `\9` are its groups, and `\0` is all of it.
    replace_global : bool, default True
        With False, only the first match is replaced.
    name : str, optional
        A label for errors.

    Examples
    --------
    >>> tf.strings.regex_replace("Hi, you!", "([[:punct:]])", r" \1")
    b'Hi , you !'
    """
    regex = _patterns.compiled(decoded(one_text(pattern, "pattern")))
    template = decoded(one_text(rewrite, "rewrite"))
    return _for_each(
        lambda text: encoded(_patterns.replaced(decoded(text), regex, template, replace_global)),
        input,
    )
