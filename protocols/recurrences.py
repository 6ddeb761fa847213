"""One recurrence for each shape of pairwise term, each written once for all its semirings.

Every `send` computes, for `WIDE` edges at once or for one, and in the semiring's own arithmetic,

    out(b) = sum over a of  h(a) * potential(w * V(a, b))  /  sum over a of h(a)

where the port supplies the sender's cavity h and the edge weight w, and takes `out`. A recurrence
reads all of h before it writes, so a port may write in place. `work` has room for
`work_size(K)` numbers.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..graphs.compiling import inlined, with_methods
from ..graphs.lanes import WIDE, Lanes, Vectors, full_like, lane_count, minimum, vectors_like, where
from .semirings import INFINITY, LARGEST_COST, SCALED, LogDomain, MinSum, Scaled, Semiring, saturate

# `Rescaled` puts its best label at e^16, so what underflows is e^-103 of that. Beside the least
# entry of a message, e^-72, even 65,536 such terms are below float32 precision.
_HEADROOM = 16.0
LARGEST_RESCALED_COUPLING = 72.0

Work = NDArray[Any]  # flat, and as precise as the port's lanes


def work_size(labels: int, lanes: int = WIDE) -> int:
    return 5 * labels * lanes


class Port(Protocol):
    """Where a recurrence finds its edges."""

    @property
    def labels(self) -> int: ...

    @property
    def weight(self) -> Lanes: ...

    def read(self, semiring: Semiring, label: int) -> Lanes: ...

    def write(self, label: int, value: Lanes) -> None: ...

    def orient(self, forward: float, backward: float) -> Lanes:
        """`forward` in the lanes whose sender is a table's first variable, else `backward`."""


@inlined
def _rows(port: Port, work: Work) -> Vectors:
    return vectors_like(port.weight, work)


@inlined
def _read_with_prefixes(ring: Semiring, port: Port, h: Vectors, below: Vectors) -> Lanes:
    """Fill h, and below[a] with the sum of h under label a. Returns the normalising factor."""
    total = port.read(ring, 0)
    h[0], below[0] = total, ring.zero
    for a in range(1, port.labels):
        value = port.read(ring, a)
        h[a], below[a] = value, total
        total = ring.add(total, value)
    return ring.inverse(total)


@with_methods
class Switch(NamedTuple):
    """Potts, V = jump * [a != b], with weights of either sign. O(K).

    The other labels are summed from both ends: subtracting h(b) from the total would cancel.
    """

    jump: float

    def send(self, ring: Semiring, port: Port, work: Work) -> None:
        h, below = _rows(port, work), _rows(port, work) + port.labels
        scale = _read_with_prefixes(ring, port, h, below)
        switch = ring.from_cost(port.weight * self.jump)
        above = full_like(scale, ring.zero)
        for b in range(port.labels - 1, -1, -1):
            value = h[b]
            others = ring.add(below[b], above)
            port.write(b, ring.times(ring.add_product(value, switch, others), scale))
            above = ring.add(above, value)


@with_methods
class Cones(NamedTuple):
    """Min-sum V = min(|a - b|, cap) for w >= 0, as a pass up and a pass down the labels. O(K).

    Felzenszwalb and Huttenlocher, Efficient belief propagation for early vision, 2006.
    """

    cap: float

    def send(self, ring: MinSum, port: Port, work: Work) -> None:
        rising, step = _rows(port, work), port.weight
        run = lowest = full_like(step, INFINITY)
        for a in range(port.labels):
            run = minimum(run + step, port.read(ring, a))
            lowest = minimum(lowest, run)
            rising[a] = run
        scale, limit = ring.inverse(lowest), step * self.cap
        for b in range(port.labels - 1, -1, -1):
            run = minimum(run + step, rising[b])
            port.write(b, minimum(run + scale, limit))


