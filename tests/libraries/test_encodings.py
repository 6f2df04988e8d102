"""The tokenizers library by itself. CI runs this on both of its major versions."""

import pytest
from library_support import assert_keyed_apart, weight_of

from cachecore import memoize

tokenizers = pytest.importorskip("tokenizers")


@pytest.fixture(scope="module")
def encode():
    model = tokenizers.models.WordLevel({"?": 0, "a": 1, "b": 2}, unk_token="?")
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return (tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer).encode


def test_an_encoding_is_keyed_and_weighed_by_its_tokens(encode):
    assert_keyed_apart(lambda: [encode(text) for text in ("a b", "b a", "a")])
    assert weight_of(encode("a " * 10_000)) > 12 * 10_000


def test_an_encoding_that_was_an_argument_is_stored(encode):
    argument, itself = encode("a b"), memoize(lambda encoding: encoding)
    itself(argument)
    if hasattr(argument, "pad"):
        argument.pad(5)
    assert (list(itself(encode("a b")).ids), itself.stats().hits) == ([1, 2], 1)
