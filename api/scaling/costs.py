"""The cost model: seconds from a load, fitted to some runs and tested on the rest."""

from collections.abc import Sequence
from statistics import geometric_mean
from typing import NamedTuple

from .loads import Load, Loads
from .network import Network
from .rows import Row, Times, grouped, typical


class Fit(NamedTuple):
    """The cost model of one schedule and partition."""

    schedule: str
    partition: str
    update_seconds: float  # to compute the messages of one variable once
    fitted_workers: tuple[int, ...]
    held_out_workers: int | None = None
    errors: tuple[float, ...] = ()  # predicted / measured - 1, for each size that was held out

    @property
    def worst_error(self) -> float | None:
        return max(self.errors, key=abs, default=None)


def predict(load: Load, workers: int, update_seconds: float, network: Network) -> Times:
    """Shards keep in step, so all go at the pace of the busiest. Nothing overlaps."""
    compute, workers = update_seconds * load.work, min(workers, load.shards)
    wait = compute * (load.balance - 1) + network.round + workers * network.round_per_worker
    if workers == 1:  # threads share memory
        return Times(compute, 0.0, wait)
    exchange = (load.batches - load.exchanges) * network.gap + load.bytes / network.bandwidth
    return Times(compute, exchange, wait + load.exchanges * network.latency)


def fit(rows: Sequence[Row], loads: Loads, network: Network) -> tuple[Fit, dict[Row, float]]:
    """Fit to one variant's rows, of which some must have had a core for each shard.

    A projection extrapolates, so the runs held out are those with the most workers. Returns the
    seconds predicted for them too.
    """
    runs = grouped(
        (row for row in rows if not row.oversubscribed),
        lambda r: (r.workers, r.variables, r.shards),
    )
    counts = sorted({workers for workers, _, _ in runs})
    held_out = counts.pop() if len(counts) > 1 else None
    rate = geometric_mean(
        typical(repeats).compute / loads(size, shards).work
        for (workers, size, shards), repeats in runs.items()
        if workers != held_out
    )
    predicted: dict[Row, float] = {}
    errors = []
    for (workers, size, shards), repeats in runs.items():
        if workers == held_out:
            seconds = sum(predict(loads(size, shards), workers, rate, network))
            predicted |= dict.fromkeys(repeats, seconds)
            errors.append(seconds / typical(repeats).seconds - 1)
    return Fit(*rows[0].variant, rate, tuple(counts), held_out, tuple(errors)), predicted
