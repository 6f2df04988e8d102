"""Embeds every paragraph of a folder of text files with all-MiniLM-L6-v2.

A batched lookup sends the model only the paragraphs that it has not seen. The model is leased from
a KernelPool, and a Dataset puts paragraphs of like length together, so that little work goes into
padding. Requests that arrive together are gathered into one batch, and with --store the vectors
outlive the process.

    pip install onnxruntime "tokenizers>=1" huggingface_hub
    python examples/embedding_service.py FOLDER --output vectors.npz
    python examples/embedding_service.py FOLDER --store .cache   # a second run embeds nothing
    python examples/embedding_service.py FOLDER --clients 64     # who ask for one text at a time
    python examples/embedding_service.py FOLDER --check   # beside no lookups, and a plain loop
    python examples/embedding_service.py FOLDER --dask    # needs dask[distributed]
"""

import argparse
import contextlib
import functools
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import Progress
from tokenizers import Tokenizer

from cachecore import KernelPool, Stats, memoize
from cachecore.data import Dataset

MODEL = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384
REQUEST_SIZE = 512  # paragraphs
BUCKET_TOKENS = 8  # lengths within a batch differ by less than this
BATCH_TOKENS = 512
TOLERANCE = 1e-4
SUFFIXES = (".txt", ".md", ".rst")

Array = NDArray[Any]


def read_paragraphs(folder: Path) -> dict[str, str]:
    """Each paragraph by a name such as `notes/a.txt:3`."""
    paragraphs = {}
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() in SUFFIXES and path.is_file():
            try:
                text = path.read_text(encoding="utf-8-sig")
            except (OSError, UnicodeDecodeError) as error:
                sys.exit(f"cannot read {path} as UTF-8 text: {error}")
            blocks = filter(None, (" ".join(block.split()) for block in re.split(r"\n\s*\n", text)))
            for number, block in enumerate(blocks, 1):
                paragraphs[f"{path.relative_to(folder).as_posix()}:{number}"] = block
    return paragraphs


def load_model(path: str, threads: int = 1) -> Any:
    """One thread to a call by default, since the pipeline makes several calls at once."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def run_model(model: Any, ids: Array, mask: Array) -> Array:
    """A unit vector for each row: the mean over its real tokens."""
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    (tokens,) = model.run(None, inputs)
    sums = np.einsum("btd,bt->bd", tokens, mask.astype(np.float32))
    vectors: Array = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return vectors


def embed_batch(
    models: KernelPool[str, Any], path: str, rows: Array, ids: Array, mask: Array
) -> tuple[Array, Array]:
    with models.lease(path) as model:
        return rows, run_model(model, ids, mask)


class Service:
    def __init__(self, workers: int, store: Path | None) -> None:
        self.workers, self.calls = workers, 0
        self.model_path = hf_hub_download(MODEL, "onnx/model.onnx")
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
        self.models: KernelPool[str, Any] = KernelPool(load_model, name="models")
        self.executor: Executor | None = None
        # It gives a list, and `compute` gets only the texts that are new, each of them once.
        self.embed = memoize(
            100_000,
            name="vectors",
            batched=True,
            max_batch=REQUEST_SIZE,
            max_wait=0.005,
            store=store,
            version=MODEL if store else None,  # The same model always gives the same vectors.
            ignore=["service"],
        )(lambda texts, service=self: service.compute(texts))

    def encode(self, text: str) -> Array:
        """The text's first 128 tokens, which is where the model's tokenizer stops."""
        return np.array(self.tokenizer.encode(text, padding=None).ids, np.int64)

    def compute(self, texts: list[str]) -> Array:
        """A vector for each text."""
        self.calls += 1
        vectors = np.empty((len(texts), DIMENSIONS), np.float32)
        for rows, batch in self.pipeline(texts):
            vectors[rows] = batch
        return vectors

    def serve_singly(self, clients: int, texts: list[str]) -> list[Array]:
        """As a server does for so many clients, each of whom asks for one text at a time."""
        with ThreadPoolExecutor(clients) as pool:
            return list(pool.map(lambda text: self.embed([text])[0], texts))

    def pipeline(self, texts: list[str]) -> Dataset:
        """Pairs of row numbers and their vectors, batch by batch, in no particular order."""
        return (
            Dataset.from_iterable(texts)
            .map(self.encode)
            .enumerate()
            .map(lambda row, ids: (row, ids, np.ones_like(ids)))
            .group_by_window(
                key_func=lambda row, ids, mask: len(ids) // BUCKET_TOKENS,
                reduce_func=lambda bucket, window: window.padded_batch(len(window)),
                window_size_func=lambda bucket: BATCH_TOKENS // ((bucket + 1) * BUCKET_TOKENS),
            )
            .map(
                # The pool travels as its settings, and each worker process keeps one of its own.
                functools.partial(embed_batch, self.models, self.model_path),
                num_parallel_calls=self.workers,
                deterministic=False,
                executor=self.executor,
            )
        )

    def embed_plainly(self, model: Any, texts: list[str]) -> list[Array]:
        """The same without cachecore: one text at a time, on the model's own threads."""
        rows = [self.encode(text)[np.newaxis] for text in texts]
        return [run_model(model, ids, np.ones_like(ids))[0] for ids in rows]