@with_methods
class Decay(NamedTuple):
    """Sum-product V = min(|a - b|, cap) for w >= 0, as a recursive filter from each end. O(K).

    With r = e^-w, floor f = e^-(w cap) and n the first distance at the cap, the sum over a <= b is

        L(b) = r L(b - 1) + h(b) + (f - r^n) h(b - n) + f (1 - r) (h(0) + ... + h(b - n - 1))

    No term is negative, so nothing cancels and the log domain can run it too.
    """

    cap: float
    reach: int  # n

    def send(self, ring: Scaled | LogDomain, port: Port, work: Work) -> None:
        labels, n, w = port.labels, self.reach, port.weight
        h, below = _rows(port, work), _rows(port, work) + labels
        upward = _rows(port, work) + 2 * labels
        scale = _read_with_prefixes(ring, port, h, below)
        r, floor = ring.from_cost(w), ring.from_cost(w * self.cap)
        at_reach = ring.times(floor, ring.complement(w * (n - self.cap)))
        beyond = ring.times(floor, ring.complement(w))

        run = above = full_like(w, ring.zero)
        for b in range(labels):
            value = h[b]
            if b >= n:
                value = ring.add_product(value, at_reach, h[b - n])
                value = ring.add_product(value, beyond, below[b - n])
            upward[b] = run = ring.add_product(value, r, run)

        run = above
        for b in range(labels - 1, -1, -1):
            run = ring.times(run, r)
            if b + n < labels:
                run = ring.add_product(ring.add_product(run, at_reach, h[b + n]), beyond, above)
                above = ring.add(above, h[b + n])
            port.write(b, ring.times(ring.add(upward[b], run), scale))
            run = ring.add(run, h[b])


@with_methods
class Band(NamedTuple):
    """V = profile[min(|a - b|, n)] with V(a, a) = 0 and weights of either sign. O(K n)."""

    profile: NDArray[np.floating]  # [n + 1]

    def send(self, ring: Semiring, port: Port, work: Work) -> None:
        labels, n = port.labels, len(self.profile) - 1
        h, below = _rows(port, work), _rows(port, work) + labels
        taps = _rows(port, work) + 2 * labels
        scale = _read_with_prefixes(ring, port, h, below)
        for d in range(1, n + 1):
            taps[d] = ring.from_cost(port.weight * self.profile[d])

        above = full_like(scale, ring.zero)
        for b in range(labels - 1, -1, -1):
            if b + n < labels:
                above = ring.add(above, h[b + n])
            total = ring.add_product(h[b], taps[n], ring.add(above, below[max(b - n + 1, 0)]))
            down, up = min(n - 1, b), min(n - 1, labels - 1 - b)
            both, side = min(down, up), 1 if up > down else -1
            for d in range(1, both + 1):
                total = ring.add_product(total, taps[d], ring.add(h[b - d], h[b + d]))
            for d in range(both + 1, max(down, up) + 1):
                total = ring.add_product(total, taps[d], h[b + side * d])
            port.write(b, ring.times(total, scale))


@with_methods
class Parabolas(NamedTuple):
    """Min-sum V = min((a - b)^2, cap) for w >= 0, as a lower envelope of parabolas. O(K).

    Each lane has its own envelope, so this is scalar code, and pays only against a wide `Band`.
    Felzenszwalb and Huttenlocher, Distance transforms of sampled functions, 2012.
    """

    cap: float

    def send(self, ring: MinSum, port: Port, work: Work) -> None:
        labels = port.labels
        h, below = _rows(port, work), _rows(port, work) + labels
        scale = _read_with_prefixes(ring, port, h, below)
        for a in range(labels):
            h[a] = h[a] + scale
        h[labels] = port.weight
        lanes = lane_count(port.weight)
        hull = work[(labels + 1) * lanes :]
        for lane in range(lanes):
            weight = np.float64(work[labels * lanes + lane])
            if weight > 0:
                _lower_envelope(work[lane : labels * lanes : lanes], weight, hull)
        for b in range(labels):
            port.write(b, where(port.weight > 0.0, minimum(h[b], port.weight * self.cap), 0.0))


