"""The cores and memory that this process may really use, inside a container too."""

import functools
import math
import os
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")


@functools.cache
def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [math.ceil(int(quota) / int(period)) for _, (quota, period) in _limits("cpu.max")]
    return min([allowed or 1, *quotas])


def free_memory() -> int:
    room = [int(psutil.virtual_memory().available)]
    for group, (limit,) in _limits("memory.max"):
        # The rest of what a group holds is file cache, which the kernel gives up on demand.
        held = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        room.append(int(limit) - int(held["anon"]) - int(held["shmem"]))
    return min(room)


def _limits(name: str) -> list[tuple[Path, list[str]]]:
    """The cgroup v2 limits of one kind that are set on this process or a group above it."""
    membership = Path("/proc/self/cgroup")
    lines = membership.read_text().splitlines() if membership.exists() else []
    own = Path(next((line[4:] for line in lines if line.startswith("0::/")), ""))
    files = [_CGROUPS / group / name for group in (own, *own.parents)]
    limits = [(file.parent, file.read_text().split()) for file in files if file.exists()]
    return [(group, words) for group, words in limits if words[0] != "max"]
