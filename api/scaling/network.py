"""Measuring what a batch between two workers costs, and a round of the driver."""

import platform
import time
from collections.abc import Sequence
from functools import partial
from statistics import median
from typing import NamedTuple

import numpy as np

from beliefmesh.cluster.site import ray_site
from beliefmesh.protocols.shard import Link
from beliefmesh.runtime.driver import Driver
from beliefmesh.runtime.graph.seats import open_seats
from beliefmesh.runtime.options import Options

_SIZES = 1 << 6, 1 << 14, 1 << 16, 1 << 18, 1 << 20, 1 << 22  # bytes
_BURST = 8  # batches
_TURNS = 15


class Network(NamedTuple):
    latency: float  # seconds for a small batch to arrive
    gap: float  # seconds for each further one that is sent with it
    bandwidth: float  # bytes a second each way
    round: float  # seconds for the driver to give out a task and hear back
    round_per_worker: float  # and its own work for each worker, which it does in turn
    one_machine: bool  # whether both ends were on one


def probe(options: Options) -> Network:
    """Between the first and last of the workers, which are the likeliest to be apart."""
    site, workers = ray_site(options), options.workers or 2
    driver = Driver(lambda _: site)
    try:
        open_seats(driver, site, workers, workers, 0)
        swaps = [driver.ask(partial(_swaps, size, 1))[0] for size in _SIZES]
        burst = driver.ask(partial(_swaps, _SIZES[0], _BURST))[0]
        rounds, before = [], time.thread_time()
        for _ in range(_TURNS):
            began = time.perf_counter()
            hosts = driver.ask(_host)
            rounds.append(time.perf_counter() - began)
        each = (time.thread_time() - before) / (_TURNS * workers)
    finally:
        driver.close()
    latency, bandwidth = fit_line(_SIZES, swaps)
    gap = max(burst - swaps[0], 0.0) / (_BURST - 1)
    fixed = max(median(rounds) - workers * each, 0.0)
    return Network(latency, gap, bandwidth, fixed, each, hosts[0] == hosts[-1])


def fit_line(sizes: Sequence[int], seconds: Sequence[float]) -> tuple[float, float]:
    """The latency and bandwidth of least relative error, so that small batches count too."""
    from scipy.optimize import nnls

    terms = np.array([np.ones(len(sizes)), np.divide(sizes, max(sizes))]) / np.array(seconds)
    (latency, longest), _ = nnls(terms.T, np.ones(len(sizes)))
    # If noise hides the slope, all that is known is that the largest batch got through in its time.
    return float(latency), max(sizes) / float(longest or max(seconds))


def _swaps(size: int, count: int, _: object, link: Link) -> float:
    """The seconds for both ends to send `count` batches and get the other's, as shards do."""
    if link.number not in (0, link.shards - 1):
        return 0.0
    other, batch, ends = link.shards - 1 - link.number, {"bytes": np.ones(size, np.uint8)}, []
    for _ in range(2 * _TURNS + 1):
        for _ in range(count):
            link.send(other, batch)
        for _ in range(count):
            link.receive(other)
        ends.append(time.perf_counter())
    # In pairs, since an end that is ahead has a short swap and then a long one.
    return float(np.median(np.diff(ends[::2]))) / 2


def _host(*_: object) -> str:
    return platform.node()
