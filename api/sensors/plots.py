"""Errors and traffic against time."""

from collections.abc import Mapping, Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from beliefmesh.graphs.errors import OptionError
from beliefmesh.pictures import Destination, Picture
from beliefmesh.runtime.network.history import History
from beliefmesh.runtime.result import Result

from .curves import curves_of, estimates_of

ERRORS = {
    "error": "RMS error from {}",
    "truth_error": "RMS error from the truth",
    "improper": "Beliefs that are not proper",
}
TRAFFIC = {
    "packets": "Packets sent",
    "bytes": "Bytes sent",
    "most_energy": "Energy spent by the busiest node",
}

_PANEL_INCHES = 3.7, 3.1
_DECADES = 7  # below the typical first error; less is rounding, and is drawn at the foot
_LINEAR_RANGE = 30  # errors that differ by more are drawn as logarithms
_MOST_POINTS = 2048
_MOST_LABELS = 40
_UNITS = {"bytes": "B", "most_energy": "J"}
_FAINT = "Faint lines leave out the beliefs that are not proper"

Curves = dict[str, Any]


def plot_history(
    results: Result | Mapping[str, Result],
    path: Destination = None,
    *,
    reference: Any = None,
) -> Picture:
    """Draw a network's error and traffic against time. With a `path`, save it.

    Args:
        results: one from a verb with `network=`, or several by their labels.
        reference: as for `History.errors`. By default each run's own last estimates.
    """
    groups = {}
    for label, result in (results if isinstance(results, Mapping) else {"": results}).items():
        history = history_of(result)
        errors = history.errors(estimates_of(history)[-1] if reference is None else reference)
        groups[str(label)] = [curves_of(history, errors)]
    if not groups:
        raise OptionError("there are no results to plot")
    panels = ERRORS | {name: TRAFFIC[name] for name in ("bytes", "most_energy")}
    return plot_curves(
        groups, panels, "the last estimates" if reference is None else "the reference", path
    )


def history_of(result: Any) -> History:
    if not isinstance(history := getattr(result, "history", None), History):
        raise OptionError("only the Result of a verb with network= has a history to plot")
    return history


def plot_curves(
    groups: Mapping[str, Sequence[Curves]],
    panels: dict[str, str],
    reference: str,
    path: Destination,
) -> Picture:
    """A line for each group, in each of the panels that has anything to show."""
    runs = [run for group in groups.values() for run in group]
    shown = [n for n in panels if any(np.any(run.get(n, 0) > 0) for run in runs)] or [*panels][:1]
    labels = [*groups][:_MOST_LABELS] if len(groups) > 1 else []
    width, longest = _PANEL_INCHES[0] * max(len(shown), 1.6), max(map(len, groups))
    columns = max(1, int(width / (0.8 + 0.085 * longest)))
    height = _PANEL_INCHES[1] + 0.23 * -(-len(labels) // columns)
    figure = Picture((width, height))
    looks = cycle(product(["-", "--", ":", "-."], colormaps["tab10"](range(10))))
    styles = [
        {"linestyle": dashes, "color": colour}
        for _, (dashes, colour) in zip(groups, looks, strict=False)
    ]
    for axes, name in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        floor = _scale(axes, name, runs)
        for group, style in zip(groups.values(), styles, strict=True):
            _draw_group(axes, name, group, floor, style)
        for time in _changes(runs[0]):
            axes.axvline(time, color="0.85", linewidth=1, zorder=0)
        axes.set_title(panels[name].format(reference), fontsize="medium")
        axes.set_xlabel("seconds")
        if not floor:
            axes.set_ylim(bottom=-0.02 * axes.get_ylim()[1])  # so that a line at 0 shows
    if "improper" in shown:
        figure.suptitle(_FAINT, x=0.01, ha="left", fontsize="small", color="0.4")
    if labels:
        handles = [Line2D([], [], **style) for style in styles[: len(labels)]]
        key = figure.legend(
            handles, labels, loc="outside lower center", ncols=columns, frameon=False
        )
        for text in key.get_texts():
            text.set_parse_math(False)
    return figure.saved(path)


def _scale(axes: Any, name: str, runs: list[Curves]) -> float:
    """Returns the least value that is drawn."""
    if name.endswith("error"):
        sizes = [own for run in runs if len(own := run[name][run[name] > 0])]
        if sizes and max(map(np.max, sizes)) > _LINEAR_RANGE * min(map(np.min, sizes)):
            axes.set_yscale("log")
            return float(np.median([own[0] for own in sizes]) / 10**_DECADES)
    elif name == "improper":
        axes.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
    else:
        axes.yaxis.set_major_formatter(EngFormatter(_UNITS.get(name, "")))
    return 0.0


def _draw_group(axes: Any, name: str, runs: Sequence[Curves], floor: float, style: Any) -> None:
    """A run keeps its last value until the others of its group have ended. A dot marks that end."""
    times = np.unique(np.concatenate([run["time"] for run in runs]))
    times = times[np.linspace(0, len(times) - 1, min(len(times), _MOST_POINTS)).round().astype(int)]
    values, improper = (
        np.array([run[key][run["time"].searchsorted(times, "right") - 1] for run in runs], float)
        for key in (name, "improper")
    )
    known = np.ma.masked_invalid(values).clip(floor, 1e100)
    middle = np.ma.median(known, axis=0)
    partial = (np.median(improper, axis=0) > 0) & name.endswith("error")
    line = {"drawstyle": "steps-post", **style}
    axes.plot(times, middle, marker=".", markevery=[-1], alpha=0.5 if partial.any() else 1, **line)
    if partial.any():
        axes.plot(times, np.ma.masked_where(partial, middle), **line)
    if len(runs) > 1:
        bounds = np.ma.filled(known.min(axis=0), np.nan), np.ma.filled(known.max(axis=0), np.nan)
        axes.fill_between(times, *bounds, step="post", fc=style["color"], alpha=0.1)


def _changes(run: Curves) -> Any:
    """When nodes came or went, or the network split or healed."""
    return run["time"][1:][(np.diff(run["alive"]) != 0) | (np.diff(run["parts"]) != 0)]
