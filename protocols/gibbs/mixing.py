"""Marginals, and how far the chains agree on them, from the sums of two stretches of sweeps.

Each chain gives a sequence for each stretch, as in split R-hat. For one state, let p be the mean of
its conditional probability, and B the variance of the m sequences' means, weighted by length. Its
indicator has the variance p (1 - p), so no squares need be summed while sampling:

    error = sqrt(B / (m - 1))
    R-hat = 1 / sqrt(1 - B / (p (1 - p)))
    effective samples = p (1 - p) / error ** 2
"""

import math
from typing import NamedTuple

import numpy as np

from ...graphs.compiling import inlined, kernel
from ...graphs.factors import Floats, Longs
from ...graphs.lanes import WIDTH
from ..problem import Problem
from .layout import Layout, Singles

_ROUNDING = 1e-9  # a variance that float32 sums cannot tell from none


class Mixing(NamedTuple):
    """Each figure is the worst over all states of all variables."""

    chains: int
    r_hat: float  # 1 if the chains agree, and inf if they stay in different places
    effective_samples: float  # over all chains, and at most `draws`
    error: float  # the Monte Carlo standard error of a marginal probability
    draws: int  # chains times the sweeps that were not discarded
    spacing: int | None = None  # the sweeps between one chain's `samples`

    def __str__(self) -> str:
        return (
            f"error {self.error:.2g}, R-hat {self.r_hat:.3g}, "
            f"{self.effective_samples:,.0f} effective samples from {self.chains} chains"
        )


class Tally:
    """Remembers one stretch, to set beside the next. Earlier ones are the warm-up.

    Attributes:
        marginals: of all variables, from the last two stretches.
        restless: for each site, the probability of all but its likeliest state.
    """

    def __init__(self, problem: Problem, layout: Layout, chains: int) -> None:
        self._firsts, self._layout, self._chains, self._length = problem.firsts, layout, chains, 0
        self._moments = np.zeros((len(layout.unary), 2), np.float32)
        self.marginals, self.restless = problem.alive.astype(float), np.empty(len(layout.sites))

    def take(self, sums: Singles, length: int) -> Mixing:
        """Read and clear the [bundles, entries, WIDTH] sums of that many sweeps."""
        chains, earlier, self._length = self._chains, self._length, length
        results = self._moments, self.marginals, self.restless
        between, share = _compare(
            self._layout, self._firsts, sums, chains, earlier, length, *results
        )
        sums.fill(0)
        freedom, draws = chains * (1 + (earlier > 0)) - 1, chains * (earlier + length)
        r_hat = 1 / math.sqrt(1 - share) if share < 1 - 1e-4 else math.inf
        effective = min(freedom / share, draws) if share else draws
        return Mixing(chains, r_hat, float(effective), math.sqrt(between / freedom), draws)


@kernel
def _compare(
    layout: Layout,
    firsts: Longs,
    sums: Singles,
    chains: int,
    earlier: int,
    length: int,
    moments: Singles,
    marginals: Floats,
    restless: Floats,
) -> tuple[float, float]:
    """The largest B and B / (p (1 - p)). `moments` passes from the earlier stretch to this one."""
    weight, largest, share = length / (earlier + length), 0.0, 0.0
    for i, v in enumerate(layout.sites):
        own, total, most = marginals[firsts[v] : firsts[v + 1]], 0.0, 0.0
        for k in range(len(own)):
            entry = layout.places[i] + k
            mean, variance = _across_chains(sums, entry, chains)
            mean, variance = mean / length, variance / length**2
            gap = mean - moments[entry, 0]
            p = own[k] = moments[entry, 0] + weight * gap
            between = weight * variance + (1 - weight) * (moments[entry, 1] + weight * gap * gap)
            moments[entry, 0], moments[entry, 1] = mean, variance
            largest, total, most = max(largest, between), total + p, max(most, p)
            share = max(share, between / (abs(p * (1 - p)) + _ROUNDING))
        for k in range(len(own)):
            own[k] /= total
        restless[i] = 1 - most / total
    return largest, share


@inlined
def _across_chains(sums: Singles, entry: int, chains: int) -> tuple[float, float]:
    origin, total, squares = np.float64(sums[0, entry, 0]), 0.0, 0.0
    for bundle in range(len(sums)):
        for value in sums[bundle, entry, : chains - bundle * WIDTH]:
            total, squares = total + (value - origin), squares + (value - origin) ** 2
    return origin + total / chains, max(squares / chains - (total / chains) ** 2, 0.0)
