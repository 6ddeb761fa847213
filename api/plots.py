"""Plots of how a run went."""

from typing import Any

import numpy as np
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import ArrayLike, NDArray

from beliefmesh.graphs.errors import OptionError
from beliefmesh.pictures import Destination, Picture
from beliefmesh.runtime.display import clipped
from beliefmesh.runtime.result import Result
from beliefmesh.runtime.summaries import events
from beliefmesh.runtime.trace import Check

TIMES = {"compute": "tab:blue", "exchange": "tab:orange", "wait": "0.75"}  # and their colours


def plot_trace(result: Result, path: Destination = None) -> Picture:
    """Draw the residual or the bound, and each shard's work. With a `path`, save it."""
    if not result.trace:
        raise OptionError("this answer has no trace, since it was found exactly and without shards")
    figure = Picture((11, 6.5))
    facts = [f"{name}: {clipped(text, 200)}" for name, text in events(result).items()]
    figure.headline("\n".join([result.status, *facts]))
    (residuals, times), (messages, traffic) = figure.subplots(2, 2)
    (_draw_residuals if result.trace[-1].bound is None else _draw_bounds)(residuals, result.trace)

    last = result.trace[-1].shards
    numbers = np.arange(len(last))
    draw_times(times, numbers, np.array([[getattr(s, name) for name in TIMES] for s in last]))
    times.set(xlabel="shard", ylabel="seconds")
    times.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))

    seconds = [check.seconds for check in result.trace]
    for axes, field, label in (
        (messages, "messages", "messages computed"),
        (traffic, "bytes", "bytes sent"),
    ):
        rows = np.array(
            [[getattr(shard, field) for shard in check.shards] for check in result.trace]
        )
        lines = axes.plot(seconds, rows, marker=".")
        axes.set(xlabel="seconds", ylabel=label, ylim=(0, 1.05 * max(rows.max(), 1)))
        axes.yaxis.set(
            major_formatter=EngFormatter(), major_locator=MaxNLocator("auto", integer=True)
        )
        if 1 < len(last) <= 8:
            axes.legend(lines, [f"shard {n}" for n in numbers], frameon=False)
    return figure.saved(path)


def draw_times(axes: Any, places: ArrayLike, times: NDArray[np.float64]) -> None:
    """A stacked bar at each place. `times` has a column for each of `TIMES`."""
    bottoms = times.cumsum(axis=1) - times
    for (name, colour), heights, bottom in zip(TIMES.items(), times.T, bottoms.T, strict=True):
        axes.bar(places, heights, bottom=bottom, label=name, color=colour)
    axes.set_ylim(0, 1.2 * times.sum(axis=1).max())
    axes.legend(ncols=len(TIMES), loc="upper center", frameon=False, columnspacing=1)


def _draw_bounds(axes: Any, trace: tuple[Check, ...]) -> None:
    for field, label in ("energy", "energy"), ("bound", "lower bound"):
        points = [(check.seconds, getattr(check, field)) for check in trace]
        axes.plot(*np.array([p for p in points if p[1] is not None]).T, marker=".", label=label)
    axes.set(xlabel="seconds", ylabel="energy")
    axes.legend(frameon=False)


def _draw_residuals(axes: Any, trace: tuple[Check, ...]) -> None:
    """With a colour for each schedule and damping that was tried."""
    for schedule, damping in dict.fromkeys((check.schedule, check.damping) for check in trace):
        own = [c for c in trace if (c.schedule, c.damping) == (schedule, damping)]
        label = schedule.replace("$", r"\$") + f", damping {damping:g}" * (damping > 0)
        axes.plot([c.seconds for c in own], [c.residual for c in own], marker=".", label=label)
    if any(0 < check.residual < np.inf for check in trace):
        axes.set_yscale("log", nonpositive="mask")
    axes.set(xlabel="seconds", ylabel="residual")
    axes.legend(frameon=False)
