"""A picture of an answer, in the form that suits its model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from beliefmesh.graphs.chain.chain import Chain
from beliefmesh.graphs.chain.latent import LatentChain
from beliefmesh.graphs.errors import ModelError, OptionError
from beliefmesh.graphs.factor_graph import FactorGraph
from beliefmesh.graphs.gaussian.graph import GaussianGraph
from beliefmesh.graphs.grammar.forest import Forest
from beliefmesh.graphs.grid import Grid
from beliefmesh.graphs.nonlinear.graph import NonlinearGraph
from beliefmesh.graphs.statespace.systems import System
from beliefmesh.pictures import Destination, Picture
from beliefmesh.positions import plot_positions
from beliefmesh.runtime.result import Result

from . import graphs, series, trees
from .rasters import Raster


def plot_beliefs(
    model: Any, result: Result, path: Destination = None, *, positions: ArrayLike | None = None
) -> Picture:
    """Draw a result's marginals or its assignment, under its status. With a `path`, save it.

    With `positions`, as for `plot_model`, a graph is drawn as a map however small it is.
    """
    if not isinstance(result, Result):
        raise OptionError(f"plot_beliefs takes a model and a Result, not a {type(result).__name__}")
    if result.batch is not None:
        raise OptionError("that is the result of a batch; draw one chain's, like result.batch[0]")
    if positions is not None and not isinstance(model, FactorGraph | GaussianGraph):
        raise OptionError("positions are for a FactorGraph or a GaussianGraph")
    if all(
        part is None for part in (result.marginals, result.assignment, result.mean, result.tree)
    ):
        raise OptionError("the result has no marginals, assignment, mean or tree to draw")
    note = ""
    match model:
        case NonlinearGraph():
            return plot_positions(model, result, path)
        case Grid():
            figure, note = _grid(model, result)
        case FactorGraph():
            figure, note = graphs.discrete(model, result, positions)
        case GaussianGraph():
            figure, note = graphs.gaussian(model, result, positions)
        case Chain() | LatentChain():
            figure, note = series.chain(result)
        case System():
            figure, note = series.system(result)
        case Forest():
            figure = trees.forest(model, result)
        case _:
            raise ModelError(f"plot_beliefs cannot draw the answer of a {type(model).__name__}")
    figure.headline(result.status + note)
    return figure.saved(path)


def _grid(grid: Grid, result: Result) -> tuple[Picture, str]:
    raster, found = Raster(grid.shape), result.marginals
    if found is None:
        graphs.require_match(np.shape(result.assignment) == grid.shape[:2])  # type: ignore[arg-type]
        figure, (axes,) = raster.figure(1, "")
        raster.draw_labels(axes, raster.sample(result.assignment), "label")
        return figure, raster.note
    graphs.require_match(getattr(found, "shape", None) == grid.shape)
    figure, (left, right) = raster.figure(2, "")
    found = raster.sample(found)
    raster.draw_labels(left, found.argmax(axis=2), "likeliest label")
    shown = raster.draw(right, found.max(axis=2), "its probability", **graphs.CHANCES)
    figure.colorbar(shown, shrink=0.8)
    return figure, raster.note
