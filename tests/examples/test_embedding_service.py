"""Runs examples/embedding_service.py on the real model, which it downloads once."""

import re
import subprocess
import sys

import numpy as np
import pytest
from support import TESTS, child_environment

pytest.importorskip("onnxruntime")
pytest.importorskip("huggingface_hub")
pytest.importorskip("tokenizers", minversion="1")
pytestmark = pytest.mark.timeout(600)


def run(*arguments):
    script = TESTS.parent / "examples" / "embedding_service.py"
    command = [sys.executable, script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=child_environment())


@pytest.mark.parametrize("mode", ["threads", "Dask"])
def test_vectors_match_a_plain_loop_and_carry_meaning(tmp_path, mode):
    if mode == "Dask":
        pytest.importorskip("distributed")
    pets = "The cat sleeps on the sofa.\n\nA kitten is napping\non the couch.\n"
    (tmp_path / "pets.txt").write_text(pets, encoding="utf-8")
    (tmp_path / "windows.txt").write_text(pets, encoding="utf-8-sig", newline="\r\n")
    rates = ["Interest rates rose again. " * count for count in range(1, 41)]
    (tmp_path / "rates.md").write_text("\n\n".join(rates), encoding="utf-8")
    output = tmp_path / "vectors.npz"

    flags = ["--dask"] if mode == "Dask" else []
    done = run(tmp_path, "--check", "--workers", "2", "--output", output, *flags)

    assert done.returncode == 0, done.stderr
    assert f"{mode}: 44 paragraphs in" in done.stdout
    assert "plain loop: 44 paragraphs in" in done.stdout
    assert "vectors: hits 2, misses 42" in done.stdout
    hits, builds = map(int, re.search(r"models: hits (\d+), misses (\d+)", done.stdout).groups())
    assert hits > 0
    assert 1 <= builds <= (2 if mode == "Dask" else 1)
    with np.load(output) as saved:
        vectors = dict(zip(saved["names"], saved["vectors"], strict=True))
    cat = vectors["pets.txt:1"]
    assert cat @ vectors["windows.txt:1"] == pytest.approx(1, abs=1e-4)
    assert cat @ vectors["pets.txt:2"] > 0.5 > cat @ vectors["rates.md:1"]


def test_single_requests_are_gathered_and_a_second_run_embeds_nothing(tmp_path):
    (tmp_path / "a.txt").write_text("\n\n".join(f"Paragraph {number}." for number in range(200)))
    calls, vectors = [], []
    for flags in ["--clients", "100", "--check"], []:
        output = tmp_path / "vectors.npz"
        done = run(tmp_path, "--store", tmp_path / "store", "--output", output, *flags)
        assert done.returncode == 0, done.stderr
        calls.append(int(re.search(r"calls of the pipeline: (\d+)", done.stdout)[1]))
        with np.load(output) as saved:
            vectors.append(saved["vectors"])
    assert 0 < calls[0] < 200 and calls[1] == 0 and (vectors[0] == vectors[1]).all()


@pytest.mark.parametrize(("content", "words"), [(b" \n", "has no text"), (b"\xff\xfea", "a.txt")])
def test_folder_without_readable_text_gets_one_line(tmp_path, content, words):
    (tmp_path / "a.txt").write_bytes(content)
    done = run(tmp_path)
    assert done.returncode == 1
    assert words in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
