"""What this process has: its release, and the cores and memory that it may really use."""

import functools
import math
import os
import zlib
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_RUN_BY_WORKERS = "graphs", "protocols", "runtime", "cluster", "learning"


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


@functools.cache
def release() -> str:
    """With a checksum of what workers run, since two commits may have one version."""
    from importlib import metadata

    root = Path(__file__).parents[1]
    files = (path for name in _RUN_BY_WORKERS for path in sorted((root / name).rglob("*.py")))
    checksum = zlib.crc32("".join(path.read_text("utf-8") for path in files).encode())
    return f"beliefmesh {metadata.version('beliefmesh')} (source {checksum:08x})"


def _limits(name: str) -> list[tuple[Path, list[str]]]:
    """The cgroup v2 limits of one kind that are set on this process or a group above it."""
    membership = Path("/proc/self/cgroup")
    lines = membership.read_text().splitlines() if membership.exists() else []
    own = Path(next((line[4:] for line in lines if line.startswith("0::/")), ""))
    files = [_CGROUPS / group / name for group in (own, *own.parents)]
    limits = [(file.parent, file.read_text().split()) for file in files if file.exists()]
    return [(group, words) for group, words in limits if words[0] != "max"]
