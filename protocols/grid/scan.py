"""One pass of sequential tree-reweighted message passing over a strip.

Kolmogorov, Convergent tree-reweighted message passing for energy minimization, 2006.

Each pixel p in turn takes a share g of its belief, and replaces the message from each later
neighbour q with one to it:

    h(a) = g * belief(p, a) - message(q -> p, a)
    message(p -> q, b) = min over a of h(a) + V(a, b)

with g = 1 / max(earlier neighbours, later neighbours). That moves cost about and changes no energy,
so the least of what each pixel keeps and the least h of each edge add up to a lower bound.

Any order is valid. Ours is row by row, and along all the lanes' runs at once, so the *seam* between
two runs points backwards: the first pixel of a run is earlier than its neighbour in the run before.
The edges between two strips point backwards likewise, which lets all the strips work at once.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...graphs.compiling import inlined, kernel, with_methods
from ...graphs.lanes import (
    WIDE,
    Lanes,
    Vectors,
    full_like,
    join,
    maximum,
    minimum,
    split,
    vectors,
    where,
    wide_vectors,
)
from ..elementary import FLUSH_TO_ZERO, swap_subnormal_mode
from ..recurrences import Recurrence, Work
from ..semirings import INFINITY, MinSum
from .layout import Block, Level, block_at, half_of, mirror_ghost

BUFFERS = 4
BOUND, MAGNITUDE = range(2)  # the rows of `Scan.sums`

_IDLE, _SEAM, _LEADING, _TRAILING = range(BUFFERS)


class Scan(NamedTuple):
    start: int
    stop: int  # the rows
    backwards: bool
    boost: float  # multiplies every share; above 1 there is no bound
    measure: bool
    buffers: NDArray[np.float32]  # [BUFFERS, K, WIDTH], of which the first is zeros
    border: NDArray[np.float32]  # like a row of costs: the shares of the first row
    sums: NDArray[np.float64]  # [2, WIDE], out: of the bound, and of each edge's largest message


class Send(NamedTuple):
    """One edge of each pixel of a block."""

    share: Vectors
    edge: Vectors
    weight: Lanes
    first: float  # 1 if the sender is the left or upper pixel, else 0


class Visit(NamedTuple):
    """A block's edges as the pass goes: along its row, into the next, and their opposites."""

    ahead: Send
    onward: Send
    behind: Send
    back: Send


@with_methods
class Sends(NamedTuple):
    """The port for any four."""

    a: Send
    b: Send
    c: Send
    d: Send
    weight: Lanes
    labels: int

    def on_edges(self, label: int) -> Lanes:
        return join(self.a.edge[label], self.b.edge[label], self.c.edge[label], self.d.edge[label])

    def read(self, ring: MinSum, label: int) -> Lanes:
        a, b, c, d = self.a.share, self.b.share, self.c.share, self.d.share
        shares = join(a[label], b[label], c[label], d[label])
        return minimum(shares - self.on_edges(label), INFINITY)  # inf less inf is still forbidden

    def write(self, label: int, value: Lanes) -> None:
        a, b, c, d = self.a.edge, self.b.edge, self.c.edge, self.d.edge
        a[label], b[label], c[label], d[label] = split(value)

    def orient(self, forward: float, backward: float) -> Lanes:
        firsts = join(self.a.first, self.b.first, self.c.first, self.d.first)
        return where(firsts > 0.0, full_like(firsts, forward), backward)


@kernel
def scan_rows(
    ring: MinSum, term: Recurrence, level: Level, work: Work, scan: Scan, first: int, last: int
) -> None:
    """Phases `first` to `last` of the pass. Phase t has the first half of the t-th row beside the
    second half of the row before, so that four edges are ready at every step.
    """
    mode, half, rows = swap_subnormal_mode(FLUSH_TO_ZERO), half_of(level), scan.stop - scan.start
    for phase in range(first, last):
        seam = _idle(scan)
        for step in range(half):
            leading = _visit(ring, level, work, scan, phase, step, _LEADING if step else _SEAM)
            trailing = _visit(ring, level, work, scan, phase - 1, half + step, _TRAILING)
            seam = seam if step else leading.behind
            # The end of a run has no edge ahead, which leaves room for the seam.
            fourth = trailing.ahead if step < half - 1 else seam
            _send(ring, term, work, scan, leading.ahead, leading.onward, trailing.onward, fourth)
        if phase < rows:
            mirror_ghost(level, _row(scan, phase), int(scan.backwards))
    swap_subnormal_mode(mode)


