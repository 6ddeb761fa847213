"""Rounds of TRW-S, which end when the bound is close to the best energy or has stalled."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ...graphs.errors import ImpossibleEvidence
from ...protocols.grid.reweighting import Reweighted, polish, read_scanned
from ...protocols.grid.shard import GridShard
from ...protocols.shard import Link
from ..convergence import Tactic
from ..driver import Driver, Run
from ..holding import Holding
from ..result import relative_gap
from ..rounds import Reader, Rounds, Work
from ..trace import Course

DEFAULT_GAP, MOST_ITERATIONS = 1e-3, 1000
_PATIENCE = 16  # iterations; and in a long run, a third of it
_FEWEST_POLISHES, _MOST_POLISHES, _POLISHES_A_LOOK = 6, 48, 3
_SHARE_FOR_POLISHING = 0.25  # of a time limit


class Scanned(Holding):
    def look(self, last: bool, converged: bool) -> float:
        return self.read(read_scanned)


class Bounding(Rounds):
    """The residual is how much the bound has lately risen, relative to its size."""

    def __init__(self, driver: Driver, work: Work, reader: Reader, run: Run) -> None:
        super().__init__(driver, work, reader, run)
        options = run.options
        self._whole = run
        if options.time_limit is not None:
            shorter = replace(options, time_limit=(1 - _SHARE_FOR_POLISHING) * options.time_limit)
            self._run = run._replace(options=shorter)
        self._tactic, self._asked = Tactic(Reweighted(), 0.0), ["trws"]
        self._gap = (DEFAULT_GAP if options.tol else 0.0) if options.gap is None else options.gap

    def finish(self) -> Course:
        settled = self._has_settled()
        if not self._is_close():
            self._polish()
        converged, last = settled or self._is_close(), self._last
        partition, trace = self._work.partition, tuple(self._trace)
        return Course(False, converged, last.residual, None, trace, partition, self._resumed_from)

    def _pass_messages(self) -> bool:
        before = self._last.bound
        super()._pass_messages()
        bound = math.fsum(self._driver.ask(_bound))
        if bound == math.inf:
            raise ImpossibleEvidence("the hard constraints forbid every assignment")
        bound, now = bound if before is None else max(bound, before), self._last.iterations
        since = now - max(_PATIENCE, now // 3)
        earlier = [check.bound for check in self._trace if check.iterations <= since]
        rise = relative_gap(bound, earlier[-1]) if earlier and earlier[-1] is not None else math.inf
        self._trace[-1] = self._last._replace(residual=rise, bound=bound)
        self._look(False, False)
        return True

    def _adapt(self) -> None:
        """There is nothing to adapt: the bound does not oscillate."""

    def _progress(self) -> str:
        return f"gap {self._current_gap():.2%}"

    def _current_gap(self) -> float:
        bounds = [check.bound for check in self._trace[-2:] if check.bound is not None]
        return (
            relative_gap(self._best, bounds[-1]) if bounds and self._best is not None else math.inf
        )

    def _is_close(self) -> bool:
        return self._current_gap() <= self._gap

    def _has_settled(self) -> bool:
        return self._is_close() or super()._has_settled()

    def _polish(self) -> None:
        """For no longer than the run so far, and slowly at first."""
        # The other half of the time goes on looking.
        affordable = (self._pace or 1.0) * self._whole.seconds_left / 2
        count = min(self._last.iterations, _MOST_POLISHES, affordable)
        boosts = 1 + np.linspace(0, 1, int(max(count, _FEWEST_POLISHES)) + 1)[1:] ** 2.5
        for first in range(0, len(boosts), _POLISHES_A_LOOK):
            self._run.report(f"Polishing, {self._progress()}", first, len(boosts))
            self._driver.ask(partial(polish, boosts[first : first + _POLISHES_A_LOOK].tolist()))
            self._look(False, False)
            if self._is_close():
                break
        self._trace[-1] = self._last._replace(energy=self._best)


def _bound(shard: GridShard, _: Link) -> float:
    return shard.bound
