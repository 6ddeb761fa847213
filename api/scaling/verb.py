"""`bm.scale`"""

import logging
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from beliefmesh.graphs.atomic import require_folder
from beliefmesh.graphs.errors import OptionError
from beliefmesh.graphs.images import require_writable
from beliefmesh.protocols.shard import Schedule
from beliefmesh.runtime.options import whole_option
from beliefmesh.runtime.progress import progress_bar

from .experiment import Experiment
from .measuring import measure
from .outcome import Scaling
from .projecting import project
from .rows import Row, rated
from .subject import Source, Subject

log = logging.getLogger("beliefmesh.scaling")

_MOST_PROJECTED = 1 << 16


def scale(
    model: Source = "grid",
    *,
    workers: int | Iterable[int] | None = None,
    sizes: int | Iterable[int] | None = None,
    modes: str | Iterable[str] | None = None,
    schedules: str | Schedule | Iterable[str | Schedule] | None = None,
    partitions: str | Iterable[str] | None = None,
    task: str = "mar",
    states: int | None = None,
    iterations: int = 100,
    repeats: int = 3,
    threads: int = 1,
    address: str | None = None,
    memory: int | str | None = None,
    format: str | None = None,
    project_to: int = 1024,
    csv: str | PathLike[str] | None = None,
    plot: str | PathLike[str] | None = None,
    progress: bool = False,
) -> Scaling:
    """Time message passing on Ray for every combination of the lists, and project beyond them.

    Args:
        model: "grid" or "geometric", which are generated, or else a model or its file.
        workers: by default 1, 2, 4, and 8 if there are cores for them.
        sizes: a generated model's variables: in all if strong, and for each worker if weak.
        modes: "strong" and "weak". Only a generated model can be scaled weakly.
        task: "mar" for sum-product or "map" for min-sum.
        states: of each generated variable; 8 by default.
        threads: in each worker. Like `address` and `memory`, it is one of the `Options`.
        project_to: the most workers in the projection; 0 makes none.
        csv: is written again after every run, so that a failure loses none.
        plot: is drawn at the end, or after a failure from the runs so far.
    """
    if whole_option("project_to", project_to, least=0) > _MOST_PROJECTED:
        raise OptionError(f"project_to can be at most {_MOST_PROJECTED:,}")
    if csv is not None:
        require_folder(Path(csv))
    if plot is not None:
        require_writable(Path(plot))
    experiment = Experiment(
        Subject(model, _listed("sizes", sizes), states, format),
        workers=_listed("workers", workers),
        modes=_listed("modes", modes),
        schedules=_listed("schedules", schedules),
        partitions=_listed("partitions", partitions),
        task=task,
        iterations=iterations,
        repeats=repeats,
        threads=threads,
        address=address,
        memory=memory,
    )
    rows: list[Row] = []
    found: Scaling | None = None
    try:
        with progress_bar(progress, animated=False) as report:
            for run in measure(experiment, report):
                rows = sorted(rows + run, key=lambda row: experiment.series.index(row.series))
                found = _saved(Scaling(tuple(rated(rows))), csv)
            assert found
            if project_to:
                found = _saved(project(experiment, found, int(project_to), report), csv)
    except BaseException:
        if found and csv:
            log.warning("Stopped early. The runs so far are in %s", csv)
        raise
    finally:
        if found and plot:
            found.plot(plot)
    return found


def _saved(found: Scaling, path: str | PathLike[str] | None) -> Scaling:
    if path is not None:
        found.write_csv(path)
    return found


def _listed(name: str, values: Any) -> list[Any] | None:
    if values is None:
        return None
    items = (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )
    if not items:
        raise OptionError(f"{name} cannot be empty")
    return items
