"""Facts about this machine and process. Some are known only on Linux."""

import os
import platform
from pathlib import Path


def _proc_entry(file: str, key: str) -> str | None:
    path = Path("/proc", file)
    lines = path.read_text().splitlines() if path.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(key)), None)


def processor() -> str:
    return _proc_entry("cpuinfo", "model name") or platform.machine()


def allowed_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def keep_to_cores(count: int) -> None:
    """The one thread limit that every library obeys."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def peak_memory() -> int | None:
    """Most bytes ever resident. getrusage would count the parent's as well."""
    entry = _proc_entry("self/status", "VmHWM")
    return int(entry.split()[0]) * 1024 if entry else None
