"""How many cores this process may use."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

MOST_THREADS = 1024


def allowed_cores() -> int:
    """The least of the affinity mask, the container's quota and OMP_NUM_THREADS."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        limits.append(int(outermost))
    return min(*limits, container_quota(), MOST_THREADS)


@functools.cache
def container_quota(root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """The tightest CPU quota on this process's control groups and their parents, in whole cores."""
    cores = MOST_THREADS
    for files in _quota_files(root, membership):
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def _quota_files(root: Path, membership: Path) -> Iterator[list[Path]]:
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:
                yield [root / level / "cpu.max"]
            elif "cpu" in controllers.split(","):
                yield [root / "cpu" / level / name for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")]
