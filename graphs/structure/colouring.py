"""Colouring the variables so that no factor holds two of one colour."""

import numpy as np

from ..compiling import kernel
from ..factors import Flags, Ints, Longs
from .grouping import grouped
from .hypergraph import Hypergraph, members_of, slots_of


def colour_classes(graph: Hypergraph, live: Flags) -> tuple[Longs, Ints]:
    """The live variables, grouped by colour as `grouped` does. A grid gets two colours."""
    (ids,), colours = np.nonzero(live), np.full(len(live), len(live), np.int32)
    count = _colour_greedily(graph, live, colours, np.full(len(live) + 1, -1, np.int32))
    starts, order = grouped(colours[ids], count)
    return starts, ids[order].astype(np.int32)


@kernel
def _colour_greedily(graph: Hypergraph, live: Flags, colours: Ints, barred: Ints) -> int:
    """Each takes the lowest colour that no neighbour has. Costs the sum of the squared arities."""
    count = 0
    for v in range(len(live)):
        if live[v]:
            for slot in slots_of(graph, v):
                for u in members_of(graph, graph.owners[slot]):
                    barred[colours[u]] = v
            colour = 0
            while barred[colour] == v:
                colour += 1
            colours[v], count = colour, max(count, colour + 1)
    return count
