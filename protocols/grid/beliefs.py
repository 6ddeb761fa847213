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
from ...graphs.lanes import WIDTH, Vectors, full_like, split, vectors
from ..elementary import FLUSH_TO_ZERO, swap_subnormal_mode
from ..semirings import INFINITY, SCALED, LogDomain, Scaled
from .layout import Level, block_at, half_of, parity_of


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
    half, impossible = half_of(into[0]), -1
    beliefs, totals = vectors(scratch), vectors(scratch, labels)
    for y in range(count):
        log_z[y] = 0.0
        for i in range(2 * half):
            black = parity_of(into[0], start + y, i)
            block = block_at(into[black], start + y, i & 1, i >> 1)
            total = full_like(block.cost[0], ring.zero)
            for label in range(labels):
                beliefs[label] = block.belief(ring, label)
                total = ring.add(total, beliefs[label])
            totals[0], scale = ring.to_cost(total), ring.inverse(total)
            for label in range(labels):
                beliefs[label] = ring.probability(ring.times(beliefs[label], scale))
            _normalise(beliefs, labels)
            if not black:
                cavities = full_like(block.weight, ring.zero)
                for label in range(labels):
                    cavities = ring.add(cavities, block.read(ring, label))
                totals[1], totals[2], totals[3], totals[4] = split(ring.to_cost(cavities))

            for lane in range(WIDTH):
                if (x := 2 * half * lane + i) >= width:
                    break
                for label in range(labels):
                    marginals[y, x, label] = scratch[label, lane]
                own = np.float64(scratch[labels, lane])
                if own == INFINITY and impossible < 0:
                    impossible = y * width + x
                log_z[y] -= own
                for edge in range(1, 1 if black else 5):
                    log_z[y] += own - scratch[labels + edge, lane]
    swap_subnormal_mode(mode)
    return impossible


@inlined
def _normalise(probabilities: Vectors, labels: int) -> None:
    """A log-domain total of large costs is too coarse to make probabilities sum to 1."""
    total = probabilities[0]
    for label in range(1, labels):
        total = total + probabilities[label]
    scale = SCALED.inverse(total)
    for label in range(labels):
        probabilities[label] = probabilities[label] * scale
