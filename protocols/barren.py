"""Pruning the variables that a query cannot feel, such as a Bayes net's unobserved leaves.

A variable is barren if it has no preference of its own, lies in one factor, and that factor sums
over it to a constant. This is tested on the numbers, so no model need declare its direction.
"""

import math

from ..graphs.compiling import inlined, kernel
from ..graphs.factors import TABLE, Factors, Flags, Floats, Longs, numbers_of, scope_of
from ..graphs.structure.hypergraph import Hypergraph, dissolve, hypergraph
from ..graphs.structure.worklist import Worklist, worklist

_ROUNDING = 1e-13


def prune(factors: Factors, active: Flags, firsts: Longs, unary: Floats, needed: Flags) -> None:
    """Make each barren factor inactive, and leave its constant as its variable's only state."""
    graph = hypergraph(factors, active)
    _prune(factors, graph, active, firsts, unary, needed, worklist(len(needed)))


@kernel
def _prune(
    factors: Factors,
    graph: Hypergraph,
    active: Flags,
    firsts: Longs,
    unary: Floats,
    needed: Flags,
    todo: Worklist,
) -> None:
    for v in range(len(needed)):
        todo.offer(v)
    while todo.backlog():
        v = todo.take()
        own = unary[firsts[v] : firsts[v + 1]]
        barren = graph.degrees[v] == 1 and not needed[v]
        for cost in own:
            barren &= cost == own[0]
        if not barren:
            continue
        f = graph.owners[graph.slots[graph.firsts[v]]]
        constant = _summed_cost(factors, f, v)
        if constant < math.inf:
            own[0] += constant
            for state in range(1, len(own)):
                own[state] = math.inf
            active[f] = False
            dissolve(graph, f)
            for u in scope_of(factors, f):
                todo.offer(u)


@inlined
def _summed_cost(factors: Factors, f: int, v: int) -> float:
    """-ln of the factor's sum over v if that is constant, else inf."""
    scope, form = scope_of(factors, f), factors.forms[factors.form[f]]
    if form["family"] != TABLE:
        return 0.0 if form["conditional"] and scope[-1] == v else math.inf
    cells = stride = 1
    for u in scope:
        cells, stride = cells * factors.states[u], 1 if u == v else stride * factors.states[u]
    table, span = numbers_of(factors, f), stride * factors.states[v]
    base, first = math.inf, 0.0
    for cell in range(0, span, stride):
        base = min(base, table[cell])
    for block in range(0, cells, span):
        for start in range(block, block + stride):
            total = 0.0
            for cell in range(start, start + span, stride):
                total += math.exp(base - table[cell])
            first = first if start else total
            if not abs(total - first) <= _ROUNDING * first:
                return math.inf
    return base - math.log(first)
