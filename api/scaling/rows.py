"""One row for each run, measured or projected."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from statistics import median
from typing import NamedTuple

from .experiment import Experiment, Series, Variant


class Times(NamedTuple):
    """The mean shard's seconds."""

    compute: float
    exchange: float
    wait: float


class Row(NamedTuple):
    """The columns of the CSV, which docs/scaling.md explains. What does not apply is None."""

    kind: str  # "measured" or "projection"
    model: str
    mode: str
    size: int
    schedule: str
    partition: str
    variables: int
    workers_asked: int
    workers: int
    shards: int
    iterations: int
    seconds: float
    compute: float
    exchange: float
    wait: float
    speedup: float = 1.0
    efficiency: float = 1.0
    repeat: int | None = None
    cores: int | None = None
    oversubscribed: bool = False
    solve_seconds: float | None = None
    messages: int | None = None
    batches: int | None = None
    bytes: int | None = None
    cut: int | None = None
    balance: float | None = None
    predicted: float | None = None
    held_out_error: float | None = None
    cores_taken: float | None = None

    @property
    def variant(self) -> Variant:
        return Variant(self.schedule, self.partition)

    @property
    def series(self) -> Series:
        return Series(self.mode, self.size, self.variant)


def new_row(
    kind: str, experiment: Experiment, series: Series, workers: int, shards: int, times: Times
) -> Row:
    subject = experiment.subject
    return Row(
        kind,
        subject.name,
        series.mode,
        series.size,
        *series.variant,
        subject.variables(series.size_on(workers)),
        workers,
        min(workers, shards),
        shards,
        experiment.iterations,
        sum(times),
        *times,
    )


def grouped[Key: Hashable](rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def by_series(rows: Iterable[Row]) -> dict[Series, list[Row]]:
    return grouped(rows, lambda row: row.series)


def repeats_of(rows: Iterable[Row]) -> list[list[Row]]:
    return list(grouped(rows, lambda row: (row.series, row.workers_asked)).values())


def typical(repeats: list[Row]) -> Row:
    """The median of each timing, and the speed-up that goes with it."""
    first, timings = repeats[0], ("seconds", *Times._fields, "solve_seconds")
    present = [name for name in timings if getattr(first, name) is not None]
    medians = {name: median(getattr(row, name) for row in repeats) for name in present}
    speedup = first.speedup * first.seconds / medians["seconds"]
    return first._replace(**medians, speedup=speedup, efficiency=speedup / first.workers)


def rated(rows: Iterable[Row]) -> list[Row]:
    """With each run's speed-up over its series' fewest workers, which count as fully efficient."""
    result = []
    for own in by_series(rows).values():
        base = typical(min(repeats_of(own), key=lambda repeats: repeats[0].workers_asked))
        for row in own:
            speedup = base.workers * (row.variables / base.variables) * (base.seconds / row.seconds)
            result.append(row._replace(speedup=speedup, efficiency=speedup / row.workers))
    return result
