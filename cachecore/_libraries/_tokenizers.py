"""The encodings inside the output of a Hugging Face tokenizer, which compare by identity."""

import copy
import operator

import tokenizers

from cachecore._libraries.rules import Rules

_FIELDS = (
    *("ids", "type_ids", "tokens", "offsets", "word_ids", "sequence_ids"),
    *("special_tokens_mask", "attention_mask", "overflowing"),
)
_BYTES_A_TOKEN = 96  # Its entry in each of those, and its text.


def rules(cls: type) -> Rules | None:
    if not issubclass(cls, tokenizers.Encoding):
        return None
    return Rules(
        key=operator.attrgetter(*_FIELDS),
        unshare=copy.copy,
        weigh=lambda encoding: _BYTES_A_TOKEN * sum(map(len, [encoding, *encoding.overflowing])),
    )
