"""Minimum Bayes risk: the parse with the fewest labelled spans wrong, on average.

A span that has the probability p is extra with probability 1 - p if the parse has it, and missing
with probability p if not. So it costs 1 - 2p, and the best parse is one more pass in `MinSum`.
Going round a unary cycle must earn nothing, so a node counts only if its rule is on no cycle.
"""

import numpy as np

from ...graphs.factors import Floats
from ...graphs.grammar.forest import Forest
from ...graphs.grammar.links import Weighting
from .chart import MIN_SUM, Chart, summed
from .derivations import Derivations
from .passes import LANES, blocks_of

_TIE_BREAK = 1e-9  # the share of their own costs that rules keep


def least_risk(forest: Forest) -> list[int]:
    tolls, given = _tolls(forest), forest.grammar.weighting
    scale = _TIE_BREAK / abs(given.rules.weights).max(initial=1)
    weighting = Weighting(given.items, scale * given.costs)
    chart = Chart(forest, MIN_SUM, weighting.maxima.links, tolls=tolls)
    return next(Derivations(chart, weighting, tolls).best(1))


def _tolls(forest: Forest) -> Floats:
    """[width, symbol, start]"""
    chart, weighting = summed(forest, reverse=True), forest.grammar.weighting
    inside, outside = chart.costs(chart.table(chart.x)), chart.costs(chart.table(chart.y))
    shares = np.exp(-inside - outside)
    for rule in np.flatnonzero(weighting.cyclic):
        parent, body = weighting.items.parents[rule], weighting.items.bodies[rule]
        cost = outside[..., parent] + weighting.costs[rule] + inside[..., body]
        shares[..., parent] -= np.exp(-cost)
    del inside, outside
    size = len(shares)
    tolls = np.zeros((size, shares.shape[2], LANES * blocks_of(size)))
    for width in range(1, size):
        tolls[width, :, : size - width] = 1 - 2 * shares.diagonal(width)
    return tolls
