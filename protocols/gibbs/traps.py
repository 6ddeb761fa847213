"""Telling variables that are certain from those that are stuck.

Chains that all sit in one place agree perfectly. A variable that never moves is believed only if it
would prefer its state whatever its neighbours did, apart from those that are observed or already
believed. Otherwise its neighbours may be holding it while it holds them.
"""

import math

import numpy as np

from ...graphs.compiling import compiled, inlined, kernel
from ...graphs.factors import DISTANCE, Factors, Flags, Floats, Ints, cost_of, count_up, scope_of
from ...graphs.structure.hypergraph import Hypergraph, hypergraph, slots_of
from ..problem import Problem

_PASSES = 16
_MOST_STEPS = 1 << 16  # in trying the neighbours of one factor; beyond it the worst is assumed
_TIE = 1e-6


def any_stuck(problem: Problem, still: Ints, states: Ints) -> bool:
    """Whether some of the `still` variables are not to be believed in their `states`."""
    if not len(still):
        return False
    factors, settled = problem.factors, problem.sizes == 1
    graph = hypergraph(factors, problem.active)
    room = states.copy(), np.empty_like(states), factors.work()
    for _ in range(_PASSES):
        _settle(problem, graph, still, states, settled, *room)
        if (believed := settled[still]).all() or not believed.any():
            break
        still = still[~believed]
    return not believed.all()


@kernel
def _settle(
    problem: Problem,
    graph: Hypergraph,
    still: Ints,
    states: Ints,
    settled: Flags,
    trial: Ints,
    loose: Ints,
    work: Floats,
) -> None:
    """Settle v if each other state k has unary[k] - unary[own] + the sum of `_least_rise` > 0."""
    for v in still:
        own, sure = problem.unary[problem.firsts[v] : problem.firsts[v + 1]], True
        for k in range(len(own)):
            if sure and k != states[v] and own[k] < math.inf:
                margin = own[k] - own[states[v]]
                for slot in slots_of(graph, v):
                    f = graph.owners[slot]
                    count = _list_loose(problem.factors, f, v, settled, loose)
                    margin += _least_rise(problem.factors, f, v, k, loose[:count], trial, work)
                    for u in loose[:count]:
                        trial[u] = states[u]
                sure = not margin <= _TIE  # NaN means that some factor never allows k
        settled[v] = sure


@inlined
def _list_loose(factors: Factors, f: int, v: int, settled: Flags, loose: Ints) -> int:
    count = 0
    for u in scope_of(factors, f):
        loose[count] = u
        count += u != v and not settled[u]
    return count


@compiled
def _least_rise(
    factors: Factors, f: int, v: int, k: int, loose: Ints, trial: Ints, work: Floats
) -> float:
    """A lower bound, over the loose variables' states, on what f charges for moving v to k."""
    form, state = factors.forms[factors.form[f]], trial[v]
    if form["family"] == DISTANCE and len(loose):
        slope = 2 * (factors.states[v] - 1) if form["power"] == 2 else 1
        weight = abs(factors.costs[factors.offsets[f]])
        return float(-weight * min(slope * abs(k - state), form["cap"]))
    cells, least = 1.0, math.inf
    for u in loose:
        cells, trial[u] = cells * factors.states[u], 0
    if len(loose) and cells * (1 + form["stop"] - form["start"]) > _MOST_STEPS:
        return -math.inf
    for _ in range(int(cells)):
        trial[v] = k
        moved = cost_of(factors, f, trial, work)
        trial[v] = state
        if moved < math.inf:
            least = min(least, moved - cost_of(factors, f, trial, work))
        count_up(trial, loose, factors.states)
    return least
