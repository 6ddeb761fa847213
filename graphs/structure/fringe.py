"""Peeling off, in linear time, the variables whose elimination cannot make the rest any wider.

Those are the ones whose neighbours all lie in one of their factors, and those in series between
two neighbours. Trees, ladders and most small models peel away entirely.
"""

import numpy as np
from numpy.typing import NDArray

from ..compiling import inlined, kernel
from ..factors import Flags, Ints
from .hypergraph import (
    BATCH,
    Hypergraph,
    dissolve,
    enter,
    fetch_neighbours,
    leave,
    members_of,
    slots_of,
)
from .worklist import Worklist, worklist

# A larger table would cost more than the messages that it saves.
LARGEST_CLIQUE = 4096
_MOST_NEIGHBOURS = LARGEST_CLIQUE.bit_length()


def peel(graph: Hypergraph, states: Ints, live: Flags) -> Ints:
    """Eliminate the fringe from `graph`, strike it from `live`, and return its order."""
    order, near = np.empty(len(live), np.int32), np.empty(_MOST_NEIGHBOURS, np.int32)
    _sketch(graph, sketches := np.zeros(len(live), np.uint32))
    most = max(2, int(graph.lengths.max()) - 1)
    excess = np.bitwise_count(sketches).astype(np.int32) - (1 + min(most, _MOST_NEIGHBOURS))
    return order[: _peel(graph, states, live, most, excess, worklist(len(live)), near, order)]


@kernel
def _sketch(graph: Hypergraph, sketches: NDArray[np.uint32]) -> None:
    """Set a bit for each variable and for each of its neighbours. Some will fall together."""
    for f in range(len(graph.lengths)):
        bits = 0
        for v in members_of(graph, f):
            bits |= 1 << (v * 0x9E3779B1 >> 27 & 31)
        for v in members_of(graph, f):
            sketches[v] |= bits


@kernel
def _peel(
    graph: Hypergraph,
    states: Ints,
    live: Flags,
    most: int,
    excess: Ints,
    todo: Worklist,
    near: Ints,
    order: Ints,
) -> int:
    """A variable has at least `excess` neighbours too many, so most need never be looked at."""
    count = fetched = 0
    for v in range(len(live)):
        if live[v] and excess[v] <= 0:
            todo.offer(v)
    while todo.backlog():
        if not fetched:
            batch = todo.ring[todo.ends[0] :][: min(BATCH, todo.backlog())]
            fetch_neighbours(graph, batch, graph.lengths, states, graph.firsts)
            fetched = len(batch)
        v, fetched = todo.take(), fetched - 1
        found, widest = _neighbours(graph, states, v, most, near)
        if found < 0:
            continue
        covered = found == 0 or graph.lengths[widest] > found
        if covered or (found == 2 and states[v] >= min(states[near[0]], states[near[1]])):
            _eliminate(graph, v, widest, near[:found])
            live[v], order[count] = False, v
            count += 1
            for u in near[:found]:
                excess[u] -= 1
                if excess[u] <= 0:
                    todo.offer(u)
    return count


@inlined
def _neighbours(graph: Hypergraph, states: Ints, v: int, most: int, near: Ints) -> tuple[int, int]:
    """List them in `near`. Returns how many, or -1 for too many, and v's widest factor."""
    found, widest, cells = 0, -1, np.int64(states[v])
    for slot in slots_of(graph, v):
        f = graph.owners[slot]
        if widest < 0 or graph.lengths[f] > graph.lengths[widest]:
            widest = f
        for u in members_of(graph, f):
            new = u != v
            for known in near[:found]:
                new &= u != known
            if new:
                cells *= states[u]
                if found == most or cells > LARGEST_CLIQUE:
                    return -1, widest
                near[found] = u
                found += 1
    return found, widest


@inlined
def _eliminate(graph: Hypergraph, v: int, heir: int, near: Ints) -> None:
    """Replace v's factors with one over its neighbours, which takes the place of `heir`."""
    while graph.degrees[v]:
        slot = graph.slots[graph.firsts[v]]
        f = graph.owners[slot]
        leave(graph, slot)
        dissolve(graph, f)
    if len(near) > 1:
        for u in near:
            enter(graph, heir, u)
