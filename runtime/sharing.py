"""Independent items, such as the chains of a batch, shared among threads or workers."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ..graphs.factors import Longs
from .driver import Driver, Run

# Less work than this, in table entries, is not worth a thread.
_LEAST_SHARE = 2_000_000


def shares(starts: Longs, count: int) -> list[tuple[int, int]]:
    """Up to `count` runs of items, of about one size. `starts` has the running sum of sizes."""
    items = len(starts) - 1
    if count <= 1 or items <= 1:
        return [(0, items)]
    cuts = np.searchsorted(starts[:-1], np.linspace(0, starts[-1], count, endpoint=False))
    return list(pairwise(np.unique([*cuts, items]).tolist()))


def share_out(
    driver: Driver,
    run: Run,
    starts: Longs,
    work: int,
    held: Callable[[int, int], Any] | None = None,
) -> list[tuple[int, int]]:
    """Open a shard for each run of items, which holds `held(first, last)`. Returns the runs.

    Unless `threads` says otherwise, a process gets no more threads than the `work` is worth.
    """
    site, options = driver.site(run), run.options
    threads = options.threads or max(
        1, min(site.cores, work // _LEAST_SHARE // (options.workers or 1))
    )
    runs = shares(starts, threads * (options.workers or 1))
    workers = options.workers and min(options.workers, len(runs))
    if not driver.holds(layout := ("shares", len(runs), workers, options.address)):
        recipes = [partial(_holding, held(*each) if held else None) for each in runs]
        driver.open(layout, site, workers, recipes)
    return runs


def _holding(value: Any) -> Any:
    return value
