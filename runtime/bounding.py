"""Rounds of TRW-S, which end when the bound is close to the best energy or has stalled."""

import math
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ..graphs.errors import ImpossibleEvidence
from ..protocols.reweighting import Reweighted
from ..protocols.shard import Link
from .convergence import Tactic, before_lately
from .driver import Driver, Run
from .options import Options
from .result import relative_gap
from .rounds import Reader, Rounds, Work
from .trace import Course

_MOST_ITERATIONS = 1000
_BRAKE = (
    0.8  # multiplies the momentum whenever the bound fails to rise, so that in the end it converges
)
_NARROW_GAP = 5e-3  # a wider one makes any rise in the bound count for less
_FEWEST_POLISHES, _USUAL_POLISHES, _MOST_POLISHES = 6, 48, 400
_AMPLE_ENTRIES = 1 << 26  # over all iterations: this much work is not worth saving
_LOOKS = np.array([0, 2, 3, 4, 6]) / 6  # how far through polishing
_SHARE_FOR_POLISHING = 0.25  # of a time limit


def wanted_gap(options: Options, default: float = 1e-3) -> float:
    return default * bool(options.tol) if options.gap is None else options.gap


class Bounding(Rounds):
    """The residual is how much the bound has lately risen, relative to its size or to a wide gap.

    `constant` is the part of the energy that no shard has.
    """

    keeps_messages = False  # new shards would need as many iterations as all do together

    def __init__(
        self,
        schedule: Reweighted,
        constant: float,
        driver: Driver,
        work: Work,
        reader: Reader,
        run: Run,
    ) -> None:
        most = max(work.default_iterations, _MOST_ITERATIONS)
        super().__init__(driver, work._replace(default_iterations=most), reader, run)
        options, self._whole = run.options, run
        if options.time_limit is not None:
            shorter = replace(options, time_limit=(1 - _SHARE_FOR_POLISHING) * options.time_limit)
            self._run = run._replace(options=shorter)
        self._tactic, self._asked = Tactic(schedule, 0.0), ["trws"]
        self._schedule, self._constant = schedule, constant - 2.0**-46 * abs(constant)  # rounding
        self._gap = wanted_gap(options)

    def finish(self) -> Course:
        settled = self.has_settled()
        if not self._is_close():
            self._polish()
        self._trace[-1] = last = self._last._replace(energy=self._best)
        converged, partition, trace = settled or self._is_close(), self._work.partition, self._trace
        return Course(
            False, converged, last.residual, None, (*trace,), partition, self._resumed_from
        )

    def pass_messages(self) -> bool:
        before, bounds = self._last.bound, [check.bound for check in self._trace]
        setbacks = len(bounds) - len(set(bounds))
        momentum = self._schedule.momentum * _BRAKE**setbacks
        self._tactic = Tactic(replace(self._schedule, momentum=momentum), 0.0)
        super().pass_messages()
        bound, now = math.fsum([*self._driver.ask(_bound), self._constant]), self._last.iterations
        if bound == math.inf:
            raise ImpossibleEvidence("the hard constraints forbid every assignment")
        bound = bound if before is None else max(bound, before)
        self._trace[-1] = self._last._replace(bound=bound)
        # Deciding a graph's variables takes as long as several iterations.
        looked = [check.iterations for check in self._trace if check.energy is not None]
        if not self._work.by_factor or now >= 2 * max(looked, default=0):
            self.look(False, False)
        earlier = [check.bound for check in before_lately(self._trace)]
        rise = relative_gap(bound, earlier[-1]) if earlier and earlier[-1] is not None else math.inf
        if now * self._work.entries > _AMPLE_ENTRIES and (gap := self._current_gap()) < math.inf:
            rise /= max(gap / _NARROW_GAP, 1.0)
        self._trace[-1] = self._last._replace(residual=rise)
        return True

    def adapt(self) -> None:
        """There is nothing to adapt: the bound does not oscillate."""

    def progress(self) -> str:
        return f"gap {gap:.2%}" if (gap := self._current_gap()) < math.inf else "no bound yet"

    def has_settled(self) -> bool:
        return self._is_close() or super().has_settled()

    def _current_gap(self) -> float:
        bounds = [check.bound for check in self._trace[-2:] if check.bound is not None]
        if not bounds or self._best is None:
            return math.inf
        return relative_gap(self._best, bounds[-1])

    def _is_close(self) -> bool:
        return self._current_gap() <= self._gap

    def _polish(self) -> None:
        """Slowly at first. On a large model, for no longer than the run so far."""
        # The other half of the time goes on looking.
        affordable = (self._pace or 1.0) * self._whole.seconds_left / 2
        ample = min(_AMPLE_ENTRIES // self._work.entries, _MOST_POLISHES) * (
            self._options.max_iterations is None
        )
        count = min(max(min(self._last.iterations, _USUAL_POLISHES), ample), affordable)
        steps = np.linspace(0, 1, int(max(count, _FEWEST_POLISHES)) + 1)[1:] ** 2
        for first, last in pairwise((len(steps) * _LOOKS).astype(int).tolist()):
            self._driver.ask(partial(self._schedule.harden, steps[first:last].tolist()))
            self.look(False, False)
            self._run.report(f"Polishing, {self.progress()}", last, len(steps))
            if self._is_close():
                break


def _bound(shard: Any, _: Link) -> float:
    return float(shard.bound)
