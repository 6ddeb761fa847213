"""From sum-product messages to marginals and the Bethe estimate of log Z.

With Z_p the total of pixel p's belief, and Z_e that of edge e's,

    log Z = sum over e of log Z_e - sum over p of (degree(p) - 1) log Z_p.

A message fresh from a red pixel was divided by the total S_e of its cavity, so Z_e = S_e Z_p for
the edge's black end p. A missing edge has S_e = Z_p, so every degree can count as 4:

    log Z = sum over black p of log Z_p + sum over red p of (sum of its four log S_e - 3 log Z_p).
"""

import numpy as np
from numpy.typing import NDArray

from ...graphs.compiling import inlined, kernel
from ...graphs.lanes import Vectors, full_like, split, vectors
from ..elementary import FLUSH_TO_ZERO, swap_subnormal_mode
from ..semirings import INFINITY, SCALED, LogDomain, Scaled
from .layout import Block, Level, block_at, half_of, parity_of


@kernel
def read_beliefs(
    ring: Scaled | LogDomain,
    into: tuple[Level, Level],
    start: int,
    scratch: NDArray[np.float32],
    marginals: NDArray[np.float32],
    log_z: NDArray[np.float64],
) -> int:
    """Fill [n, W, K] marginals and [n] terms of log Z for the rows from `start`.

    `into` holds the messages into each colour, and `scratch` is [K + 5, WIDTH]. Returns the place
    in `marginals` of a pixel that has no possible label, or -1.
    """
    mode = swap_subnormal_mode(FLUSH_TO_ZERO)
    count, width, labels = marginals.shape
    run, impossible = 2 * half_of(into[0]), -1
    for y in range(count):
        total = 0.0
        for i in range(run):
            black = parity_of(into[0], start + y, i)
            block = block_at(into[black], start + y, i & 1, i >> 1)
            _pixel_beliefs(ring, block, vectors(scratch))
            if not black:
                _cavity_totals(ring, block, vectors(scratch, labels + 1))
            for lane, x in enumerate(range(i, width, run)):
                for label in range(labels):
                    marginals[y, x, label] = scratch[label, lane]
                own = np.float64(scratch[labels, lane])
                if own == INFINITY and impossible < 0:
                    impossible = y * width + x
                total -= own
                for edge in range(0 if black else 4):
                    total += own - scratch[labels + 1 + edge, lane]
        log_z[y] = total
    swap_subnormal_mode(mode)
    return impossible


@inlined
def _pixel_beliefs(ring: Scaled | LogDomain, block: Block, out: Vectors) -> None:
    """K probabilities, and then -log Z_p."""
    total = full_like(block.cost[0], ring.zero)
    for label in range(block.labels):
        out[label] = block.belief(ring, label)
        total = ring.add(total, out[label])
    out[block.labels], scale = ring.to_cost(total), ring.inverse(total)
    # A log-domain total of large costs is too coarse to make them sum to 1, so normalise again.
    total = full_like(total, 0.0)
    for label in range(block.labels):
        out[label] = ring.probability(ring.times(out[label], scale))
        total = total + out[label]
    scale = SCALED.inverse(total)
    for label in range(block.labels):
        out[label] = out[label] * scale


@inlined
def _cavity_totals(ring: Scaled | LogDomain, block: Block, out: Vectors) -> None:
    """-log S_e for the four edges."""
    totals = full_like(block.weight, ring.zero)
    for label in range(block.labels):
        totals = ring.add(totals, block.read(ring, label))
    out[0], out[1], out[2], out[3] = split(ring.to_cost(totals))
