"""How many processors this process may use."""

import contextlib
import functools
import itertools
import math
import os
from pathlib import Path, PurePosixPath


def processors() -> int:
    """Those that it may run on. Only this number may decide an order of elements."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_processors() -> int:
    """The same, but no more than a container's quota pays for."""
    return math.ceil(min(processors(), cpu_quota()))


@functools.cache
def cpu_quota(root: Path = Path("/")) -> float:
    """The least quota of this process's cgroups and their ancestors, in processors, or infinity."""
    quota = math.inf
    with contextlib.suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text(encoding="utf-8").splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            # Inside a container, its own group is often mounted in the place of the root.
            group = PurePosixPath(path.lstrip("/"))
            # Version 1 names its mount for the controllers, but not always as they are listed.
            mounts = {controllers, "cpu", "cpu,cpuacct", "cpuacct,cpu"} if controllers else {""}
            for mount, folder in itertools.product(mounts, (group, *group.parents)):
                quota = min(quota, _quota_of(root / "sys/fs/cgroup" / mount / folder))
    return quota


def _quota_of(group: Path) -> float:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # version 2, version 1
        with contextlib.suppress(OSError, ValueError):  # No limit is "max", or -1.
            text = " ".join((group / name).read_text(encoding="ascii") for name in names)
            allowed, period = map(int, text.split())
            if allowed > 0 and period > 0:
                return allowed / period
    return math.inf
