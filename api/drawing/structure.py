"""A picture of a model."""

import numpy as np
from numpy.typing import ArrayLike

from beliefmesh.graphs.errors import ModelError
from beliefmesh.graphs.factor_graph import FactorGraph
from beliefmesh.graphs.gaussian.graph import GaussianGraph
from beliefmesh.graphs.grid import Grid
from beliefmesh.pictures import Destination, Picture
from beliefmesh.runtime.display import counted
from beliefmesh.runtime.grid.planner import describe

from .rasters import Raster
from .sketch import Graph, Sketch

_MOST_SQUARES = 400


def plot_model(
    model: Graph | Grid, path: Destination = None, *, positions: ArrayLike | None = None
) -> Picture:
    """Draw a graph's variables and factors, or the labels that a grid's costs alone prefer.

    `positions` gives each of a graph's variables its x and y. With a `path`, save it.
    """
    if isinstance(model, Grid):
        raster = Raster(model.shape, positions)
        best = [model.crop(row, row + 1).costs[0, raster.columns].argmin(1) for row in raster.rows]
        figure, (axes,) = raster.figure(1, f"{describe(model)}{raster.note}")
        raster.draw_labels(axes, np.array(best), "cheapest label, without the edges")
        return figure.saved(path)
    if not isinstance(model, FactorGraph | GaussianGraph):
        raise ModelError(
            "plot_model takes a FactorGraph, a GaussianGraph or a Grid, "
            f"not a {type(model).__name__}; plot_beliefs draws the answers of other models"
        )
    sketch, arities, scopes = (
        Sketch(model, positions),
        model.factors.arities,
        model.factors.variables,
    )
    figure = Picture(sketch.inches)
    axes = figure.subplots()
    note = sketch.draw_factors(axes, arities, scopes)
    sketch.draw_variables(axes, color="tab:blue", label="variable")
    if sketch.small and 0 < len(arities) <= _MOST_SQUARES:
        centres = sketch.centres(arities, scopes)
        for name, which, colour in (
            ("factor", arities > 1, "0.2"),
            ("unary factor", arities == 1, "w"),
        ):
            if which.any():
                x, y = centres[which].T
                axes.scatter(x, y, 16, colour, marker="s", ec="0.2", label=name)
        figure.legend(loc="outside lower center", ncols=3, frameon=False)
    sketch.draw_names(axes)
    if isinstance(model, FactorGraph) and model.constraints:
        note += "; its constraints are not drawn"
    sizes = counted(model.variable_count, "variable"), counted(model.factor_count, "factor")
    figure.headline(" and ".join(sizes) + note)
    return figure.saved(path)