@kernel
def scan_border(
    ring: MinSum, term: Recurrence, level: Level, work: Work, scan: Scan, out: NDArray[np.float32]
) -> None:
    """Once the first row is done, its messages to the strip behind it, as a row of slots.

    Our own copy of those edges is left as it was, which is what decoding needs.
    """
    idle, half = _idle(scan), half_of(level)
    for slot in range(len(scan.border)):
        block = block_at(level, _row(scan, 0), slot // half, slot % half)
        back, sent = (
            _edges(block, vectors(scan.border, slot), scan.backwards).back,
            vectors(out, slot),
        )
        for label in range(block.labels):
            sent[label] = back.edge[label]
        copy = Send(back.share, sent, back.weight, back.first)
        _send(ring, term, work, scan, copy, idle, idle, idle)


@inlined
def _row(scan: Scan, turn: int) -> int:
    return scan.stop - 1 - turn if scan.backwards else scan.start + turn


@inlined
def _idle(scan: Scan) -> Send:
    zeros = vectors(scan.buffers, _IDLE)
    return Send(zeros, zeros, zeros[0], 0.0)


@inlined
def _present(weight: Lanes) -> Lanes:
    return where(abs(weight) > 0.0, full_like(weight, 1.0), 0.0)


@inlined
def _visit(
    ring: MinSum, level: Level, work: Work, scan: Scan, turn: int, step: int, buffer: int
) -> Visit:
    """Put the share of a block's belief in a buffer. Outside the strip there is nothing to send."""
    idle, end, rows = _idle(scan), 2 * half_of(level) - 1, scan.stop - scan.start
    if not 0 <= turn < rows:
        return Visit(idle, idle, idle, idle)
    place, share = end - step if scan.backwards else step, vectors(scan.buffers, buffer)
    block = block_at(level, _row(scan, turn), place & 1, place >> 1)
    ahead, onward, behind, back = _edges(block, share, scan.backwards)
    ahead, behind = ahead if step < end else idle, idle if step else behind
    onward, back = onward if turn < rows - 1 else idle, idle if turn else back
    a, b, c, d = split(_present(block.weight))
    e, f, g, h = split(_present(join(ahead.weight, onward.weight, behind.weight, back.weight)))
    later = (e + f) + (g + h)
    parts = maximum(maximum(later, (a + b) + (c + d) - later), 1.0)
    fraction = scan.boost / parts
    for label in range(block.labels):
        share[label] = block.belief(ring, label) * fraction
    for label in range(0 if turn else block.labels):
        vectors(scan.border, (place & 1) * half_of(level) + (place >> 1))[label] = share[label]
    if scan.measure:
        least = share[0]
        for label in range(1, block.labels):
            least = minimum(share[label], least)
        _add(scan, BOUND, work, join((parts - later) * least, 0.0, 0.0, 0.0))
    return Visit(ahead, onward, behind, back)


@inlined
def _edges(block: Block, share: Vectors, backwards: bool) -> Visit:
    weights = split(block.weight)
    right, down = (
        Send(share, block.right, weights[0], 1.0),
        Send(share, block.down, weights[1], 1.0),
    )
    left, up = Send(share, block.left, weights[2], 0.0), Send(share, block.up, weights[3], 0.0)
    return Visit(left, up, right, down) if backwards else Visit(right, down, left, up)


@inlined
def _send(
    ring: MinSum, term: Recurrence, work: Work, scan: Scan, a: Send, b: Send, c: Send, d: Send
) -> None:
    port = Sends(a, b, c, d, join(a.weight, b.weight, c.weight, d.weight), scan.buffers.shape[1])
    if scan.measure:
        least = port.read(ring, 0)
        for label in range(1, port.labels):
            least = minimum(port.read(ring, label), least)
        _add(scan, BOUND, work, where(abs(port.weight) > 0.0, least, 0.0))
        _add_largest(scan, work, port)
    term.send(ring, port, work)  # type: ignore[arg-type]
    if scan.measure:
        _add_largest(scan, work, port)


@inlined
def _add_largest(scan: Scan, work: Work, port: Sends) -> None:
    largest = full_like(port.weight, 0.0)
    for label in range(port.labels):
        size = abs(port.on_edges(label))
        largest = maximum(where(size < INFINITY, size, 0.0), largest)
    _add(scan, MAGNITUDE, work, largest)


@inlined
def _add(scan: Scan, which: int, work: Work, values: Lanes) -> None:
    """In float64, with a sum for each lane."""
    wide_vectors(work)[0], sums = values, scan.sums[which]
    for lane in range(WIDE):
        sums[lane] += work[lane]