@inlined
def _lower_envelope(h: Work, w: np.float64, hull: Work) -> None:
    """Replace h(b) with the least h(a) + w (a - b)^2.

    `hull` is a stack of triples: a label, its h, and the b from which its parabola is lowest.
    """
    top = np.uint32(0)  # unsigned, which spares each access the test for a negative index
    three, two, one = np.uint32(3), np.uint32(2), np.uint32(1)
    for a in range(len(h)):
        if h[a] == INFINITY:
            continue
        start = -INFINITY
        while top:
            label, height = np.float64(hull[top - three]), np.float64(hull[top - two])
            start = 0.5 * ((h[a] - height) / (w * (a - label)) + a + label)
            if start > hull[top - one]:
                break
            top -= three
        hull[top], hull[top + one], hull[top + two] = a, h[a], start
        top += three
    for b in range(len(h) - 1 if top else -1, -1, -1):
        while top > three and hull[top - one] > b:
            top -= three
        h[b] = hull[top - two] + w * (hull[top - three] - b) ** 2


@with_methods
class Dense(NamedTuple):
    """Any table, where every weight is 1 or 0. O(K^2)."""

    values: NDArray[np.float32]  # [b, a, 2]: the semiring's values of V(a, b) and V(b, a)

    def potential(self, ring: Semiring, port: Port, b: int, a: int) -> Lanes:
        return port.orient(self.values[b, a, 0], self.values[b, a, 1])

    def send(self, ring: Semiring, port: Port, work: Work) -> None:
        _send_table(self, ring, port, work)


@with_methods
class WeightedDense(NamedTuple):
    """Any table with any weights, so each entry is converted as it is used. O(K^2)."""

    costs: NDArray[np.float32]  # [b, a, 2]: V(a, b) and V(b, a)

    def potential(self, ring: Semiring, port: Port, b: int, a: int) -> Lanes:
        return ring.from_cost(port.weight * port.orient(self.costs[b, a, 0], self.costs[b, a, 1]))

    def send(self, ring: Semiring, port: Port, work: Work) -> None:
        _send_table(self, ring, port, work)


@inlined
def _send_table(table: Dense | WeightedDense, ring: Semiring, port: Port, work: Work) -> None:
    labels = port.labels
    h, below = _rows(port, work), _rows(port, work) + labels
    scale = _read_with_prefixes(ring, port, h, below)
    present = abs(port.weight) > 0.0
    for b in range(0, labels, 2):
        # Two outputs at a time share their loads and keep more additions in flight.
        c = min(b + 1, labels - 1)
        first = second = full_like(scale, ring.zero)
        for a in range(labels):
            first = ring.add_product(first, h[a], table.potential(ring, port, b, a))
            second = ring.add_product(second, h[a], table.potential(ring, port, c, a))
        # Around a loop of hard constraints, costs can grow without limit.
        port.write(b, where(present, saturate(ring.times(first, scale)), ring.one))
        port.write(c, where(present, saturate(ring.times(second, scale)), ring.one))


@with_methods
class Rescaled(NamedTuple):
    """Runs a recurrence on probabilities between one exp and one log an entry, for the log domain.

    A single message spans only its own edge's range, so this is exact for much stronger couplings
    than `Scaled`, whose products span those of four edges.
    """

    inner: Any  # a recurrence for `Scaled`

    def send(self, ring: LogDomain, port: Port, work: Work) -> None:
        h, lowest = _rows(port, work) + 4 * port.labels, full_like(port.weight, LARGEST_COST)
        for a in range(port.labels):
            h[a] = port.read(ring, a)
            lowest = minimum(h[a], lowest)
        self.inner.send(SCALED, _ScaledPort(port, h, lowest, port.weight, port.labels), work)


@with_methods
class _ScaledPort(NamedTuple):
    port: Port
    costs: Vectors
    lowest: Lanes
    weight: Lanes
    labels: int

    def read(self, ring: Semiring, label: int) -> Lanes:
        return SCALED.from_cost(self.costs[label] - self.lowest - _HEADROOM)

    def write(self, label: int, value: Lanes) -> None:
        self.port.write(label, SCALED.to_cost(value))

    def orient(self, forward: float, backward: float) -> Lanes:
        return self.port.orient(forward, backward)


Recurrence = Switch | Cones | Decay | Band | Parabolas | Dense | WeightedDense | Rescaled
