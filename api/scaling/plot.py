"""The picture of a scaling experiment: a row of panels for each mode."""

import textwrap
from collections.abc import Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator, PercentFormatter

from beliefmesh.pictures import Destination, Picture
from beliefmesh.plots import TIMES, draw_times

from .rows import Row, by_series, grouped, repeats_of, typical

_IDEAL: dict[str, Any] = {"color": "0.6", "linestyle": ":", "zorder": 1}
_PANEL_INCHES, _BAR_INCHES, _LINE_INCHES = 3.8, 0.26, 0.19
_LETTERS_PER_INCH = 13.5


def plot_scaling(
    runs: Sequence[Row],
    projection: Sequence[Row],
    notes: list[str],
    path: Destination,
) -> Picture:
    modes = grouped(runs, lambda row: row.mode)
    curves = dict.fromkeys(row.series[1:] for row in runs)
    looks = cycle(product("osD^v", colormaps["tab10"](range(10))))
    styles = {
        curve: {"marker": marker, "color": colour, "label": f"#{number}"}
        for number, (curve, (marker, colour)) in enumerate(zip(curves, looks, strict=False), 1)
    }
    bars = max(len(repeats_of(rows)) for rows in modes.values()) + len(curves)
    widths = [_PANEL_INCHES] * (3 + bool(projection))
    widths[2] = max(_PANEL_INCHES, _BAR_INCHES * bars)
    columns = int(sum(widths) // _PANEL_INCHES)
    lines = [s for n in notes for s in textwrap.wrap(n, int(_LETTERS_PER_INCH * sum(widths)))]
    below = _LINE_INCHES * (len(lines) + 1.2 * (len(curves) // columns + 1) + 1)
    heights = [_PANEL_INCHES * len(modes), below]

    figure = Picture((sum(widths), sum(heights)))
    figure.suptitle(f"Scaling of {runs[0].model}", parse_math=False)
    parts = figure.add_gridspec(2, height_ratios=heights)
    top, bottom = figure.add_subfigure(parts[0]), figure.add_subfigure(parts[1])
    panels = top.subplots(len(modes), len(widths), width_ratios=widths, squeeze=False)
    for (mode, rows), (speedups, efficiencies, times, *beyond) in zip(
        modes.items(), panels, strict=True
    ):
        name = "speed-up" if mode == "strong" else "scaled speed-up"
        _draw_curves(speedups, rows, "speedup", styles)
        speedups.set_title(f"{mode.capitalize()}: {name}")
        _draw_curves(efficiencies, rows, "efficiency", styles)
        efficiencies.set_title(f"{mode.capitalize()}: efficiency")
        _draw_shares(times, rows, styles)
        times.set_title(f"{mode.capitalize()}: share of the time")
        for axes in beyond:
            _draw_projection(axes, [row for row in projection if row.mode == mode], styles)
            axes.set_title(f"PROJECTION, not measured: {name}", fontsize="medium", color="darkred")
    _draw_key(bottom, styles, "weak" in modes, columns)
    bottom.text(0.01, 0.05, "\n".join(lines), va="bottom", fontsize=9.5, parse_math=False)
    return figure.saved(path)


def _draw_curves(axes: Any, rows: list[Row], field: str, styles: dict[Any, Any]) -> None:
    """Medians, with whiskers to the least and most. Oversubscribed runs are hollow and shaded."""
    for series, own in by_series(rows).items():
        style, groups = styles[series[1:]], repeats_of(own)
        points = [typical(repeats) for repeats in groups]
        places, values = [p.workers for p in points], [getattr(p, field) for p in points]
        axes.plot(places, values, color=style["color"])
        for point, value, repeats in zip(points, values, groups, strict=True):
            spread = [getattr(row, field) for row in repeats]
            axes.vlines(point.workers, min(spread), max(spread), color=style["color"], linewidth=1)
            face = "white" if point.oversubscribed else style["color"]
            axes.plot(point.workers, value, markerfacecolor=face, **style)
    ticks = {row.workers: _tick(row) for row in rows}
    counts = sorted(ticks)
    if field == "speedup":
        axes.plot(counts, counts, **_IDEAL)
        _use_logs(axes.set_yscale, axes.yaxis)
    else:
        axes.axhline(1, **_IDEAL)
        axes.set_ylim(0, 1.1 * max(row.efficiency for row in rows))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    _use_logs(axes.set_xscale, axes.xaxis)
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set(xlabel="workers", xlim=(counts[0] / 1.2, counts[-1] * 1.2))
    if crowded := [row.workers for row in rows if row.oversubscribed]:
        axes.axvspan(min(crowded) / 1.2, counts[-1] * 1.2, color="0.93", zorder=0)


def _draw_shares(axes: Any, rows: list[Row], styles: dict[Any, Any]) -> None:
    places: list[int] = []
    points: list[Row] = []
    for gaps, (series, own) in enumerate(by_series(rows).items()):
        first, style = len(points) + gaps, styles[series[1:]]
        points += map(typical, repeats_of(own))
        places += range(first, len(points) + gaps)
        where = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
        middle = (first + places[-1]) / 2, 0
        axes.annotate(style["label"], middle, (0, -30), ha="center", color=style["color"], **where)
    times = np.array([[getattr(point, name) for name in TIMES] for point in points])
    draw_times(axes, places, times / times.sum(axis=1, keepdims=True))
    axes.set_xticks(places, list(map(_tick, points)))
    axes.set_yticks(np.linspace(0, 1, 5))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel("workers", labelpad=17)


def _draw_projection(axes: Any, rows: list[Row], styles: dict[Any, Any]) -> None:
    for series, own in by_series(rows).items():
        places, values = [row.workers for row in own], [row.speedup for row in own]
        axes.plot(places, values, "x--", markevery=[-1], color=styles[series[1:]]["color"])
    counts = sorted({row.workers_asked for row in rows})
    axes.plot(counts, counts, **_IDEAL)
    _use_logs(axes.set_xscale, axes.xaxis)
    _use_logs(axes.set_yscale, axes.yaxis)
    axes.set_xticks(counts[:: -(1 + len(counts) // 7)])
    axes.set(xlabel="workers", facecolor="#fff8f0")


def _draw_key(panel: Any, styles: dict[Any, Any], weak: bool, columns: int) -> None:
    labels = [
        f"{style['label']}: {size:,} variables, {', '.join(variant)}"
        for (size, variant), style in styles.items()
    ]
    handles = [Line2D([], [], **style) for style in (*styles.values(), _IDEAL)]
    labels.append("ideal" + " (weak sizes are for each worker)" * weak)
    key = panel.legend(handles, labels, loc="upper center", ncols=columns, frameon=False)
    for text in key.get_texts():
        text.set_parse_math(False)


def _use_logs(set_scale: Any, axis: Any) -> None:
    set_scale("log", base=2)
    axis.set_major_formatter(lambda x, _: f"{x:,g}" if x >= 1 else f"1/{1 / x:,g}")
    axis.set_minor_locator(NullLocator())


def _tick(row: Row) -> str:
    return f"{row.workers}{'*' * row.oversubscribed}"
