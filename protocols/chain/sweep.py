"""The one pass along chains: forward or backward, in any semiring.

    entering(t) = carry(leaving(t - 1))        leaving(t) = entering(t) * unary(t)

The backward pass is the same on the transposed links. Its entering message, times the forward
pass's leaving one, is the gradient of log Z: a marginal, or in `MinSum` a max-marginal.
"""

from typing import NamedTuple

from ...graphs.compiling import inlined, kernel, with_methods
from ...graphs.factors import Floats, Longs
from ...graphs.lanes import (
    Lanes,
    Vectors,
    full_like,
    least,
    maximum,
    minimum,
    quads,
    where,
)
from ..elementary import FLUSH_TO_ZERO, swap_subnormal_mode
from ..semirings import INFINITY, Semiring
from .links import QUAD, Linear, Links, carry, multiply, pool

WORK_ROWS = 4


@with_methods
class Course(NamedTuple):
    """The scores of `Steps` in a semiring's values, in padded rows whose best is one."""

    starts: Longs
    values: Floats
    offsets: Floats  # the cost that was taken off each row
    rows: Longs
    first: Floats  # [B or 1, padded S]: where this direction begins
    last: Floats
    low: float  # a message is normalised only once its total leaves this range
    high: float
    strict: bool  # whether a state that underflows could later come to matter

    def score_row(self, step: int) -> int:
        row = int(self.rows[step]) if len(self.rows) else step
        return row if row >= 0 else len(self.values) - 1


@kernel
def convert(
    ring: Semiring, scores: Floats, sign: float, floor: float, values: Floats, offsets: Floats
) -> None:
    """Fill a `Course`'s values and offsets. What is allowed is at least `floor`."""
    count = values.shape[1] // QUAD
    for row in range(len(values)):
        costs, out = quads(scores, row), quads(values, row)
        best = costs[0] * sign
        for i in range(1, count):
            best = minimum(best, costs[i] * sign)
        offsets[row] = offset = least(best) if least(best) < INFINITY else 0.0
        for i in range(count):
            cost = costs[i] * sign - offset
            out[i] = where(cost < INFINITY, maximum(ring.from_cost(cost), floor), ring.zero)


@inlined
def _faintest(values: Vectors, total: Lanes, count: int, strict: bool) -> Lanes:
    for i in range(count if strict else 0):
        total = minimum(total, where(values[i] > 0.0, values[i], total))
    return total


@inlined
def _tally(
    ring: Semiring,
    links: Links,
    table: int,
    behind: Floats,
    ahead: Floats,
    scale: Lanes,
    counts: Floats,
) -> None:
    """counts[table, b, a] += the probability of going from a to b. O(K^2)."""
    before = quads(behind)
    for b in range(links.size):
        if ahead[b] != ring.zero:
            weight = ring.times(scale, ahead[b])
            entries, out = quads(links.entries, links.row(table, b)), quads(counts, table, b)
            for i in range(counts.shape[2] // QUAD):
                share = ring.probability(ring.times(ring.times(entries[i], before[i]), weight))
                out[i] = out[i] + share


@kernel
def sweep(
    ring: Semiring,
    linear: Linear | None,
    course: Course,
    links: Links,
    backward: bool,
    messages: Floats,
    counts: Floats,
    costs: Floats,
    work: Floats,
) -> float:
    """Returns the faintest value that mattered, by which `Scaled` is judged. O(N K^2).

    Args:
        messages: [N or 1, padded S]. Forward, it takes the leaving messages, and may be the
            course's own values. Backward, those are turned into normalised marginals.
        counts: [M or 0, K, padded K], to which going backward adds the transitions.
        costs: [B] takes each chain's total, but for the offsets of its ends and links.
        work: [WORK_ROWS, padded S]
    """
    mode = swap_subnormal_mode(FLUSH_TO_ZERO)
    count, hubs = work.shape[1] // QUAD, work[2:]
    leaving, entering = quads(work, 0), quads(work, 1)
    faintest = full_like(leaving[0], INFINITY)
    for chain in range(len(costs)):
        start, stop, cost = course.starts[chain], course.starts[chain + 1], 0.0
        first = quads(course.first, min(chain, len(course.first) - 1))
        for i in range(count):
            entering[i] = first[i]
        for n in range(stop - start):
            t = stop - 1 - n if backward else start + n
            kept = quads(messages, min(t, len(messages) - 1))
            table = links.table(t + backward) if n else 0
            if n:
                carry(ring, linear, links, table, work[0], work[1], hubs)
            if backward:
                joint = quads(hubs, 1)
                scale = ring.inverse(multiply(ring, kept, entering, joint, count))
                if n and len(counts):
                    routed = len(links.into) > 0
                    if routed:
                        pool(ring, messages[t], links.out_of, hubs[1])
                    behind, ahead = (hubs[1], hubs[0]) if routed else (messages[t], work[0])
                    _tally(ring, links, table, behind, ahead, scale, counts)
                for i in range(count):
                    kept[i] = ring.times(ring.times(kept[i], entering[i]), scale)
            row = course.score_row(t)
            total = multiply(ring, entering, quads(course.values, row), leaving, count)
            faintest = minimum(faintest, _faintest(leaving, total, count, course.strict))
            cost += course.offsets[row]
            if not course.low < least(total) < course.high:
                scale = ring.inverse(total)
                cost -= least(ring.to_cost(scale))
                for i in range(count):
                    leaving[i] = ring.times(leaving[i], scale)
            for i in range(0 if backward else count):
                kept[i] = leaving[i]
        if stop > start:
            last = quads(course.last, min(chain, len(course.last) - 1))
            total = multiply(ring, leaving, last, entering, count)
            faintest = minimum(faintest, _faintest(entering, total, count, course.strict))
            cost += least(ring.to_cost(total))
        costs[chain] = cost
    swap_subnormal_mode(mode)
    return least(faintest)
