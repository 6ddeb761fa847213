"""A factor graph with its evidence absorbed, and shrunk by all that hard zeros imply."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..graphs.columns import starts_of
from ..graphs.compiling import kernel
from ..graphs.errors import ImpossibleEvidence
from ..graphs.factors import Factors, Flags, Floats, Ints, Longs, cost_of, numbers_of, scope_of
from ..graphs.structure.hypergraph import hypergraph
from .barren import prune
from .consistency import make_consistent, network


class Problem(NamedTuple):
    """The energy is `constant`, plus `unary`, plus the active factors."""

    factors: Factors
    active: Flags  # [factors]: never one of fewer than two variables
    firsts: Longs  # [variables + 1]: where its states start in `unary`
    unary: Floats  # inf for a state that is ruled out
    alive: Flags  # the states that have a place in tables: at least those not ruled out
    sizes: Ints  # [variables]: how many of its states are alive
    constant: float


class Contradiction(ImpossibleEvidence):
    """Raised where variables have only numbers, for a caller who knows their names."""

    def __init__(self, variable: int) -> None:
        super().__init__(variable)
        self.variable = variable

    def named(self, name: Callable[[int], str]) -> ImpossibleEvidence:
        return ImpossibleEvidence(f"the evidence and the hard zeros leave no {name(self.variable)}")


def shrink(
    factors: Factors, unary: Floats, active: Flags | None = None, needed: Flags | None = None
) -> Problem:
    """`unary` is taken over. If only some variables are `needed`, the barren ones are pruned."""
    count, firsts = len(factors.states), starts_of(factors.states)
    active = np.ones(len(factors.form), bool) if active is None else active.copy()
    constant = _fold(factors, active, firsts, unary, np.zeros(count, np.int32), factors.work())
    if needed is not None:
        prune(factors, active, firsts, unary, needed)
    alive, sizes = np.empty(len(unary), bool), np.empty(count, np.int32)
    _count_alive(firsts, unary, alive, sizes)
    if not sizes.all():
        raise Contradiction(int(sizes.argmin()))
    if constant == math.inf:
        raise ImpossibleEvidence("a factor of no variables is 0, so every assignment is forbidden")
    if (hard := active & factors.hard).any():
        net = network(factors, hypergraph(factors, hard), firsts, alive, sizes)
        if (emptied := make_consistent(net)) >= 0:
            raise Contradiction(emptied)
        unary[~alive] = np.inf
    return Problem(factors, active, firsts, unary, alive, sizes, constant)


def states_of(problem: Problem, digits: Ints) -> Ints:
    """[count, variables], from [variables, count] that count only live states and are used up."""
    states = np.flatnonzero(problem.alive) - problem.firsts[:-1].repeat(problem.sizes)
    digits += starts_of(problem.sizes)[:-1, None]
    return states.astype(np.int32).take(digits.T)


def reweighed(problem: Problem, own: Floats, evidence: Floats) -> Problem | None:
    """With other costs for its states, unless they revive one or leave a variable with none.

    It must have no hard factor, since nothing is propagated.
    """
    unary = np.empty(len(own))
    return problem._replace(unary=unary) if _add(problem, own, evidence, unary) else None


@kernel
def _add(problem: Problem, own: Floats, evidence: Floats, unary: Floats) -> bool:
    fits = True
    for v in range(len(problem.sizes)):
        possible = False
        for i in range(np.uint64(problem.firsts[v]), np.uint64(problem.firsts[v + 1])):
            unary[i] = own[i] + evidence[i]
            possible |= unary[i] < math.inf
            fits &= problem.alive[i] | (unary[i] == math.inf)
        fits &= possible
    return bool(fits)


@kernel
def _count_alive(firsts: Longs, unary: Floats, alive: Flags, sizes: Ints) -> None:
    for i in range(len(unary)):
        alive[i] = unary[i] < math.inf
    for v in range(len(sizes)):
        size = 0
        for i in range(np.uint64(firsts[v]), np.uint64(firsts[v + 1])):
            size += alive[i]
        sizes[v] = size


@kernel
def _fold(
    factors: Factors, active: Flags, firsts: Longs, unary: Floats, assignment: Ints, work: Floats
) -> float:
    """Move the factors of one variable into `unary`. Returns the sum of the constants."""
    constant = 0.0
    for f in range(len(active)):
        scope, costs = scope_of(factors, f), numbers_of(factors, f)
        if len(scope) > 1 or not active[f]:
            continue
        active[f] = False
        if not len(scope):
            constant += costs[0]
            continue
        own = unary[firsts[scope[0]] : firsts[scope[0] + 1]]
        if factors.form[f]:
            for state in range(len(own)):
                assignment[scope[0]] = state
                own[state] += cost_of(factors, f, assignment, work)
            continue
        least = math.inf  # is kept apart, or a large one would round the other factors away
        for state in range(len(own)):
            least = min(least, costs[state])
        least = least if least < math.inf else 0.0
        constant += least
        for state in range(len(own)):
            own[state] += costs[state] - least
    return constant
