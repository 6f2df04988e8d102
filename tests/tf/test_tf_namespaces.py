"""Every name is documented and on the porting page, and any other says what to use."""

import doctest
import inspect
import pickle
import re

import numpy as np
import pytest
from support import TESTS, run_script
from tf import record

from cachecore import data, tf
from cachecore.tf import _missing

NAMES = record.our_names()
DOCUMENTED = [name for name in NAMES if inspect.isroutine(record.find(tf, name))]


def described_in(text):
    entries = text.partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    return set(re.findall(r"\w+", " ".join(re.findall(r"^\S[^:\n]*", entries, re.MULTILINE))))


def test_nothing_else_imports_it_and_it_loads_no_codec_or_framework():
    run_script("""
        import sys, cachecore.data
        assert "cachecore.tf" not in sys.modules
        from cachecore import tf
        assert not {"PIL", "simplejpeg", "keras", "tensorflow"} & sys.modules.keys()
    """)


def test_every_op_has_a_docstring_whose_examples_run_and_pickles_by_name():
    for name in [*DOCUMENTED, "tf.data.Dataset"]:
        value, report = record.find(tf, name), []
        assert inspect.getdoc(value) and pickle.loads(pickle.dumps(value)) is value, name
        if name in DOCUMENTED:
            assert set(inspect.signature(value).parameters) <= described_in(
                inspect.getdoc(value)
            ), name
        scope = {"tf": tf, "np": np}
        examples = doctest.DocTestParser().get_doctest(inspect.getdoc(value), scope, name, None, 0)
        doctest.DocTestRunner(verbose=False).run(examples, out=report.append)
        assert report == []


def test_the_porting_page_has_every_name_and_no_other():
    page = (TESTS.parent / "docs" / "coming-from" / "tf-data.md").read_text("utf-8")
    section = page.partition("\n## The ops\n")[2].partition("\n## ")[0]
    listed = {
        f"{space}.{name}"
        for spaces, names in re.findall(r"^\| (`tf.*?) \| (.*) \|$", section, re.MULTILINE)
        for space in re.findall(r"`([\w.]+)`", spaces)
        for name in re.findall(r"`(\w+)`", names)
    }
    assert listed | set(record.NAMESPACES[1:]) == set(NAMES)


@pytest.mark.parametrize("space", _missing.GENERAL)
def test_any_other_name_says_what_to_use(space):
    advised = [name for name in _missing.ADVICE if name.rpartition(".")[0] == space]
    for name in [f"{space}.unheard_of", f"{space}.stateless_uniform", *advised]:
        with pytest.raises(AttributeError, match=rf"^cachecore has no {name}: (use|see|leave|ten)"):
            record.find(tf, name)


def test_aliases_are_the_same_objects():
    for aliases, home in ((tf.dtypes, tf), (tf.keras.preprocessing, tf.keras.utils)):
        assert all(getattr(aliases, name) is getattr(home, name) for name in aliases.__all__)


def test_data_has_all_that_it_has_in_tensorflow_and_in_cachecore():
    ours_alone = {"Profile", "StageProfile", "TensorSpec", "io", "numpy_function"}
    assert set(tf.data.__all__) == set(data.__all__) - ours_alone
    assert all(hasattr(tf.data.experimental, name) for name in data.experimental.__all__)
    for source in (tf.data.experimental.Counter, tf.data.experimental.RandomDataset):
        assert next(iter(source())).dtype == tf.int64


def test_every_method_that_takes_a_function_converts_for_it():
    for name, method in inspect.getmembers(data.Dataset, inspect.isfunction):
        parameters = inspect.signature(method).parameters
        if name not in ("apply", "save") and any(
            re.search("_func$|_fn$|predicate", it) for it in parameters
        ):
            assert name in vars(tf.data.Dataset)


def test_a_spec_takes_the_name_of_the_string_dtype():
    assert tf.TensorSpec([], "string") == tf.TensorSpec([], tf.string)
