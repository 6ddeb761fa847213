"""Arc consistency: striking out each state that some hard factor cannot support."""

import math
from typing import NamedTuple

import numpy as np

from ..graphs.compiling import compiled, inlined, kernel
from ..graphs.factors import (
    LABEL,
    LAYER,
    SOURCE,
    TABLE,
    TARGET,
    Factors,
    Flags,
    Floats,
    Ints,
    Longs,
    numbers_of,
    scope_of,
)
from ..graphs.structure.hypergraph import Hypergraph, slots_of
from ..graphs.structure.worklist import Worklist, worklist

TRAIL, WORK = range(2)


class Network(NamedTuple):
    """The states that are still possible, and what it takes to narrow them and to go back."""

    factors: Factors
    graph: Hypergraph
    firsts: Longs  # [variables + 1]: the place of its first state
    alive: Flags  # [states]
    sizes: Ints  # [variables]: how many are alive
    todo: Worklist  # of factors
    trail: Ints  # [states, 2]: each state struck out, and its variable
    counters: Longs  # the length of the trail, and the work done
    # For one factor at a time:
    offsets: Longs  # where each of its variables starts in the next two
    given: Floats
    least: Floats
    digits: Longs
    paths: Floats


def network(
    factors: Factors, graph: Hypergraph, firsts: Longs, alive: Flags, sizes: Ints
) -> Network:
    offsets, digits = np.empty((2, graph.lengths.max(initial=0) + 1), np.int64)
    given, least = np.empty((2, len(alive)))
    trail, counters = np.empty((len(alive), 2), np.int32), np.zeros(2, np.int64)
    state = alive, sizes, worklist(len(factors.form)), trail, counters
    return Network(factors, graph, firsts, *state, offsets, given, least, digits, factors.work())


@kernel
def make_consistent(net: Network) -> int:
    """Returns a variable that is left with no state, or -1."""
    for f in range(len(net.graph.lengths)):
        if net.graph.lengths[f]:
            net.todo.offer(f)
    return propagate(net)


@compiled
def propagate(net: Network) -> int:
    """Revise the factors that wait, and those that they disturb. Returns as `make_consistent`."""
    emptied = -1
    while net.todo.backlog():
        f = net.todo.take()
        if emptied >= 0:
            continue
        allow_alive(net, f)
        least_costs(net, f)
        for i, v in enumerate(scope_of(net.factors, f)):
            size = net.sizes[v]
            for state in range(net.factors.states[v]):
                if net.least[net.offsets[i] + state] == math.inf:
                    strike(net, v, state)
            if net.sizes[v] < size:
                disturb(net, v, f)
            if not net.sizes[v] and emptied < 0:
                emptied = v
    return emptied


@inlined
def strike(net: Network, v: int, state: int) -> None:
    place, length = net.firsts[v] + state, net.counters[TRAIL]
    if net.alive[place]:
        net.alive[place], net.trail[length, 0], net.trail[length, 1] = False, place, v
        net.sizes[v] -= 1
        net.counters[TRAIL] += 1


@inlined
def restore(net: Network, length: int) -> None:
    """Bring back the states struck out since the trail had that length."""
    for i in range(length, net.counters[TRAIL]):
        net.alive[net.trail[i, 0]] = True
        net.sizes[net.trail[i, 1]] += 1
    net.counters[TRAIL] = length


@inlined
def disturb(net: Network, v: int, cause: int) -> None:
    for slot in slots_of(net.graph, v):
        f = net.graph.owners[slot]
        if f != cause and net.factors.hard[f]:
            net.todo.offer(f)


@inlined
def allow_alive(net: Network, f: int) -> None:
    """Set `given` to 0 for each state of f's variables that is alive, and to inf for the rest."""
    place = net.offsets[0] = 0
    for i, v in enumerate(scope_of(net.factors, f)):
        for alive in net.alive[net.firsts[v] : net.firsts[v + 1]]:
            net.given[place] = 0.0 if alive else math.inf
            place += 1
        net.offsets[i + 1] = place


@compiled
def least_costs(net: Network, f: int) -> None:
    """Set `least` to the min-marginals of a table or trellis plus the costs in `given`."""
    arity = len(scope_of(net.factors, f))
    for place in range(net.offsets[arity]):
        net.least[place] = math.inf
    if net.factors.forms[net.factors.form[f]]["family"] == TABLE:
        _least_in_table(net, numbers_of(net.factors, f), arity - 1)
    else:
        _least_in_trellis(net, f)


@inlined
def _least_in_table(net: Network, costs: Floats, last: int) -> None:
    at, start, stop = net.digits, net.offsets[last], net.offsets[last + 1]
    for i in range(last):
        at[i] = net.offsets[i]
    cell = level = 0
    while level >= 0:
        before, best = 0.0, math.inf
        for i in range(last):
            before += net.given[at[i]]
        if before < math.inf:
            for place in range(start, stop):
                cost = before + net.given[place] + costs[cell + place - start]
                net.least[place], best = min(net.least[place], cost), min(best, cost)
            for i in range(last):
                net.least[at[i]] = min(net.least[at[i]], best)
        cell, level = cell + stop - start, last - 1
        net.counters[WORK] += last + stop - start
        while level >= 0:
            at[level] += 1
            if at[level] < net.offsets[level + 1]:
                break
            at[level] = net.offsets[level]
            level -= 1


@inlined
def _least_in_trellis(net: Network, f: int) -> None:
    form = net.factors.forms[net.factors.form[f]]
    arcs, nodes = net.factors.arcs[form["start"] : form["stop"]], form["nodes"]
    costs = numbers_of(net.factors, f)
    before, after = net.paths[:nodes], net.paths[nodes:]
    for node in range(nodes):
        before[node] = after[node] = math.inf
    before[0] = after[nodes - 1] = 0.0
    for a in range(len(arcs)):
        cost = costs[a] + net.given[net.offsets[arcs[a, LAYER]] + arcs[a, LABEL]]
        before[arcs[a, TARGET]] = min(before[arcs[a, TARGET]], before[arcs[a, SOURCE]] + cost)
    for a in range(len(arcs) - 1, -1, -1):
        place = net.offsets[arcs[a, LAYER]] + arcs[a, LABEL]
        cost = costs[a] + net.given[place] + after[arcs[a, TARGET]]
        after[arcs[a, SOURCE]] = min(after[arcs[a, SOURCE]], cost)
        net.least[place] = min(net.least[place], before[arcs[a, SOURCE]] + cost)
    net.counters[WORK] += 4 * len(arcs)
