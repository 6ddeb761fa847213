"""Where shards are to run, and how much memory a job may use there."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from . import machine
from .options import Options
from .threads import ThreadTransport
from .transport import Recipe, Transport

# A Ray worker process with Numba loaded, before it holds any of the model.
WORKER_BYTES = 300_000_000
_SAFE_SHARE = 0.9
# Asking the system how much is free takes longer than a job that needs less than this.
_SURELY_FREE = 1 << 24


class Site(NamedTuple):
    cores: int  # for each process
    memory: int | None  # a cluster's in all, or None on this machine
    # Given how many workers, and the bytes that their shards will need in all.
    open: Callable[[int, int, Sequence[Recipe]], Transport]


class Allowance(NamedTuple):
    bytes: int
    source: str


def local_site(options: Options) -> Site:
    cores = max(1, machine.cores() // (options.workers or 1))
    return Site(cores, None, lambda _, __, recipes: ThreadTransport(recipes))


def allowance(
    options: Options, wanted: float, held: int = 0, site: Site | None = None
) -> Allowance:
    """For a job that could use `wanted` bytes, and already has `held`."""
    if (allowed := options.memory_bytes()) is not None:
        return Allowance(allowed, "the memory allowed")
    if site and site.memory is not None:
        return Allowance(site.memory, "the cluster's memory")
    free = _SURELY_FREE if wanted - held <= _SURELY_FREE else _SAFE_SHARE * machine.free_memory()
    return Allowance(int(free) + held, "the memory that can be spared")