def collect(label: str, embed: Callable[[list[str]], Iterable[Array]], texts: list[str]) -> Array:
    """The texts' vectors, asked for one request at a time. Prints how long that took."""
    vectors: list[Array] = []
    console = Console(stderr=True)
    began = time.perf_counter()
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        for start in progress.track(range(0, len(texts), REQUEST_SIZE), description=label):
            vectors.extend(embed(texts[start : start + REQUEST_SIZE]))
    print(f"{label}: {len(texts)} paragraphs in {time.perf_counter() - began:.2f} s")
    return np.stack(vectors)


@contextlib.contextmanager
def dask_client(workers: int) -> Iterator[Any]:
    try:
        import distributed
    except ImportError:
        sys.exit("--dask needs Dask: pip install 'dask[distributed]'")
    cluster = distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.ERROR,
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help=f"searched for {', '.join(SUFFIXES)} files")
    parser.add_argument("--output", type=Path, help="an .npz file for the names and vectors")
    parser.add_argument("--workers", type=int, default=min(os.cpu_count() or 1, 8))
    parser.add_argument("--store", type=Path, help="a folder that keeps the vectors")
    parser.add_argument("--clients", type=int, default=0, help="ask for one text at a time")
    parser.add_argument("--dask", action="store_true", help="use processes of a local Dask cluster")
    parser.add_argument("--check", action="store_true", help="compare with two other ways")
    arguments = parser.parse_args()
    if not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is not a folder")
    if arguments.output and not arguments.output.parent.is_dir():
        parser.error(f"{arguments.output.parent} is not a folder")
    if arguments.workers < 1 or arguments.clients < 0:
        parser.error("--workers and --clients must be at least 1")
    return arguments


def check(service: Service, texts: list[str], vectors: Array) -> None:
    model = load_model(service.model_path, service.workers)
    others = [
        collect("no lookups", service.compute, texts),
        collect("plain loop", functools.partial(service.embed_plainly, model), texts),
    ]
    difference = max(np.abs(vectors - other).max() for other in others)
    print(f"largest difference: {difference:.1e}")
    if not difference <= TOLERANCE:
        sys.exit("the vectors differ")


def main() -> None:
    arguments = parse_arguments()
    paragraphs = read_paragraphs(arguments.folder)
    if not paragraphs:
        sys.exit(f"{arguments.folder} has no text in {', '.join(SUFFIXES)} files")
    texts = list(paragraphs.values())
    service = Service(arguments.workers, arguments.store)

    with service.models as models, contextlib.ExitStack() as stack:
        client = stack.enter_context(dask_client(arguments.workers)) if arguments.dask else None
        service.executor = client and client.get_executor()
        singly = functools.partial(service.serve_singly, arguments.clients)
        embed = singly if arguments.clients else service.embed
        vectors = collect("Dask" if client else "threads", embed, texts)
        print(f"calls of the pipeline: {service.calls}")
        if arguments.output:
            np.savez(arguments.output, names=list(paragraphs), vectors=vectors)
        if arguments.check:
            check(service, texts, vectors)
        pools = client.run(KernelPool.stats, models).values() if client else [models.stats()]

    for name, stats in ("models", sum(pools, Stats())), ("vectors", service.embed.stats()):
        print(f"{name}: hits {stats.hits}, misses {stats.misses}, entries {stats.entries}")


if __name__ == "__main__":
    main()
