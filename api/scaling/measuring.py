"""Making an experiment's runs."""

import time
from collections.abc import Iterator
from itertools import product
from statistics import fmean

from beliefmesh.runtime.display import counted
from beliefmesh.runtime.progress import Report
from beliefmesh.solver import Solver

from .experiment import Experiment, Series
from .neighbours import Neighbours
from .rows import Row, Times, new_row


def measure(experiment: Experiment, report: Report) -> Iterator[list[Row]]:
    """Each run as it ends, with a row for every series that it is part of.

    Small models and few workers go first, so a series always has its baseline.
    """
    points = list(product(experiment.series, experiment.workers))
    setups = sorted({(series.size_on(workers), workers) for series, workers in points})
    for number, (size, workers) in enumerate(setups, 1):
        report(
            f"[{number}/{len(setups)}] {size:,} variables on {counted(workers, 'worker')}", 0, None
        )
        served = [each for each in experiment.series if each.size_on(workers) == size]
        with Solver(experiment.subject.at(size), **experiment.on(workers)) as solver:
            for variant in experiment.variants:
                own = [series for series in served if series.variant == variant]
                _solve(experiment, solver, own[0], workers)  # starts, loads and compiles
                for repeat in range(1, experiment.repeats + 1):
                    row = _solve(experiment, solver, own[0], workers)
                    yield [row._replace(mode=s.mode, size=s.size, repeat=repeat) for s in own]


def _solve(experiment: Experiment, solver: Solver, series: Series, workers: int) -> Row:
    verb = solver.most_probable if experiment.task == "map" else solver.marginals
    neighbours = Neighbours() if experiment.private else None
    began = time.perf_counter()
    result = verb(**experiment.variants[series.variant])
    whole, last, partition = time.perf_counter() - began, result.trace[-1], result.partition
    assert partition
    times = Times(*(fmean(getattr(each, name) for each in last.shards) for name in Times._fields))
    return new_row("measured", experiment, series, workers, partition.shards, times)._replace(
        cores=experiment.cores,
        oversubscribed=partition.shards > experiment.cores,
        solve_seconds=whole,
        messages=last.messages,
        batches=sum(shard.batches for shard in last.shards),
        bytes=last.bytes,
        cut=partition.cut,
        balance=partition.balance,
        cores_taken=neighbours.cores_taken(partition.shards) if neighbours else None,
    )
