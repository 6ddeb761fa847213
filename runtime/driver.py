"""The driver: it hands out the model, checks convergence and gathers the answer.

It never carries a message. Shards talk to each other through their transport's links.
"""

import math
import time
import warnings
from functools import partial

import numpy as np

from ..graphs.grid import Grid
from ..protocols.grid.shard import GridShard
from ..protocols.shard import Link, Part, Piece, Schedule
from .options import Options
from .planner import Plan
from .progress import Report
from .result import Check, Component, Result
from .transport import OpenTransport

DEFAULT_ITERATIONS = 100
_SHORTEST_ROUND = 4
_ENTRIES_PER_ROUND = 1 << 30


class Driver:
    """The shards of one plan, kept alive between solves."""

    def __init__(self, plan: Plan, open_transport: OpenTransport) -> None:
        self.plan = plan
        self._loaded: Grid | None = None
        labels = plan.shape[2]
        self._transport = open_transport(
            [
                partial(GridShard, number, scales, labels)
                for number, scales in enumerate(plan.strips)
            ]
        )

    def solve(self, grid: Grid, maximise: bool, options: Options, report: Report) -> Result:
        began = time.perf_counter()
        report("Loading the model (and compiling, the first time)", 0, None)
        parts = [
            None if grid is self._loaded else grid.crop(finest.top, finest.bottom)
            for finest, *_ in self.plan.strips
        ]
        self._transport.run([partial(_start, part, maximise, options.warm_start) for part in parts])
        self._loaded = grid
        trace = self._iterate(options, began, report)
        return self._result(
            self._transport.run([_finish] * self.plan.shards), trace, maximise, options
        )

    def serves(self, plan: Plan) -> bool:
        return plan == self.plan and self._transport.alive

    def close(self) -> None:
        self._transport.close()

    def _iterate(self, options: Options, began: float, report: Report) -> list[Check]:
        height, width, labels = self.plan.shape
        # News moves two pixels an iteration, and once it has crossed a chain the answer is final.
        chain = height * width if 1 in (height, width) else 0
        most = options.max_iterations or DEFAULT_ITERATIONS + chain
        limit = math.inf if options.time_limit is None else options.time_limit
        may_stop = options.tol > 0 or limit < math.inf
        schedule, done, affordable, trace = options.chosen_schedule(), 0, math.inf, []
        while done < most:
            watched = may_stop or options.progress
            length = _round_length(done, height * width * labels) if watched else most
            count = int(min(length, most - done, affordable))
            done += count
            measure, before = may_stop or done == most, time.perf_counter()
            task = partial(_advance, schedule, count, options.damping, measure)
            residual = max(self._transport.run([task] * self.plan.shards))
            now = time.perf_counter()
            report(
                "Passing messages" + (f", residual {residual:.1e}" if measure else ""), done, most
            )
            if measure:
                trace.append(Check(done, residual, now - began))
            if (options.tol and residual <= options.tol) or now - began >= limit:
                break
            affordable = 1 + count * (began + limit - now) / (now - before)
        return trace

    def _result(
        self, pieces: list[Piece], trace: list[Check], maximise: bool, options: Options
    ) -> Result:
        values = [piece.values for piece in pieces]
        if len(values) == 1 and not (maximise or self.plan.workers):
            whole = values[0]  # saves a copy; what Ray returns is read-only, so that needs one
        else:
            whole = np.concatenate(values, dtype=np.int32 if maximise else np.float32)
        total = math.fsum(np.concatenate([piece.terms for piece in pieces]))
        if maximise and total == math.inf:
            warnings.warn(
                "no assignment was found that keeps every hard constraint; the energy is inf",
                stacklevel=5,
            )
        height, width, _ = self.plan.shape
        return Result(
            exact=False,
            converged=trace[-1].residual <= options.tol,
            residual=trace[-1].residual,
            iterations=trace[-1].iterations,
            components=(Component(height * width, self.plan.width, self.plan.method),),
            trace=tuple(trace),
            assignment=whole if maximise else None,
            energy=total if maximise else None,
            marginals=None if maximise else whole,
            log_z=None if maximise else total,
        )


def _round_length(done: int, entries: int) -> int:
    """Iterations until the next check. It ignores the partition, so every partition stops alike.

    Checks thin out as a run grows long, but stay frequent enough for the clock and the bar.
    """
    length = min(done // 2, _ENTRIES_PER_ROUND // entries, 64)
    return _SHORTEST_ROUND * max(1, length // _SHORTEST_ROUND)


def _start(model: Grid | None, maximise: bool, warm: bool, part: Part, link: Link) -> None:
    part.start(link, model, maximise, warm)


def _advance(
    schedule: Schedule, iterations: int, damping: float, measure: bool, part: Part, link: Link
) -> float:
    return schedule.run(part, link, iterations, damping, measure)


def _finish(part: Part, link: Link) -> Piece:
    return part.finish(link)
