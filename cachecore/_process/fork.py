"""Getting through a fork, on systems that have one."""

import importlib.util
import os
import sys
from collections.abc import Callable
from typing import Any

Hook = Callable[[], object]


def before_fork(hook: Hook) -> Hook:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=hook)
    return hook


def in_forked_child(hook: Hook) -> Hook:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=hook)
    return hook


def load(name: str) -> Any:
    """Imports a module of ours on first need, which may be while another thread forks.

    `import` would leave the module locked in the child for good. This takes no lock, so threads may
    run the module side by side, and the first to finish wins.
    """
    if name not in sys.modules:
        spec: Any = importlib.util.find_spec(name)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        sys.modules.setdefault(name, module)
    return sys.modules[name]
