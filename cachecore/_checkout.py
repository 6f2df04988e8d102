"""Keeps a checkout from running extensions that were built from other sources than its own.

setup.py compiles a digest of each extension's sources into it, and the package looks for that
digest before it loads anything. An installed package has no Cython sources, and skips all this.
"""

import hashlib
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

_COMPILED = (".pyx", ".pxd", ".pxi", ".h")
_ADVICE = (
    "Run `pip install .` in the checkout, or `pip install -e .` if that is how it is installed"
)


def sources_of(module: Path) -> list[Path]:
    """The C and Cython beside a .pyx file and below it, short of folders with their own."""
    sources = []
    for path in sorted(module.parent.iterdir()):
        if path.suffix in _COMPILED:
            sources.append(path)
        elif path.is_dir() and not any(path.glob("*.pyx")):
            sources += sorted(part for part in path.rglob("*") if part.suffix in _COMPILED)
    return sources


def source_digest(module: Path) -> str:
    return hashlib.sha256(b"\0".join(map(Path.read_bytes, sources_of(module)))).hexdigest()


def check_extensions() -> None:
    """Raises ImportError unless each extension is there, and built from the present sources."""
    for module in sorted(Path(__file__).parent.rglob("*.pyx")):
        binary = module.with_suffix(EXTENSION_SUFFIXES[0])
        if not binary.exists():
            raise ImportError(f"{module} has not been built for this Python. {_ADVICE}")
        if source_digest(module).encode() not in binary.read_bytes():
            raise ImportError(f"{binary} is stale: its sources have changed. {_ADVICE}")
