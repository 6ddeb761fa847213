"""The answers of chains and state-space models, against their steps."""

from typing import Any

import numpy as np

from beliefmesh.pictures import Picture
from beliefmesh.runtime.result import Result

from .graphs import CHANCES, require_match

_MOST_STEPS, _MOST_PANELS = 800, 6


def chain(result: Result) -> tuple[Picture, str]:
    """A long chain is pooled rather than sampled, so that no short run is simply lost."""
    path, found = result.assignment, result.marginals
    answer: Any = path if found is None else found
    require_match(isinstance(answer, np.ndarray) and answer.ndim == 1 + (found is not None))
    figure, steps = Picture((10, 4)), len(answer)
    axes, span = figure.subplots(), max(1, -(-steps // _MOST_STEPS))
    axes.set(xlabel="step", ylabel="state")
    axes.locator_params(integer=True, min_n_ticks=1)
    if not steps or (found is None and span == 1):
        axes.stairs(answer.ravel(), np.arange(steps + 1) - 0.5, baseline=None, linewidth=1.5)
        return figure, ""
    starts = np.arange(0, steps, span)
    if found is None:
        states = int(answer.max()) + 1
        cells = np.arange(steps) // span * states + answer
        sums = np.bincount(cells, minlength=len(starts) * states).reshape(-1, states)
    else:
        sums = np.add.reduceat(answer, starts)
    shares = sums / np.diff(starts, append=steps)[:, None]
    extent = -0.5, len(starts) * span - 0.5, -0.5, shares.shape[1] - 0.5
    shown = axes.imshow(
        shares.T, aspect="auto", origin="lower", extent=extent, interpolation="nearest", **CHANCES
    )
    figure.colorbar(shown, label="share of the path" if found is None else "probability")
    return figure, f"; each column is the mean of {span:,} steps" * (span > 1)


def system(result: Result) -> tuple[Picture, str]:
    require_match(result.mean is not None and result.covariance is not None)
    mean, covariance = np.asarray(result.mean), np.asarray(result.covariance)
    spreads = 2 * np.sqrt(covariance.diagonal(axis1=1, axis2=2))
    count, span = min(mean.shape[1], _MOST_PANELS), max(1, -(-len(mean) // _MOST_STEPS))
    figure, starts = Picture((10, 1.8 + 1.4 * count)), np.arange(0, len(mean), span)
    for n, axes in enumerate(figure.subplots(count, sharex=True, squeeze=False)[:, 0]):
        low = np.minimum.reduceat(mean[:, n] - spreads[:, n], starts)
        high = np.maximum.reduceat(mean[:, n] + spreads[:, n], starts)
        axes.fill_between(starts, low, high, alpha=0.25, linewidth=0)
        axes.plot(starts, mean[starts, n], linewidth=1)
        axes.set_ylabel(f"state[{n}]")
    axes.set_xlabel("step; the band is two standard deviations")
    axes.locator_params("x", integer=True)
    note = f"; the first {count} of {mean.shape[1]:,} numbers" * (count < mean.shape[1])
    return figure, note + f"; the band covers all steps, and the line one in {span:,}" * (span > 1)
