"""The driver's hold on its shards: it hands out the model and tasks, and gathers the answers.

It never carries a message. Shards talk to each other through their transport's links.
"""

import logging
import math
import time
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

from ..graphs.errors import ClusterError
from ..protocols.shard import Link, Part, Piece
from .interrupts import Interrupt
from .options import Options
from .progress import Report
from .site import Site
from .transport import Mendable, Recipe, Task, Transport, WorkerLost

log = logging.getLogger("beliefmesh.driver")


class Run(NamedTuple):
    """What one solve was asked to keep to."""

    options: Options
    report: Report
    began: float
    adapting: bool  # whether to respond to messages that do not settle
    interrupt: Interrupt

    @property
    def seconds_left(self) -> float:
        if self.interrupt.pressed:
            return 0.0
        limit = math.inf if self.options.time_limit is None else self.options.time_limit
        return self.began + limit - time.perf_counter()

    def loading(self) -> None:
        self.report("Loading the model (and compiling, the first time)", 0, None)


class Driver:
    """Holds one set of shards between solves, and replaces those that are lost."""

    transport: Transport

    def __init__(self, find_site: Callable[[Run], Site]) -> None:
        self._find_site, self._layout, self.shards = find_site, None, 0
        self._close: Callable[[], Any] = lambda: None
        self.tenant: object = None  # names whatever was last loaded into the shards
        self._waited = 0.0  # for Ray, which a time limit does not count
        self._site: Site | None = None
        self._patience: float | None = None
        self.worth_keeping = False  # whether, after a loss, the others should keep their messages
        self.kept: set[int] = set()  # the shards that have
        self.tries = 0  # since the solve began, or its last checkpoint

    def persist[Answer](
        self, solve: Callable[[], Answer], run: Run
    ) -> tuple[Answer, tuple[str, ...]]:
        """Solve, and after each loss mend the shards and solve again. Also returns the losses."""
        if run.options.workers and self._patience != run.options.patience:
            self.close()  # workers are told it when they start
            self._patience = run.options.patience
        losses: list[str] = []
        loss, self._site, self.tries = None, None, 0
        self.worth_keeping, self.kept = False, set()
        while True:
            try:
                if loss:
                    self._mend(loss)
                return solve(), tuple(losses)
            except WorkerLost as error:
                loss, self.tries = error.with_traceback(None), self.tries + 1
            losses.append(str(loss))
            if self.tries > run.options.retries:
                self.close()
                raise ClusterError(
                    f"{loss}; gave up after {self.tries} tr{'ies' if self.tries > 1 else 'y'}"
                )
            log.warning("Recovering: %s.", loss)

    def _mend(self, loss: WorkerLost) -> None:
        keep, self.worth_keeping, self.tenant, self.kept = self.worth_keeping, False, None, set()
        if self._layout is None:
            return
        try:
            blank = cast(Mendable, self.transport).mend(loss)
        except BaseException:
            self.close()
            raise
        if keep:
            self.kept = set(range(self.shards)) - blank

    def site(self, run: Run) -> Site:
        """As it was when the solve began, so that a loss does not change the plan."""
        if self._site is None:
            before = time.perf_counter()
            self._site = self._find_site(run)
            self._waited = time.perf_counter() - before
        return self._site

    @property
    def is_open(self) -> bool:
        return self._layout is not None

    def holds(self, layout: Any) -> bool:
        """Whether it has living shards that were opened for this layout. Others are freed."""
        if layout != self._layout or not self.transport.alive:
            self.close()
        return self._layout is not None

    def open(
        self, layout: Any, site: Site, workers: int | None, recipes: Sequence[Recipe], size: int = 0
    ) -> None:
        """`size` is the bytes that the shards will need."""
        before = time.perf_counter()
        self.transport = site.open(workers or 0, size, recipes)
        self._layout, self.shards, self.tenant = layout, len(recipes), None
        # Actors hold handles to each other, so Ray would keep those of a forgotten Solver.
        self._close = weakref.finalize(self, self.transport.close)
        self._waited += time.perf_counter() - before

    def close(self) -> None:
        self._layout, self.kept = None, set()
        self._close()

    def start(self, models: Sequence[Any], maximise: bool, warm: bool) -> int:
        """Returns how many variables a change has reached."""
        kept, self.kept = self.kept, set()
        tasks = [partial(_start, model, maximise, warm, bool(kept)) for model in models]
        reached = sum(self.run([_idle if n in kept else task for n, task in enumerate(tasks)]))
        if kept:
            self.rejoin()
        return reached

    def rejoin(self) -> None:
        self.ask(_rejoin)

    def finish(self) -> list[Piece]:
        return self.ask(_finish)

    def ask[Answer](self, task: Task[Answer]) -> list[Answer]:
        """Run one task on every shard."""
        return self.run([task] * self.shards)

    def run[Answer](self, tasks: Sequence[Task[Answer]]) -> list[Answer]:
        """Run a task on each shard."""
        try:
            return self.transport.run(tasks)
        except WorkerLost:
            raise
        except BaseException:
            self.close()  # the shards stopped at different points
            raise

    def clocked(self, run: Run) -> Run:
        """The run, as if it had not waited for Ray."""
        return run._replace(began=run.began + self._waited)


def _start(model: Any, maximise: bool, warm: bool, alone: bool, part: Part, link: Link) -> int:
    return part.start(None if alone else link, model, maximise, warm)


def _idle(part: Part, link: Link) -> int:
    return 0


def _rejoin(part: Part, link: Link) -> None:
    part.rejoin(link)


def _finish(part: Part, link: Link) -> Piece:
    return part.finish(link)
