"""How a message crosses from one step of a chain to the next, in either direction."""

from typing import Any, NamedTuple

from ...graphs.compiling import inlined, kernel, with_methods
from ...graphs.factors import Floats, Longs
from ...graphs.lanes import (
    Lanes,
    Vectors,
    full_like,
    lane_count,
    quads,
    sixteens,
    swapped_halves,
    swapped_neighbours,
    vectors_like,
    wide_vectors,
)
from ..semirings import Semiring

QUAD = 4  # rows of states are padded with the semiring's zero to a multiple of this


def padded(states: int) -> int:
    return -(-states // QUAD) * QUAD


@with_methods
class Links(NamedTuple):
    """The transitions in a semiring's values. A distance's rows are windows on one array."""

    entries: Floats  # flat
    origin: int
    row_stride: int
    table_stride: int
    size: int
    tables: Longs  # these three as in `Steps`
    into: Longs
    out_of: Longs

    def table(self, step: int) -> int:
        return int(self.tables[step]) if len(self.tables) else 0

    def row(self, table: int, sender: int) -> int:
        return self.origin + table * self.table_stride + sender * self.row_stride


class Linear(NamedTuple):
    """A recurrence that takes O(K) for a distance."""

    recurrence: Any
    weight: float
    work: Floats


@with_methods
class _Edge(NamedTuple):
    """The `Port` of one edge. It undoes the recurrence's normalising."""

    sent: Vectors
    received: Vectors
    labels: int
    weight: float
    ring: Semiring
    total: Any

    def read(self, ring: Semiring, label: int) -> Any:
        return self.sent[label]

    def write(self, label: int, value: Any) -> None:
        self.received[label] = self.ring.times(value, self.total)


@inlined
def _columns(ring: Semiring, links: Links, row: int, h: Floats, out: Vectors) -> int:
    """One vector of the product, which stays in registers. Returns its length."""
    total = full_like(out[0], ring.zero)
    sent = vectors_like(0.0, h)
    for a in range(links.size):
        entries = vectors_like(total, links.entries, row + a * links.row_stride)
        total = ring.add_product(total, entries[0], sent[a])
    out[0] = total
    return lane_count(total)


@inlined
def _product(
    ring: Semiring, linear: Linear | None, links: Links, table: int, h: Floats, out: Floats
) -> None:
    if linear is None:
        b, row = 0, links.row(table, 0)
        while b < links.size:
            left = links.size - b + QUAD - 1
            if left < 16:
                b += _columns(ring, links, row + b, h, quads(out, b))
            elif left < lane_count(wide_vectors(out)[0]):
                b += _columns(ring, links, row + b, h, sixteens(out, b))
            else:
                b += _columns(ring, links, row + b, h, wide_vectors(out, b))
    else:
        sent = vectors_like(0.0, h)
        total = sent[0]
        for a in range(1, links.size):
            total = ring.add(total, sent[a])
        edge = _Edge(sent, vectors_like(0.0, out), links.size, linear.weight, ring, total)
        linear.recurrence.send(ring, edge, linear.work)


@inlined
def pool(ring: Semiring, values: Floats, hub_of: Longs, hubs: Any) -> None:
    for hub in range(len(hubs)):
        hubs[hub] = ring.zero
    for state, hub in enumerate(hub_of):
        hubs[hub] = ring.add(hubs[hub], values[state])


@inlined
def carry(
    ring: Semiring,
    linear: Linear | None,
    links: Links,
    table: int,
    h: Floats,
    out: Floats,
    hubs: Floats,
) -> None:
    """out(b) = sum over a of h(a) * transition(a, b). O(K^2), or O(K) with `linear`.

    `hubs` is [2, padded S]. Its first row is left with h as the hubs hold it.
    """
    routed = len(links.into) > 0
    if routed:
        pool(ring, h, links.into, hubs[0])
    _product(ring, linear, links, table, hubs[0] if routed else h, hubs[1] if routed else out)
    for state, hub in enumerate(links.out_of):
        out[state] = hubs[int(hub < links.size), hub]


@kernel
def cross(ring: Semiring, linear: Linear | None, links: Links, work: Floats) -> None:
    """`carry` for Python, from the first of the four rows of `work` to the second."""
    carry(ring, linear, links, 0, work[0], work[1], work[2:])


@inlined
def from_state(ring: Semiring, links: Links, table: int, sender: int, room: Floats) -> Vectors:
    """The value of the transition to each state."""
    hub = links.into[sender] if len(links.into) else sender
    row = links.row(table, min(hub, links.size - 1))
    for state, other in enumerate(links.out_of):
        if max(hub, other) < links.size:
            room[state] = links.entries[row + other]
        else:
            room[state] = ring.one if hub == other else ring.zero
    return quads(room) if len(links.into) else quads(links.entries, row)


@inlined
def multiply(ring: Semiring, a: Vectors, b: Vectors, out: Vectors, count: int) -> Lanes:
    """Returns the products' total, in every lane."""
    out[0] = total = ring.times(a[0], b[0])
    for i in range(1, count):
        out[i] = product = ring.times(a[i], b[i])
        total = ring.add(total, product)
    total = ring.add(total, swapped_halves(total))
    return ring.add(total, swapped_neighbours(total))
