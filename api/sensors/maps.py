"""A network from above: its links, and each node's estimate, error and energy."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.ticker import FormatStrFormatter, MaxNLocator

from beliefmesh.drawing.layout import laid_out
from beliefmesh.graphs.arrays import real_number
from beliefmesh.graphs.columns import starts_of
from beliefmesh.graphs.factors import Floats, Longs
from beliefmesh.graphs.topology import Topology
from beliefmesh.pictures import Destination, Picture
from beliefmesh.runtime.network.history import History
from beliefmesh.runtime.result import Result

from .plots import history_of

_PANEL_INCHES = 4.0
_MOST_LINKS, _MOST_NAMED = 50_000, 64
_ROUNDING = 1e-6  # errors below this should not look large
_COLOURS = "coolwarm", "Purples", "YlOrBr"


class Scene(NamedTuple):
    title: str
    history: History
    moment: int
    errors: Floats | None
    held_out: Longs | None = None


def plot_network(
    result: Result,
    path: Destination = None,
    *,
    reference: Any = None,
    at: float | None = None,
) -> Picture:
    """Draw a map of the estimates and the energy spent, at the end or `at` some time.

    With a `reference`, as for `History.errors`, the errors are drawn too. With a `path`, save it.
    """
    history, moment = history_of(result), -1
    if at is not None:
        moment = (
            int(history.times.searchsorted(real_number(at, "at", 0) * (1 + 1e-12), "right")) - 1
        )
    errors = None if reference is None else history.errors(reference)
    return plot_scenes([Scene("", history, moment, errors)], "the reference", path)


def plot_scenes(scenes: Sequence[Scene], reference: str, path: Destination) -> Picture:
    """A row for each. A column has one scale of colours."""
    places, values = [_places(s.history.topology) for s in scenes], list(map(_node_values, scenes))
    estimate = "Expected state" if scenes[0].history.mean is None else "Estimate"
    titles = estimate, f"Error from {reference}", "Joules spent"
    shown = [c for c in range(len(titles)) if c != 1 or scenes[0].errors is not None]
    across, up = np.ptp(places[0], axis=0)
    tall = _PANEL_INCHES * np.clip(up / (across or 1), 0.4, 1.3) * 0.92 + 0.25
    size = _PANEL_INCHES * len(shown), tall * len(scenes) + 1.1
    figure = Picture(size)
    rows = figure.subplots(len(scenes), len(shown), squeeze=False)
    for column, c in zip(rows.T, shown, strict=True):
        known = np.concatenate([own[c][np.isfinite(own[c])] for own in values])
        most = max(known, default=1)
        scale = Normalize(0, max(most, _ROUNDING)) if c else Normalize(min(known, default=0), most)
        for axes, scene, where, own in zip(column, scenes, places, values, strict=True):
            dots = _draw(axes, scene, where, own[c], {"cmap": _COLOURS[c], "norm": scale})
        bar = figure.colorbar(
            dots, ax=column, location="top", shrink=0.85, aspect=30, pad=0.04 / len(scenes)
        )
        bar.set_label(titles[c])
        bar.locator, bar.formatter = MaxNLocator(4), FormatStrFormatter("%g")
    for axes, scene, where in zip(rows[:, 0], scenes, places, strict=True):
        when = f"at {scene.history.times[scene.moment]:g} s"
        title = axes.set_title(
            f"{scene.title} {when}".strip(), loc="left", fontsize="medium", parse_math=False
        )
        title.set_in_layout(len(title.get_text()) < 40)
        for node, place in enumerate(where if len(where) <= _MOST_NAMED else ()):
            name = scene.history.topology.nodes.name(node)[:12]
            axes.annotate(name, place, (7, 2), textcoords="offset points", size=6, parse_math=False)
    marks = {
        label: mark
        for axes in rows[:, 0]
        for mark, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if marks:
        figure.legend(marks.values(), marks, loc="outside lower center", ncols=3, frameon=False)
    return figure.saved(path)


def _draw(axes: Any, scene: Scene, places: Floats, values: Floats, colours: dict[str, Any]) -> Any:
    history = scene.history
    alive, links = history.alive[scene.moment], history.topology.links
    links = links[alive[links].all(axis=1)]
    lines = list(places[links[:: 1 + len(links) // _MOST_LINKS]])
    axes.add_collection(LineCollection(lines, colors="0.8", linewidths=0.6, zorder=0))
    area, known = float(np.clip(4000 / len(places), 2, 90)), np.isfinite(values)
    edge = {"edgecolors": "0.3", "linewidths": 0.5 * (area > 8)}
    dots = axes.scatter(*places[known].T, area, values[known], **edge, **colours)
    held_out = np.isin(
        np.arange(len(places)), [] if scene.held_out is None else history.homes[scene.held_out]
    )
    for label, which, style in (
        ("down", ~alive, {"marker": "x", "color": "black", "s": area / 2}),
        ("no estimate", alive & ~known, {"marker": "+", "color": "0.4", "s": area / 2}),
        ("held out", held_out, {"marker": "s", "fc": "none", "ec": "tab:green", "s": 1.8 * area}),
    ):
        if which.any():
            axes.scatter(*places[which].T, label=label, **style)
    axes.set_aspect("equal", "datalim")
    if history.topology.positions is None:
        axes.set(xticks=[], yticks=[])
    return dots


def _node_values(scene: Scene) -> tuple[Floats, Floats, Floats]:
    """The estimate of each node's first number, its largest error, and its energy."""
    history, moment = scene.history, scene.moment
    if history.marginals is not None:
        firsts = history.marginals[moment] @ np.arange(history.marginals.shape[2])
    else:
        assert history.mean is not None
        firsts = history.mean[moment].ravel()[starts_of(history.variables.states)[:-1]]
    estimates, errors = np.full((2, history.alive.shape[1]), math.nan)
    hosts, variables = np.unique(history.homes, return_index=True)
    estimates[hosts] = firsts[variables]
    if scene.errors is not None:
        np.fmax.at(errors, history.homes, scene.errors[moment])
    return estimates, errors, history.energy[moment]


def _places(topology: Topology) -> Floats:
    """[nodes, 2]: their positions, or else places that keep links short."""
    if topology.positions is not None:
        return np.pad(topology.positions, [(0, 0), (0, 1)])[:, :2]
    return laid_out(len(topology.nodes), topology.links)
