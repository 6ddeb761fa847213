"""A picture of how a model is divided among shards."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from beliefmesh.graphs.errors import ModelError
from beliefmesh.graphs.factor_graph import FactorGraph
from beliefmesh.graphs.gaussian.graph import GaussianGraph
from beliefmesh.graphs.grid import Grid
from beliefmesh.pictures import Destination, Picture
from beliefmesh.runtime.grid.planner import GridPlan
from beliefmesh.runtime.holdings import NOWHERE, SHARED, holdings
from beliefmesh.runtime.options import Options
from beliefmesh.solver import plan

from .rasters import Raster
from .sketch import Graph, Sketch

_PALETTE = colormaps["tab20"]([n for n in (*range(0, 20, 2), *range(1, 20, 2)) if n // 2 != 7])
_OTHERS = {SHARED: ("in several shards", (0, 0, 0, 1)), NOWHERE: ("in none", (0.8, 0.8, 0.8, 1))}


def plot_partition(
    model: Graph | Grid,
    path: Destination = None,
    *,
    positions: ArrayLike | None = None,
    workers: int | None = None,
    threads: int | None = None,
    partition: Any = None,
) -> Picture:
    """Draw the shards that `method="bp"` would use with those options. It starts no Ray.

    `positions` is as for `plot_model`. With a `path`, save it.
    """
    given: dict[str, Any] = {"workers": workers, "threads": threads, "partition": partition}
    options = Options().changed(given := given | {"method": "bp"})
    if isinstance(model, Grid):
        raster = Raster(model.shape, positions)
        if isinstance(found := plan(model, **given), GridPlan):
            stops = [finest.stop for finest, *_ in found.strips]
            shards, division = (
                np.searchsorted(stops, raster.rows, "right")[:, None],
                found.partition,
            )
        else:
            held = holdings(model, options)
            shards, division = (
                raster.sample(held.variables.reshape(model.shape[:2])),
                held.partition,
            )
        figure, (axes,) = raster.figure(1, f"{division}{raster.note}")
        raster.draw(axes, _colours(shards), "")
    elif isinstance(model, FactorGraph | GaussianGraph):
        sketch, held = Sketch(model, positions), holdings(model, options)
        figure, shards, division = Picture(sketch.inches), held.variables, held.partition
        axes, shades = figure.subplots(), (_PALETTE, held.factors % len(_PALETTE))
        note = sketch.draw_factors(axes, held.arities, held.scopes, shades)
        for which in shards != SHARED, shards == SHARED:
            sketch.draw_variables(axes, which, c=_colours(shards[which]))
        sketch.draw_names(axes)
        figure.headline(f"{division}{note}")
    else:
        raise ModelError(
            "plot_partition takes a FactorGraph, a GaussianGraph or a Grid, "
            f"not a {type(model).__name__}"
        )
    assert division
    keys = [(f"shard {n}", _PALETTE[n]) for n in range(division.shards * (division.shards <= 10))]
    keys += [key for code, key in _OTHERS.items() if (shards == code).any()]
    if handles := [Patch(label=name, color=colour) for name, colour in keys]:
        figure.legend(handles=handles, loc="outside lower center", ncols=5, frameon=False)
    return figure.saved(path)


def _colours(shards: Any) -> Any:
    colours = _PALETTE[shards % len(_PALETTE)]
    for code, (_, colour) in _OTHERS.items():
        colours[shards == code] = colour
    return colours
