"""Each question about chains, as passes in the fastest semiring that is exact for it."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...graphs.arrays import frozen
from ...graphs.chain.steps import NONE, Steps
from ...graphs.errors import ImpossibleEvidence, ModelError
from ...graphs.factors import Floats, Ints, Longs
from ...graphs.pairwise import Distance
from ..choice import distance_recurrence
from ..recurrences import work_size
from ..semirings import SCALED, LogDomain, MinSum, Scaled, Semiring
from .links import QUAD, Linear, Links, padded
from .paths import Ranking, Trail, rank, trace
from .sweep import WORK_ROWS, Course, convert, sweep

# `Scaled` is tried if no transition is below 2^-200 of the best, and is exact if nothing that
# matters falls below `_FAINTEST`. Totals stay within `_DRIFT` of 1, so a score that was raised to
# `_FLOOR` is always noticed, and no product of these limits underflows.
_WIDEST_COUPLING = 200 * math.log(2)
_DRIFT, _FAINTEST, _FLOOR = 2.0**50, 2.0**-300, 2.0**-360
_COST_DRIFT = 256.0
# Up to this many states, vectors across a table beat a distance's recurrence.
_DENSE_BEATS_LINEAR = 32


class _Underflow(Exception):
    pass


class Passes:
    """Some chains in one semiring's values."""

    def __init__(self, steps: Steps, ring: Semiring) -> None:
        self.steps, self.ring, self._scaled = steps, ring, isinstance(ring, Scaled)
        self.width, self.linear, self._least = padded(steps.states), None, steps.least_transition
        if isinstance(distance := steps.transitions, Distance):
            costs = distance.weight * distance.profile(steps.size)
            if steps.size > _DENSE_BEATS_LINEAR:
                repels = distance.weight < 0
                recurrence = distance_recurrence(distance, steps.size, repels, ring, np.float64)
                work = np.empty(work_size(steps.size, 1))
                self.linear = Linear(recurrence, float(distance.weight), work)
        else:
            costs = distance - self._least
        allowed = costs < math.inf
        if (
            self._scaled
            and not 0 <= costs.min() <= costs.max(initial=0, where=allowed) <= _WIDEST_COUPLING
        ):
            raise _Underflow
        self._entries = np.exp(-costs) if self._scaled else costs
        self._strict = self._scaled and bool(len(steps.into) or not allowed.all())

    def links(self, backward: bool) -> Links:
        steps, entries, size = self.steps, self._entries, self.steps.size
        routes = (steps.out_of, steps.into) if backward else (steps.into, steps.out_of)
        indices = (frozen(each, np.int64) for each in (steps.tables, *routes))
        if entries.ndim == 1:
            mirrored = np.concatenate([entries[:0:-1], entries, [self.ring.zero] * QUAD])
            return Links(mirrored, size - 1, -1, 0, size, *indices)
        tables = np.full((len(entries), size, padded(size)), self.ring.zero)
        tables[:, :, :size] = entries.mT if backward else entries
        return Links(tables.ravel(), 0, padded(size), size * padded(size), size, *indices)

    def forward(self, keep: bool = True, again: bool = False) -> Floats:
        """Returns each chain's cost. Unless a pass follows `again`, messages replace scores."""
        steps, course = self.steps, self.course
        if keep and not again and not len(steps.rows):
            self.messages = course.values
        else:
            self.messages = np.empty((steps.length if keep else 1, self.width))
        costs = self._sweep(course, self.links(False), False, np.empty((0, 0, 0)))
        lengths = np.diff(steps.starts)
        with np.errstate(over="ignore", invalid="ignore"):
            costs += self._initial[1] + self._final[1] + (lengths - 1) * self._least
        costs[lengths == 0] = 0
        if not (costs > -math.inf).all():
            raise ModelError("the scores of a path add up to more than a float64 holds")
        return costs

    def backward(self, tally: bool = False) -> Floats:
        """Turns the messages into marginals, and returns the transitions' counts [M or 0, K, K]."""
        course, size = self.course, self.steps.size
        counts = np.zeros((len(self.steps.matrices()) * tally, size, padded(size)))
        turned = course._replace(first=course.last, last=course.first)
        self._sweep(turned, self.links(True), True, counts)
        return counts[:, :, :size].mT

    def probabilities(self, normalised: bool) -> Floats:
        """[N, S] from the messages, which it overwrites. Logs of 1e16 cannot be `normalised`."""
        values = self.messages
        if not self._scaled:
            np.exp(np.negative(values, out=values), out=values)
        if not (self._scaled and normalised):
            values /= np.einsum("ij->i", values)[:, None]
        return values[:, : self.steps.states]

    @cached_property
    def trail(self) -> Trail:
        starts, weights = self.course.starts, np.zeros(self.width)
        return Trail(starts, self.messages, self.links(True), self._final[0], weights)

    def paths(self, count: int = 1, seeds: Longs = NONE) -> Ints:
        paths = np.empty((count, self.steps.length), np.int32)
        trace(self.ring, self.trail, frozen(seeds, np.int64), paths)
        return paths

    def ranked(self, chain: int, count: int) -> tuple[Ints, Floats]:
        """One chain's best paths, and how much more than the first each costs."""
        length = int(self.steps.starts[chain + 1] - self.steps.starts[chain])
        ranking = Ranking.of(count, length, self.steps.states)
        assert isinstance(self.ring, MinSum)
        found = rank(self.ring, self.trail, chain, ranking)
        return ranking.paths[:found], ranking.costs[:found]

    def _sweep(self, course: Course, links: Links, backward: bool, counts: Floats) -> Floats:
        costs, work = np.empty(self.steps.chains), np.zeros((WORK_ROWS, self.width))
        faintest = sweep(
            self.ring, self.linear, course, links, backward, self.messages, counts, costs, work
        )
        if self._scaled and not faintest >= _FAINTEST:
            raise _Underflow
        return costs

    def _converted(self, scores: Floats, sign: float) -> tuple[Floats, Floats]:
        values, offsets = np.empty((len(scores), self.width)), np.empty(len(scores))
        if scores.shape != values.shape:
            values[:, : scores.shape[1]], values[:, scores.shape[1] :] = scores, sign * math.inf
            scores = values
        floor = _FLOOR * self._strict
        convert(self.ring, frozen(scores, np.float64), sign, floor, values, offsets)
        return values, offsets

    @cached_property
    def _initial(self) -> tuple[Floats, Floats]:
        return self._converted(self.steps.initial, 1.0)

    @cached_property
    def _final(self) -> tuple[Floats, Floats]:
        return self._converted(self.steps.final, 1.0)

    @cached_property
    def course(self) -> Course:
        steps = self.steps
        return Course(
            frozen(steps.starts, np.int64),
            *self._converted(steps.scores, steps.sign),
            frozen(steps.rows, np.int64),
            self._initial[0],
            self._final[0],
            *((1 / _DRIFT, _DRIFT) if self._scaled else (-_COST_DRIFT, _COST_DRIFT)),
            self._strict,
        )


