"""The driver's hold on its shards: it hands out the model and tasks, and gathers the answers.

It never carries a message. Shards talk to each other through their transport's links.
"""

import math
import time
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from ..protocols.shard import Link, Part, Piece
from .options import Options
from .progress import Report
from .site import Site
from .transport import Answer, Recipe, Task, Transport


class Run(NamedTuple):
    """What one solve was asked to keep to."""

    options: Options
    report: Report
    began: float
    adapting: bool  # whether to respond to messages that do not settle

    @property
    def seconds_left(self) -> float:
        limit = math.inf if self.options.time_limit is None else self.options.time_limit
        return self.began + limit - time.perf_counter()

    def loading(self) -> None:
        self.report("Loading the model (and compiling, the first time)", 0, None)


class Driver:
    """Holds one set of shards between solves."""

    transport: Transport

    def __init__(self, find_site: Callable[[Run], Site]) -> None:
        self._find_site, self._layout, self.shards = find_site, None, 0
        self._close: Callable[[], Any] = lambda: None
        self.tenant: object = None  # names whatever was last loaded into the shards
        self._waited = 0.0  # for Ray, which a time limit does not count

    def site(self, run: Run) -> Site:
        before = time.perf_counter()
        site = self._find_site(run)
        self._waited = time.perf_counter() - before
        return site

    def holds(self, layout: Any) -> bool:
        """Whether it has living shards that were opened for this layout. Others are freed."""
        if layout != self._layout or not self.transport.alive:
            self.close()
        return self._layout is not None

    def open(self, layout: Any, site: Site, workers: int | None, recipes: Sequence[Recipe]) -> None:
        before = time.perf_counter()
        self.transport = site.open(workers or 0, recipes)
        self._layout, self.shards, self.tenant = layout, len(recipes), None
        # Actors hold handles to each other, so Ray would keep those of a forgotten Solver.
        self._close = weakref.finalize(self, self.transport.close)
        self._waited += time.perf_counter() - before

    def close(self) -> None:
        self._layout = None
        self._close()

    def start(self, models: Sequence[Any], maximise: bool, warm: bool) -> int:
        """Returns how many variables a change has reached."""
        return sum(self.run([partial(_start, model, maximise, warm) for model in models]))

    def finish(self) -> list[Piece]:
        return self.ask(_finish)

    def ask(self, task: Task[Answer]) -> list[Answer]:
        """Run one task on every shard."""
        return self.run([task] * self.shards)

    def run(self, tasks: Sequence[Task[Answer]]) -> list[Answer]:
        """Run a task on each shard."""
        try:
            return self.transport.run(tasks)
        except BaseException:
            self.close()  # the shards stopped at different points
            raise

    def clocked(self, run: Run) -> Run:
        """The run, as if it had not waited for Ray."""
        return run._replace(began=run.began + self._waited)


def _start(model: Any, maximise: bool, warm: bool, part: Part, link: Link) -> int:
    return part.start(link, model, maximise, warm)


def _finish(part: Part, link: Link) -> Piece:
    return part.finish(link)
