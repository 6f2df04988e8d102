"""How deeply the default runner's calls are nested on this thread."""

import contextlib
import contextvars
from collections.abc import Iterator

# How many of the runner's calls led to this one, each by submitting the next.
runner_depth = contextvars.ContextVar("cachecore.runner_depth", default=0)


@contextlib.contextmanager
def after_the_call() -> Iterator[None]:
    """For its callbacks: what they submit follows the call, at the same depth.

    Otherwise each link of a chain of callbacks would start a pool.
    """
    token = runner_depth.set(max(0, runner_depth.get() - 1))
    try:
        yield
    finally:
        runner_depth.reset(token)
