"""The answers of graphs: a row for each of a few variables, or a map of many."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.ticker import MaxNLocator

from beliefmesh.graphs.columns import starts_of
from beliefmesh.graphs.errors import OptionError
from beliefmesh.graphs.factor_graph import FactorGraph
from beliefmesh.graphs.gaussian.graph import GaussianGraph
from beliefmesh.graphs.variables import Variables
from beliefmesh.pictures import Picture
from beliefmesh.runtime.answers import Marginals
from beliefmesh.runtime.result import Result

from .sketch import MOST_NAMED, Graph, Sketch, label

CHANCES: dict[str, Any] = {"cmap": "Blues", "vmin": 0, "vmax": 1}
_BAR_LETTERS = 85  # that fit along a whole bar
_MOST_STATES = 64  # in a bar


def require_match(matches: object) -> None:
    if not matches:
        raise OptionError("the result is not an answer for this model")


def discrete(graph: FactorGraph, result: Result, positions: Any) -> tuple[Picture, str]:
    found, sizes = result.marginals, graph.variables.states
    if isinstance(found, Marginals):
        ids = found.ids
        require_match(len(sizes) > ids.max(initial=0) and [*map(len, found)] == [*sizes[ids]])
    else:
        states = np.asarray(result.assignment)
        require_match(states.shape == sizes.shape and (states < sizes).all())
        ids, found = np.flatnonzero(states >= 0), None
    if positions is None and len(ids) <= MOST_NAMED and (sizes[ids] <= _MOST_STATES).all():
        rows = found or [np.eye(sizes[v])[states[v]] for v in ids]
        return _bars(graph.variables, ids.tolist(), rows, found is not None), ""
    scale = {"vmin": 0, "vmax": sizes.max(initial=1) - 1}
    if found is None:
        return _maps(graph, positions, ids, [("state", states[ids], scale)])
    best, chances = [row.argmax() for row in found], [row.max() for row in found]
    panels = [("likeliest state", best, scale), ("its probability", chances, CHANCES)]
    return _maps(graph, positions, ids, panels)


def gaussian(graph: GaussianGraph, result: Result, positions: Any) -> tuple[Picture, str]:
    require_match(result.mean is not None and result.mean.size == graph.dims.sum())
    mean = np.asarray(result.mean).ravel()
    spread = None if result.variance is None else np.sqrt(np.asarray(result.variance).ravel())
    if positions is None and len(mean) <= MOST_NAMED:
        names = [
            label(graph.variables.name(v)) + f"[{i}]" * (dim > 1)
            for v, dim in enumerate(graph.dims.tolist())
            for i in range(dim)
        ]
        figure, axes = _rows(names)
        axes.errorbar(mean, range(len(mean)), xerr=None if spread is None else 2 * spread, fmt="o")
        axes.set_xlabel("mean" + ", and two standard deviations" * (spread is not None))
        axes.grid(axis="y", color="0.92")
        return figure, ""
    firsts = starts_of(graph.dims)[:-1]
    panels = [("mean", mean[firsts], {"cmap": "coolwarm"})]
    panels += [] if spread is None else [("standard deviation", spread[firsts], {"cmap": "plasma"})]
    figure, note = _maps(graph, positions, np.arange(len(firsts)), panels)
    return figure, note + "; each variable's first number is drawn" * (len(mean) > len(firsts))


def _rows(names: list[str]) -> tuple[Picture, Any]:
    figure = Picture((8, 1.3 + 0.23 * len(names)))
    axes = figure.subplots()
    axes.set_yticks(range(len(names)), names, parse_math=False, size=9)
    axes.set_ylim(len(names) - 0.4, -0.6)
    return figure, axes


def _bars(variables: Variables, ids: list[int], rows: Any, chances: bool) -> Picture:
    """Without `chances` each row is all one state, and nothing is said of how likely that is."""
    figure, axes = _rows([label(variables.name(v)) for v in ids])
    look = {"ha": "center", "va": "center", "size": 8, "parse_math": False}
    for y, (v, row) in enumerate(zip(ids, rows, strict=True)):
        lefts, colours = row.cumsum() - row, colormaps["Set3"](np.arange(len(row)) % 12)
        axes.broken_barh([*zip(lefts, row, strict=True)], (y - 0.4, 0.8), facecolors=colours)
        for name, left, p in zip(variables.state_names(v), lefts, row, strict=True):
            texts = [f"{label(name)}: {p:.3g}"] * chances + [label(name)]
            if text := next((text for text in texts if len(text) < p * _BAR_LETTERS), None):
                axes.text(left + p / 2, y, text, **look)
    axes.set(xlim=(0, 1), xlabel="probability" if chances else "state")
    axes.tick_params(bottom=chances, labelbottom=chances)
    return figure


def _maps(graph: Graph, positions: Any, ids: Any, panels: list[Any]) -> tuple[Picture, str]:
    """Each panel is a title, a value for each of `ids`, and its colours."""
    sketch, figure = Sketch(graph, positions), Picture((2 + 6 * len(panels), 6.5))
    sketch.area /= len(panels) ** (not sketch.small)
    for n, (title, values, colours) in enumerate(panels):
        axes = figure.add_subplot(1, len(panels), n + 1)
        note = sketch.draw_factors(axes, graph.factors.arities, graph.factors.variables)
        dots = sketch.draw_variables(axes, ids, c=values, **colours)
        ticks = MaxNLocator(5, integer=np.asarray(values).dtype.kind == "i")
        figure.colorbar(dots, label=title, ticks=ticks, shrink=0.6)
        sketch.draw_names(axes)
    return figure, note