def summing[Answer](steps: Steps, job: Callable[[Passes], Answer]) -> Answer:
    """On probabilities, and again on logs if that may have underflowed."""
    try:
        return job(Passes(steps, SCALED))
    except _Underflow:
        pass
    return job(Passes(steps, LogDomain()))


def possible(steps: Steps, costs: Floats) -> Floats:
    if not (allowed := costs < math.inf).all():
        which = f" of chain {steps.first + allowed.argmin()}" * (steps.first + len(costs) > 1)
        raise ImpossibleEvidence(f"the evidence and the hard zeros forbid every path{which}")
    return costs


class Posterior(NamedTuple):
    log_z: Floats  # [B]
    marginals: Floats  # [N, S]
    transitions: Floats  # [M, K, K] expected counts, if they were asked for


def log_partitions(steps: Steps) -> Floats:
    """[B], with -inf for a chain that has no path."""
    return -summing(steps, lambda passes: passes.forward(keep=False))


def posterior(steps: Steps, tally: bool = False) -> Posterior:
    def job(passes: Passes) -> Posterior:
        log_z = -possible(steps, passes.forward(again=True))
        counts = passes.backward(tally)
        return Posterior(log_z, passes.probabilities(normalised=True), counts)

    return summing(steps, job)


def viterbi(steps: Steps) -> tuple[Passes, Floats]:
    """The forward pass of the best paths, and their costs."""
    passes = Passes(steps, MinSum())
    return passes, possible(steps, passes.forward())
