"""What a Hugging Face tokenizer gives for one text, by itself or inside a BatchEncoding."""

import copy
import operator
from typing import Any

import tokenizers

from cachecore._libraries.rules import Rules

# From version 1 on, an encoding has only the first three, and can't be changed.
_FIELDS = (
    *("ids", "type_ids", "attention_mask"),
    *("tokens", "offsets", "word_ids", "sequence_ids", "special_tokens_mask", "overflowing"),
)
_BYTES_AN_ITEM = 12  # Of each field, on average.


def rules(cls: type) -> Rules | None:
    if not issubclass(cls, tokenizers.Encoding):
        return None
    fields = [name for name in _FIELDS if hasattr(cls, name)]

    def weigh(encoding: Any) -> int:
        pieces = [encoding, *getattr(encoding, "overflowing", ())]
        return _BYTES_AN_ITEM * len(fields) * sum(len(piece.ids) for piece in pieces)

    can_change = hasattr(cls, "pad")
    return Rules(
        key=operator.attrgetter(*fields),
        copy=copy.copy if can_change else None,
        is_immutable=not can_change,
        weigh=weigh,
    )
