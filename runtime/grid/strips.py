"""Passing messages on strips of a grid's rows."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ...graphs.grid import Grid
from ...protocols.grid.shard import GridShard
from ...protocols.shard import Piece
from ..driver import Driver, Run
from ..graph.question import Question
from ..result import Result
from ..rounds import DEFAULT_ITERATIONS, LOCAL, Work, iterate
from ..site import allowance
from .planner import GridPlan, plan_strips


class _Pieces(NamedTuple):
    pieces: list[Piece]
    total: float
    energy: float | None


class StripSolver:
    """Keeps its shards, and their messages, from one solve to the next."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._settled = driver, False
        self._loaded: Grid | None = None

    def solve(self, grid: Grid, question: Question, run: Run) -> Result:
        driver, maximise, (height, width, labels) = self._driver, question.maximise, grid.shape
        plan = self._open(grid, maximise, run)
        parts = [
            None if grid is self._loaded else grid.crop(finest.top, finest.bottom)
            for finest, *_ in plan.strips
        ]
        run.loading()
        reached = driver.start(parts, maximise, run.options.warm_start)
        local = self._settled and reached <= LOCAL * height * width
        self._loaded, self._settled = grid, False

        def read(last: bool, converged: bool) -> _Pieces:
            pieces = driver.finish()
            total = math.fsum(np.concatenate([piece.terms for piece in pieces]))
            return _Pieces(pieces, total, total if maximise else None)

        # News moves two pixels an iteration, and once it has crossed a chain the answer is final.
        most = DEFAULT_ITERATIONS + (height * width if 1 in (height, width) else 0)
        assert plan.partition
        work = Work(height * width * labels, most, maximise, False, local, plan.partition)
        found, course = iterate(driver, work, read, run)
        self._settled = course.converged

        values = [piece.values for piece in found.pieces]
        if len(values) == 1 and not (maximise or plan.workers):
            whole = values[0]  # saves a copy; what Ray returns is read-only, so that needs one
        else:
            whole = np.concatenate(values, dtype=np.int32 if maximise else np.float32)
        result = partial(Result.of, plan.components, course)
        if maximise:
            return result(assignment=whole, energy=found.total)
        return result(log_z=found.total, marginals=whole if question.variables is None else None)

    def _open(self, grid: Grid, maximise: bool, run: Run) -> GridPlan:
        driver, site = self._driver, self._driver.site(run)
        plan = plan_strips(grid, run.options, site.cores)
        layout = grid.shape, plan.strips, plan.workers
        held = plan.bytes * driver.holds(layout)
        needed = plan.bytes if maximise else plan.marginal_bytes
        plan.require_fit(maximise, allowance(run.options, needed, held, site))
        if not held:
            self._loaded, labels = None, grid.shape[2]
            recipes = [
                partial(GridShard, n, scales, labels) for n, scales in enumerate(plan.strips)
            ]
            driver.open(layout, site, plan.workers, recipes)
        return plan
