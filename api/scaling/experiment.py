"""Which runs a scaling experiment will make. All that can be is checked before the first."""

from collections.abc import Iterable
from itertools import product
from typing import Any, NamedTuple

from beliefmesh.cluster import session
from beliefmesh.cluster.capacity import total_cores
from beliefmesh.cluster.site import ray_site
from beliefmesh.graphs.errors import OptionError, TooLarge
from beliefmesh.graphs.grid import Grid
from beliefmesh.protocols.schedules import COLLECT_DISTRIBUTE
from beliefmesh.protocols.shard import Schedule
from beliefmesh.runtime.grid.planner import GridPlan
from beliefmesh.runtime.options import Options, whole_option
from beliefmesh.runtime.plan import Plan, size_text, vast
from beliefmesh.runtime.site import WORKER_BYTES, allowance
from beliefmesh.solver import plan

from .models import variables_of
from .subject import Subject

MODES = "strong", "weak"
_FEWEST_BY_DEFAULT, _MOST_BY_DEFAULT = 4, 8  # the largest count of workers


class Variant(NamedTuple):
    """One way to solve the model."""

    schedule: str
    partition: str


class Series(NamedTuple):
    """Runs that differ only in their workers, and so make one curve."""

    mode: str
    size: int  # variables: in all if strong, and for each worker if weak
    variant: Variant

    def size_on(self, workers: int) -> int:
        return self.size * workers if self.mode == "weak" else self.size


class Experiment:
    """`options` are those of every solve but for its workers and its `variants`."""

    def __init__(
        self,
        subject: Subject,
        *,
        workers: list[int] | None,
        modes: list[str] | None,
        schedules: list[str | Schedule] | None,
        partitions: list[str] | None,
        task: str,
        iterations: int,
        repeats: int,
        threads: int,
        address: str | None,
        memory: int | str | None,
    ) -> None:
        if task not in ("mar", "map"):
            raise OptionError(f"the task is mar or map, not {task!r}")
        self.subject, self.task = subject, task
        self.iterations = whole_option("iterations", iterations, least=1)
        self.repeats = whole_option("repeats", repeats, least=1)
        self.threads = whole_option("threads", threads, least=1)
        # Each run starts from flat messages and does every iteration, so that all work alike.
        self.options: dict[str, Any] = {"method": "bp", "levels": 1, "warm_start": False, "tol": 0}
        self.options |= {"max_iterations": iterations, "threads": threads, "memory": memory}
        self.options["retries"] = 0  # a recovery would be timed too
        self.address, modes = address, _modes(modes, subject)
        asked = sorted({whole_option("workers", count, least=1) for count in workers or ()})

        default = "tiles" if isinstance(subject.sample, Grid) else "metis"
        self.variants = dict(
            map(_variant, product(schedules or ["loopy"], partitions or [default]))
        )
        plans = {variant: self._plan(variant) for variant in self.variants}
        self.on_strips = {key for key, each in plans.items() if isinstance(each, GridPlan)}
        self.series = [Series(*each) for each in product(modes, subject.sizes, self.variants)]

        self.cores, self.private = total_cores(address), not session.find(address)
        most = min(max(self.cores // threads, _FEWEST_BY_DEFAULT), _MOST_BY_DEFAULT)
        self.workers = asked or [1 << power for power in range(most.bit_length())]
        self._require_room(plans.values())

    def on(self, workers: int) -> dict[str, Any]:
        return self.options | {"workers": workers, "address": self.address}

    def _plan(self, variant: Variant) -> Plan:
        alone = self.options | self.variants[variant] | {"threads": 1}
        if not (found := plan(self.subject.sample, **alone)).passing:
            raise OptionError(f"{self.subject.name} has no messages to pass")
        return found

    def _require_room(self, plans: Iterable[Plan]) -> None:
        """Roughly, since only the sample has been built. Each solve checks again, exactly."""
        workers = self.workers[-1]
        size = max(series.size_on(workers) for series in self.series)
        sampled = max(each.bytes if self.task == "map" else each.marginal_bytes for each in plans)
        needed = vast(sampled * size // variables_of(self.subject.sample) + workers * WORKER_BYTES)
        options = Options(**self.on(workers))
        if needed > (allowed := allowance(options, needed, site=ray_site(options))).bytes:
            raise TooLarge(
                f"the largest run, of {size:,} variables on {workers:,} workers, needs about "
                f"{size_text(needed)}, but {allowed.source} is {size_text(allowed.bytes)}"
            )


def _modes(asked: list[str] | None, subject: Subject) -> list[str]:
    possible = MODES if subject.generated else MODES[:1]
    for mode in asked or ():
        if mode not in MODES:
            raise OptionError(f"a mode is strong or weak, not {mode!r}")
        if mode not in possible:
            raise OptionError("weak scaling grows the model, so it needs a generated one")
    return [mode for mode in possible if mode in (asked or possible)]


def _variant(choice: tuple[str | Schedule, str]) -> tuple[Variant, dict[str, Any]]:
    schedule, partition = choice
    options = Options(schedule=schedule, partition=partition)
    if schedule == COLLECT_DISTRIBUTE:
        raise OptionError(f"scaling times iterations, and {schedule} has none")
    if not isinstance(partition, str) or partition == "nodes":
        raise OptionError("scaling needs a partition whose shards follow the workers")
    chosen = options.chosen_schedule()
    return Variant(chosen.name, partition), {"schedule": schedule, "partition": partition}
