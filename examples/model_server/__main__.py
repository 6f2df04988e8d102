"""Serves the ONNX models of a folder over HTTP, under a memory budget.

    pip install -r examples/model_server/requirements.txt
    python examples/model_server models --samples --budget-mib 3

docs/guides/models.md explains it.
"""

import argparse
import ctypes
import logging
import math
import platform
from pathlib import Path

import uvicorn
from app import create_app
from models import ModelFolder

MAX_CONNECTIONS = 1000  # Each request that is running a model has a thread, so this bounds those.


def positive(text: str) -> float:
    if not 0 < (number := float(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"must be a number above 0, not {text}")
    return number


def give_freed_memory_back() -> None:
    """Otherwise glibc keeps the memory of unloaded models, up to several times the budget."""
    if platform.libc_ver()[0] == "glibc":
        m_mmap_threshold = -3  # A block of this size or more goes to the system when it is freed.
        ctypes.CDLL(None).mallopt(m_mmap_threshold, 2**20)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="model_server",
        description=__doc__.splitlines()[0],
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("folder", type=Path, help="holds each model as NAME.onnx")
    add("--samples", action="store_true", help="first write three small models into the folder")
    add("--budget-mib", type=positive, default=1024, help="memory for all models together")
    add("--idle-seconds", type=positive, default=600, help="unload a model unused for so long")
    add("--timeout", type=positive, default=30, help="seconds to wait for, load and run a model")
    add("--host", default="127.0.0.1", help="whoever reaches it may run and reload models")
    add("--port", type=int, default=8000, help="0 picks a free one")
    args = parser.parse_args()

    if args.samples:
        from samples import write_samples

        write_samples(args.folder)
    if not args.folder.is_dir():
        parser.error(f"{args.folder} is not a folder; --samples would make it")

    give_freed_memory_back()
    logging.basicConfig(level=logging.INFO, format="%(levelname)-9s %(message)s")
    app = create_app(
        ModelFolder(args.folder),
        max_bytes=int(args.budget_mib * 2**20),
        idle_seconds=args.idle_seconds,
        timeout=args.timeout,
    )
    uvicorn.run(
        app,
        host=args.host,
        port=args.port,
        limit_concurrency=MAX_CONNECTIONS,
        # Without it, one stalled client would keep the lifespan from closing the pool.
        timeout_graceful_shutdown=math.ceil(args.timeout) + 1,
    )


if __name__ == "__main__":
    main()
