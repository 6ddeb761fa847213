"""A graph's variables as dots, and its factors as the lines between them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from beliefmesh.graphs.arrays import real_array
from beliefmesh.graphs.errors import OptionError, TooLarge
from beliefmesh.graphs.factor_graph import FactorGraph
from beliefmesh.graphs.factors import Floats, Longs
from beliefmesh.graphs.gaussian.graph import GaussianGraph
from beliefmesh.runtime.display import clipped, printable

from .layout import laid_out

type Graph = FactorGraph | GaussianGraph

MOST_NAMED = 60
_MOST_VARIABLES, _MOST_ENDS = 100_000, 1_000_000
_MOST_LINES, _LINES_AT_ONCE = 100_000, 4_000  # Agg fails on too long a path
_INK = 2_000  # the length of lines, in widths of the picture, that would hide everything


class Sketch:
    """Without `positions`, variables that share factors are put near each other."""

    def __init__(self, graph: Graph, positions: ArrayLike | None) -> None:
        self.variables, count, factors = graph.variables, graph.variable_count, graph.factors
        require_drawable(graph)
        if positions is None:
            self.places = _places(count, factors.arities, factors.variables)
        else:
            self.places = real_array(positions, "positions").astype(float)
            if self.places.shape != (count, 2) or not np.isfinite(self.places).all():
                raise OptionError(f"positions must be finite, and of shape ({count}, 2)")
        self.small = count <= MOST_NAMED
        self._stretched = self.small and positions is None  # to leave the most room for names
        across = min(5 + count / 6, 12) if self._stretched else 8
        self.inches = across, across * (0.7 if self._stretched else 0.95)
        self.area = float(np.clip(25_000 / count, 1.5, 130))  # of a dot, in square points

    def centres(self, arities: Longs, scopes: Any) -> Floats:
        """Of some factors, whose `scopes` are end to end."""
        owners = np.arange(len(arities)).repeat(arities)
        sums = [np.bincount(owners, axis, len(arities)) for axis in self.places[scopes].T]
        return np.asarray(np.stack(sums, axis=1) / arities.clip(1)[:, None])

    def draw_factors(self, axes: Any, arities: Longs, scopes: Any, colours: Any = None) -> str:
        """A line from the middle of each to its variables. Returns a note if some are left out.

        `colours` are a palette, and each factor's place in it.
        """
        owners = np.arange(len(arities)).repeat(arities)
        ends = np.flatnonzero(arities[owners] > 1)
        lines = np.stack(
            [self.centres(arities, scopes)[owners[ends]], self.places[scopes[ends]]], 1
        )
        ink = np.hypot(*(lines[:, 0] - lines[:, 1]).T).sum() / (np.ptp(self.places, 0).max() or 1)
        step = int(max(len(ends) / _MOST_LINES, ink / _INK)) + 1
        kept = np.random.default_rng(0).integers(step, size=len(arities))[owners[ends]] == 0
        palette, shades = colours or (["0.7"], np.zeros(len(arities)))
        for shade, colour in enumerate(palette):
            own = lines[kept & (shades[owners[ends]] == shade)]
            for first in range(0, len(own), _LINES_AT_ONCE):
                gaps = [(0, 0), (0, 1), (0, 0)]
                path = np.pad(own[first : first + _LINES_AT_ONCE], gaps, constant_values=np.nan)
                width = 1.2 if self.small else 0.4
                axes.plot(*path.reshape(-1, 2).T, color=colour, linewidth=width, zorder=0)
        return f"; one in {step:,} factors is drawn" * (step > 1)

    def draw_variables(self, axes: Any, which: Any = slice(None), **style: Any) -> Any:
        edge = {"edgecolors": "0.3", "linewidths": 0.5 * (self.area > 15)}
        axes.set_aspect("auto" if self._stretched else "equal", "datalim")
        axes.margins(0.08 if self.small else 0.02)
        axes.set_axis_off()
        return axes.scatter(*self.places[which].T, self.area, **edge, **style)

    def draw_names(self, axes: Any) -> None:
        look = {"ha": "center", "size": 8, "parse_math": False, "textcoords": "offset points"}
        for v, place in enumerate(self.places if self.small else ()):
            axes.annotate(label(self.variables.name(v)), place, (0, 8), **look)


def require_drawable(graph: Any) -> None:
    count, factors = graph.variable_count, graph.factors
    if not count:
        raise OptionError("the model has no variables to draw")
    if count > _MOST_VARIABLES or len(factors.variables) > _MOST_ENDS:
        raise TooLarge(
            f"the graph has {count:,} variables and {len(factors.variables):,} places in "
            f"scopes; a picture takes up to {_MOST_VARIABLES:,} and {_MOST_ENDS:,}"
        )


def label(name: str, most: int = 20) -> str:
    return clipped(printable(name), most)


def _places(count: int, arities: Longs, scopes: Any) -> Floats:
    """A factor of over two variables is laid out as a node, rather than as all their pairs."""
    owners = np.arange(len(arities)).repeat(arities)
    pairs, wide = scopes[arities[owners] == 2].reshape(-1, 2), arities[owners] > 2
    hubs, numbers = np.unique(owners[wide], return_inverse=True)
    links = np.concatenate([pairs, np.stack([scopes[wide], count + numbers], axis=1)])
    lengths = np.where(np.arange(len(links)) < len(pairs), 1, 0.7)
    return laid_out(count + len(hubs), links, lengths)[:count]
