"""Reading marginals or an assignment from the shards of a factor graph."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...graphs.columns import put_runs, runs, starts_of
from ...graphs.factors import Factors, Floats, Ints, Longs, energy_of
from ...graphs.structure.grouping import grouped
from ...protocols.graph.beliefs import Messages, factor_beliefs, to_marginals
from ...protocols.graph.decoding import best_states, decode_in_turn
from ...protocols.graph.shard import GraphShard
from ...protocols.problem import Problem
from ...protocols.shard import Link
from ..driver import Driver
from .spreading import Spread

_TIE = 1e-3  # beliefs this close may be equal but for rounding and the tolerance
# Deciding in turn takes as long as many iterations, so on more effort than this only the end is.
_QUICK_TO_DECIDE = 1 << 21
_NONE = np.empty(0)


class Beliefs(NamedTuple):
    """The first three for marginals, and the others for the most probable assignment."""

    marginals: Floats = _NONE
    of_factors: Floats = _NONE  # the wanted factors' marginals, as full tables of costs
    log_z: float = 0.0
    states: Ints = np.empty(0, np.int32)
    energy: float | None = None


class Reader(NamedTuple):
    """It asks the shards for their messages only if it must."""

    driver: Driver
    spread: Spread
    problem: Problem
    wanted: Longs
    effort: int

    def marginals(self, last: bool, converged: bool) -> Beliefs:
        costs, log_z = self._costs()
        tables = _NONE
        if len(self.wanted):
            scopes = self.problem.factors.take(self.wanted)
            tables = factor_beliefs(scopes, self._messages(costs, scopes, self.wanted))
        log_z += to_marginals(self.problem, costs)
        return Beliefs(costs, tables, log_z)

    def best(self, last: bool, converged: bool) -> Beliefs:
        problem, (costs, _) = self.problem, self._costs()
        states, margin = best_states(problem, costs)
        plain = self._scored(states)
        sure = converged and margin > _TIE and plain.energy != math.inf
        if sure or not (
            last or (self.effort <= _QUICK_TO_DECIDE and not problem.factors.hard.any())
        ):
            return plain
        every = np.arange(len(problem.factors.form))
        states = decode_in_turn(problem, self._messages(costs, problem.factors, every))
        return min(self._scored(states), plain, key=lambda beliefs: beliefs.energy or 0.0)

    def _scored(self, states: Ints) -> Beliefs:
        own = float(self.problem.unary[self.problem.firsts[:-1] + states].sum())
        return Beliefs(states=states, energy=own + energy_of(self.problem.factors, states))

    def _costs(self) -> tuple[Floats, float]:
        """Each variable's belief, and the factors' share of log Z."""
        costs, pieces = np.empty(len(self.problem.unary)), self.driver.finish()
        for portion, piece in zip(self.spread.portions, pieces, strict=True):
            put_runs(costs, self.problem.firsts, portion.variables, piece.values)
        return costs, sum(float(piece.terms[0]) for piece in pieces)

    def _messages(self, costs: Floats, scopes: Factors, ids: Longs) -> Messages:
        """Of the factors `ids`, which are those of `scopes`."""
        portions = self.spread.portions
        cuts, order = grouped(self.spread.homes[ids], len(portions))
        theirs = np.split(order, cuts[1:-1])
        places = (
            p.factors.searchsorted(ids[each]) for p, each in zip(portions, theirs, strict=True)
        )
        parts = self.driver.run([partial(_messages, each) for each in places])
        starts = starts_of(scopes.states[scopes.variables])
        sent, ends = np.empty(starts[-1], np.float32), starts[scopes.starts]
        for each, part in zip(theirs, parts, strict=True):
            sent[runs(ends[each], ends[each + 1] - ends[each])] = part
        return Messages(self.problem.firsts, costs, starts, sent)


def _messages(chosen: Longs, shard: GraphShard, _: Link) -> NDArray[np.float32]:
    return shard.banks.messages(chosen)
