"""The versions of installed distributions."""

import functools
import importlib.metadata
import sys


@functools.cache  # What a process has loaded stays as it is, whatever is installed meanwhile.
def version_of(package: str) -> str | None:
    """For the name of a top-level package. None for one that no distribution has."""
    if package in sys.stdlib_module_names or package in ("cachecore", "", "None"):
        return None
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        # `packages_distributions` would take seconds where many are installed.
        found = {
            f"{it.name} {it.version}"
            for it in importlib.metadata.distributions()
            if _provides(it, package)
        }
        return ", ".join(sorted(found)) or None


def _provides(distribution: importlib.metadata.Distribution, package: str) -> bool:
    files = f"\n{distribution.read_text('RECORD')}"
    listed = (distribution.read_text("top_level.txt") or "").split()
    return package in listed or f"\n{package}/" in files or f"\n{package}." in files
