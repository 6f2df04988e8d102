"""Keeps a forked child from waiting for an import that a thread of its parent had begun.

Most of the package is imported on first use, on any thread, so that can coincide with a fork.
Python leaves such a module locked in the child for good.
"""

import os
import sys
import threading


def _abandon_unfinished_imports() -> None:
    # It leaves what an exception in the middle of each would have left. Other packages are not ours
    # to run twice.
    locks = getattr(sys.modules.get("_frozen_importlib"), "_module_locks", {})
    for name, reference in list(locks.items()):
        package = name.partition(".")[0]
        is_ours = package == "cachecore" or package in sys.stdlib_module_names
        if is_ours and getattr(reference(), "owner", None) != threading.get_ident():
            locks.pop(name, None)
            if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
                del sys.modules[name]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_unfinished_imports)
