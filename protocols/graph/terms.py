"""The messages from a block of factors to all their variables, for each family of factor.

Every `send_all` reads the costs in `cavities` and fills `sent` with, in the semiring's arithmetic,

    sent_i(a) = sum over the assignments x with x_i = a of  potential(x) * product of cavity_j(x_j)

where j runs over the other variables. A message may be off by a constant cost, and that of the
first is returned.
"""

from typing import Any, NamedTuple

from ...graphs.compiling import inlined, with_methods
from ...graphs.factors import LABEL, LAYER, SOURCE, TARGET
from ...graphs.lanes import Lanes, Vectors, bits_of, maximum, minimum, where, wide_vectors
from ..semirings import INFINITY, LARGEST_COST, SCALED, LogDomain, MinSum, Semiring
from .block import Block

# Beside this, whatever underflowed in a sum of probabilities is below float32 precision.
_SMALLEST_TRUSTED = 1e-28

CostRing = MinSum | LogDomain


@with_methods
class Tables(NamedTuple):
    """Tables of any shape, in two operations a cell for all the messages together."""

    taken_off: float = 0.0

    def send_all(self, ring: CostRing, block: Block, offset: bool) -> Lanes:
        _contract(ring, block, wide_vectors(block.scratch.cavities), False)
        return block.everywhere(self.taken_off)


@with_methods
class ScaledTables(NamedTuple):
    """Sum-product on probabilities, and on costs in the lanes where that may have underflowed.

    A table too steep for probabilities holds -1 - cost. No lane's result depends on another's.
    """

    smallest: float = _SMALLEST_TRUSTED

    def send_all(self, ring: LogDomain, block: Block, offset: bool) -> Lanes:
        scratch, states = block.scratch, block.shape[-1]
        cavities, sent = wide_vectors(scratch.cavities), wide_vectors(scratch.sent)
        spare = wide_vectors(scratch.work) + 2 * len(block.shape)
        for state in range(states):
            spare[state] = SCALED.from_cost(cavities[state])
        _contract(SCALED, block, spare, False)
        doubtful = where(block.number(0) < 0.0, block.everywhere(1.0), 0.0)
        for state in range(states):
            tiny = where(sent[state] < self.smallest, block.everywhere(1.0), 0.0)
            doubtful = maximum(where(cavities[state] < INFINITY, tiny, 0.0), doubtful)
            sent[state] = spare[state] = SCALED.to_cost(sent[state])
        if bits_of(block.in_use(doubtful) > 0.0):
            _contract(ring, block, cavities, True)
            for state in range(states):
                sent[state] = where(doubtful > 0.0, sent[state], spare[state])
        return block.everywhere(0.0)


@inlined
def _contract(ring: Semiring, block: Block, given: Vectors, to_costs: bool) -> None:
    """Walk the table as a tree with a level for each variable, and the last one at the leaves.

    before[i] is the product of the cavities on the path to level i, and after[i] the sum so far of
    the subtrees there. A subtree's sum, times `before`, is a term of that level's message.
    """
    shape, at, last = block.shape, block.scratch.digits, len(block.shape) - 2
    before, sent = wide_vectors(block.scratch.work), wide_vectors(block.scratch.sent)
    after, cell, level = before + len(shape), 0, 0
    for state in range(shape[-1]):
        sent[state] = ring.zero
    for i in range(last):
        at[i], after[i] = shape[i], ring.zero
    before[0] = ring.one
    while level >= 0:
        for i in range(level, last):
            before[i + 1] = ring.times(before[i], given[at[i]])
        total, path = block.everywhere(ring.zero), before[last]
        for state in range(shape[last], shape[last + 1]):
            value = block.number(cell)
            if to_costs:
                value = where(value < 0.0, -1.0 - value, SCALED.to_cost(value))
            total = ring.add_product(total, value, given[state])
            sent[state] = ring.add_product(sent[state], value, path)
            cell += 1
        level = last - 1
        while level >= 0:
            state = at[level]
            sent[state] = ring.add_product(sent[state], before[level], total)
            total = ring.add_product(after[level], given[state], total)
            if state + 1 < shape[level + 1]:
                at[level], after[level] = state + 1, total
                break
            at[level], after[level] = shape[level], ring.zero
            level -= 1


@with_methods
class Trellises(NamedTuple):
    """Forward and backward through the arcs, with each layer's least cost taken off the next."""

    largest_shift: float = LARGEST_COST

    def send_all(self, ring: CostRing, block: Block, offset: bool) -> Lanes:
        form, scratch = block.wiring.forms[block.head["form"]], block.scratch
        arcs, nodes = block.wiring.arcs[form["start"] : form["stop"]], form["nodes"]
        cavities, sent = wide_vectors(scratch.cavities), wide_vectors(scratch.sent)
        before, after = wide_vectors(scratch.work), wide_vectors(scratch.work) + nodes
        for node in range(2 * nodes):
            before[node] = ring.zero
        for state in range(block.shape[-1]):
            sent[state] = ring.zero
        before[0] = after[nodes - 1] = ring.one

        shift = least = block.everywhere(0.0)
        for a in range(len(arcs)):
            layer, source, target = arcs[a, LAYER], arcs[a, SOURCE], arcs[a, TARGET]
            if not a or layer != arcs[a - 1, LAYER]:
                shift, least = least, block.everywhere(self.largest_shift)
            state = block.shape[layer] + arcs[a, LABEL]
            cost = before[source] - shift + block.number(a) + cavities[state]
            before[target], least = ring.add(before[target], cost), minimum(cost, least)

        shifts = least = block.everywhere(0.0)
        for a in range(len(arcs) - 1, -1, -1):
            layer, source, target = arcs[a, LAYER], arcs[a, SOURCE], arcs[a, TARGET]
            if a == len(arcs) - 1 or layer != arcs[a + 1, LAYER]:
                shift, shifts, least = least, shifts + least, block.everywhere(self.largest_shift)
            state = block.shape[layer] + arcs[a, LABEL]
            cost = after[target] - shift + block.number(a)
            sent[state] = ring.add_product(sent[state], before[source], cost)
            cost = cost + cavities[state]
            after[source], least = ring.add(after[source], cost), minimum(cost, least)
        return shifts


@with_methods
class Distances(NamedTuple):
    """One of the grid's recurrences, once in each direction."""

    recurrence: Any

    def send_all(self, ring: CostRing, block: Block, offset: bool) -> Lanes:
        cavities, sent = wide_vectors(block.scratch.cavities), wide_vectors(block.scratch.sent)
        labels, weight = block.shape[1], block.number(0)
        for first in 0, labels:
            port = _Edges(cavities + first, sent + (labels - first), weight, labels)
            self.recurrence.send(ring, port, block.scratch.work)
        total = cavities[labels]  # which the recurrence divided by
        for label in range(1, labels if offset else 0):
            total = ring.add(total, cavities[labels + label])
        return total


@with_methods
class _Edges(NamedTuple):
    """A `Port`."""

    cavity: Vectors
    message: Vectors
    weight: Lanes
    labels: int

    def read(self, ring: Semiring, label: int) -> Lanes:
        return self.cavity[label]

    def write(self, label: int, value: Lanes) -> None:
        self.message[label] = value


Term = Tables | ScaledTables | Trellises | Distances
