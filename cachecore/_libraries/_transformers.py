"""Hugging Face's fast tokenizers, which set their backend's padding and truncation on each call."""

from typing import Any

from cachecore._libraries.rules import Rules


def rules(cls: type) -> Rules | None:
    return Rules(stable_key=_stable_key) if hasattr(cls, "backend_tokenizer") else None


def _stable_key(tokenizer: Any) -> tuple[Any, ...]:
    backend = tokenizer.backend_tokenizer
    settings = {
        name: value
        for name, value in sorted(vars(tokenizer).items())
        if value is not backend and name != "deprecation_warnings"
    }
    text = backend.to_str()  # In which those two come before the tokens.
    return settings, text[max(0, text.find('"added_tokens"')) :]
