"""A picture of where a non-linear model's poses and points are."""

from typing import Any

import numpy as np
from matplotlib.collections import EllipseCollection, LineCollection

from beliefmesh.graphs.errors import ModelError
from beliefmesh.graphs.factors import Floats
from beliefmesh.graphs.nonlinear.graph import NonlinearGraph
from beliefmesh.pictures import Destination, Picture
from beliefmesh.runtime.gaussian.answers import GaussianMarginals
from beliefmesh.runtime.result import Result

_OUTLYING = 5  # standard deviations
_MOST_ELLIPSES, _MOST_COVER = 250, 0.15  # of the picture
_HOLDS_95 = 2.448  # standard deviations, in the plane


def plot_positions(graph: NonlinearGraph, result: Result, path: Destination = None) -> Picture:
    """Draw the first two numbers of each variable, and the pair factors. With a `path`, save it.

    A result of `marginals` also gets ellipses, for as many variables as leave it legible.
    """
    if not isinstance(graph, NonlinearGraph) or getattr(result, "mean", None) is None:
        raise ModelError("plot_positions takes a NonlinearGraph, and then a result for it")
    values: Any = result.mean
    errors, drawn = graph.errors(values), graph.dims > 1
    if not drawn.any():
        raise ModelError("no variable has two numbers to draw")
    flat: Any = np.ravel(values)
    places = flat.take(graph.spans[:-1, None] + [0, 1], mode="clip")
    figure = Picture((8, 8), dpi=130)
    axes = figure.subplots()

    pairs, styles = [np.empty((0, 2), int)], [np.empty(0, int)]
    for batch in graph.batches:
        if len(batch.dims) == 2 and min(batch.dims) > 1:
            pairs.append(batch.scopes)
            styles.append(np.where(errors[batch.ids] > _OUTLYING, 0, 1 + batch.odometry))
    lines = [
        (f"over {_OUTLYING} standard deviations out", "tab:red", 0.6, 4),
        ("measurement", "0.7", 0.5, 1),
        ("odometry", "tab:blue", 0.7, 2),
    ]
    for style, (label, colour, width, layer) in enumerate(lines):
        if len(ends := places[np.concatenate(pairs)[np.concatenate(styles) == style]]):
            axes.add_collection(
                LineCollection([*ends], colors=colour, linewidths=width, label=label, zorder=layer)
            )
    for label, chosen, size, colour, marker in (
        ("point", ~graph.is_pose & ~graph.fixed, 6, "tab:green", "o"),
        ("pose", graph.is_pose & ~graph.fixed, 1, "tab:blue", "o"),
        ("fixed", graph.fixed, 45, "black", "^"),
    ):
        if (chosen := chosen & drawn).any():
            axes.scatter(
                places[chosen, 0],
                places[chosen, 1],
                size,
                colour,
                marker=marker,
                label=label,
                zorder=3,
            )
    title = f"{result.status.partition(';')[0]}\nenergy {result.energy:,.6g}"
    if isinstance(found := result.marginals, GaussianMarginals) and len(
        free := np.flatnonzero(drawn & ~graph.fixed)
    ):
        free = free[:: 1 + (len(free) - 1) // _MOST_ELLIPSES]
        covariances = np.array([found[v].covariance[:2, :2] for v in free])
        _draw_ellipses(axes, places[free], covariances, np.ptp(places[drawn], axis=0).max())
        title += "; ellipses hold about 95%"
    axes.set(aspect="equal", xlabel="x", ylabel="y")
    axes.set_title(title, fontsize="medium")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure.saved(path)


def _draw_ellipses(axes: Any, centres: Floats, covariances: Floats, side: float) -> None:
    area = np.pi * _HOLDS_95**2 * np.sqrt(abs(np.linalg.det(covariances))).sum()
    step = max(1, int(min(area / (_MOST_COVER * side**2 or 1), len(centres) / 4)))
    centres, covariances = centres[step // 2 :: step], covariances[step // 2 :: step]
    variances, directions = np.linalg.eigh(covariances)
    widths, heights = 2 * _HOLDS_95 * np.sqrt(abs(variances)).T
    angles = np.degrees(np.arctan2(directions[:, 1, 0], directions[:, 0, 0]))
    look: Any = {"facecolors": "none", "edgecolors": "tab:orange", "linewidths": 0.5}
    ellipses = EllipseCollection(
        widths,
        heights,
        angles,
        units="xy",
        offsets=centres,
        offset_transform=axes.transData,
        **look,
    )
    axes.add_collection(ellipses, autolim=False)
