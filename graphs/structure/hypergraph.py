"""Which variables each factor holds and which factors hold each variable, editable in place."""

from typing import Any, NamedTuple

import numpy as np

from ..compiling import inlined, kernel, viewing
from ..factors import Factors, Flags, Ints, upcoming
from ..lanes import prefetch

BATCH = 32  # how many variables to give `fetch_neighbours` at once
_SLOTS_FETCHED = 8


class Hypergraph(NamedTuple):
    """A slot is one variable's place in one factor. A factor that joins nothing has no slots.

    What is known of one factor, slot or variable is interleaved, so it takes one cache line.
    Those columns have at least two entries, the spare ones being 0.
    """

    starts: Ints  # [factors]: its first slot
    lengths: Ints  # [factors]
    members: Ints  # [slots]: the variable
    owners: Ints  # [slots]: the factor
    places: Ints  # [slots]: where it is listed in `slots`
    firsts: Ints  # [variables]: where its list starts in `slots`
    degrees: Ints  # [variables]
    slots: Ints


def hypergraph(factors: Factors, active: Flags, live: Flags | None = None) -> Hypergraph:
    """Of the active factors and live variables. With all live, slots are those of `factors`."""
    count, slots = len(factors.states), len(factors.variables)
    starts, lengths = _interleaved(2, len(active))
    members, owners, places = _interleaved(3, slots)
    firsts, degrees = _interleaved(2, count)
    listed = np.zeros(slots, np.int32)  # prefetching reads past those that are filled
    graph = Hypergraph(starts, lengths, members, owners, places, firsts, degrees, listed)
    _fill(factors, active, np.ones(count, bool) if live is None else live, graph)
    return graph


def _interleaved(columns: int, length: int) -> Ints:
    # Numba would take a column of one entry to be contiguous, and compile everything again.
    return np.zeros((max(length, 2), columns), np.int32).T


@kernel
def _fill(factors: Factors, active: Flags, live: Flags, graph: Hypergraph) -> None:
    variables = factors.variables
    for f in range(len(active)):
        start, length = factors.starts[f], 0
        graph.starts[f] = start
        for slot in range(start, factors.starts[f + 1] if active[f] else start):
            prefetch(graph.degrees, upcoming(variables, slot + 32))
            graph.members[start + length], graph.owners[slot] = variables[slot], f
            length += live[variables[slot]]
        graph.lengths[f] = length if length > 1 else 0
        for v in members_of(graph, f):
            graph.degrees[v] += 1
    total = 0
    for v in range(len(live)):
        total += graph.degrees[v]
        graph.firsts[v] = total
    for f in range(len(active) - 1, -1, -1):
        for slot in range(graph.starts[f], graph.starts[f] + graph.lengths[f]):
            prefetch(graph.firsts, upcoming(variables, slot - 48))
            prefetch(graph.slots, graph.firsts[upcoming(variables, slot - 24)] - 1)
            v = graph.members[slot]
            graph.firsts[v] -= 1
            _list(graph, slot, graph.firsts[v])


@viewing
def members_of(graph: Hypergraph, f: int) -> Ints:
    return graph.members[graph.starts[f] : graph.starts[f] + graph.lengths[f]]


@viewing
def slots_of(graph: Hypergraph, v: int) -> Ints:
    return graph.slots[graph.firsts[v] : graph.firsts[v] + graph.degrees[v]]


@inlined
def fetch_neighbours(
    graph: Hypergraph, variables: Ints, by_factor: Any, one: Any, other: Any
) -> None:
    """Prefetch the factors of some variables a link at a time, so that the waits overlap.

    With them come their entries in `by_factor`, and their members' in the last two arrays.
    """
    for v in variables:
        prefetch(graph.firsts, v)
    for v in variables:
        prefetch(graph.slots, graph.firsts[v])
    for v in variables:
        for slot in slots_of(graph, v)[:_SLOTS_FETCHED]:
            prefetch(graph.owners, slot)
    for v in variables:
        for slot in slots_of(graph, v)[:_SLOTS_FETCHED]:
            prefetch(graph.starts, graph.owners[slot])
            prefetch(by_factor, graph.owners[slot])
    for v in variables:
        for slot in slots_of(graph, v)[:_SLOTS_FETCHED]:
            for u in members_of(graph, graph.owners[slot])[:_SLOTS_FETCHED]:
                prefetch(one, u)
                prefetch(other, u)


@inlined
def _list(graph: Hypergraph, slot: int, place: int) -> None:
    graph.slots[place], graph.places[slot] = slot, place


@inlined
def leave(graph: Hypergraph, slot: int) -> None:
    """Take a slot's variable out of its factor. The factor's last slot moves into the gap."""
    v, f = graph.members[slot], graph.owners[slot]
    graph.degrees[v] -= 1
    _list(graph, graph.slots[graph.firsts[v] + graph.degrees[v]], graph.places[slot])
    graph.lengths[f] -= 1
    last = graph.starts[f] + graph.lengths[f]
    if last != slot:
        graph.members[slot] = graph.members[last]
        _list(graph, slot, graph.places[last])


@inlined
def enter(graph: Hypergraph, f: int, v: int) -> None:
    """Put a variable in a factor. Each must have lost a slot before, to leave room."""
    slot = graph.starts[f] + graph.lengths[f]
    graph.members[slot] = v
    _list(graph, slot, graph.firsts[v] + graph.degrees[v])
    graph.lengths[f] += 1
    graph.degrees[v] += 1


@inlined
def dissolve(graph: Hypergraph, f: int) -> None:
    while graph.lengths[f]:
        leave(graph, graph.starts[f] + graph.lengths[f] - 1)
