import pytest
from library_support import assert_keyed_apart

from cachecore import memoize

tokenizers = pytest.importorskip("tokenizers")
transformers = pytest.importorskip("transformers", exc_type=ImportError)
pytest.importorskip("torch")


@pytest.fixture(scope="module")
def tokenize():
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "a": 1, "b": 2}, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer)


def test_the_ids_and_the_offsets_count(tokenize):
    assert_keyed_apart(
        lambda: [
            tokenize(text, return_tensors=tensors)
            for text in ("a b", "b a", "a  b")
            for tensors in (None, "np", "pt")
        ]
    )


def test_each_caller_gets_tensors_of_its_own(tokenize):
    cached = memoize(copy=True)(lambda text: tokenize(text, return_tensors="pt"))
    for _ in range(3):
        output = cached("a b")
        assert (output.input_ids.tolist(), output.word_ids()) == ([[1, 2]], [0, 1])
        output.pop("input_ids").zero_()


def test_a_model_s_output_keeps_its_items_and_attributes_one(tokenize):
    make = transformers.modeling_outputs.BaseModelOutput
    ids = tokenize("a b", return_tensors="pt").input_ids
    output = memoize(copy=True)(lambda: make(last_hidden_state=ids))()
    assert type(output) is make
    assert output.last_hidden_state is output["last_hidden_state"] is output[0] is not ids
