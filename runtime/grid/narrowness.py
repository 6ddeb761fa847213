"""Finding out whether a grid can be solved exactly, at little cost to the many that cannot.

Clamps, forbidden labels and absent edges can make any grid narrow. So there are three tests, each
dearer than the last: an intact square, the plan for a window, and the plan for the whole.
"""

import math
from dataclasses import replace

import numpy as np

from ...graphs.errors import ImpossibleEvidence
from ...graphs.grid import FREE, Grid
from ..driver import Driver
from ..graph.division import CELLS_A_SECOND, cell_limit
from ..graph.question import Question
from ..options import Options
from .conversion import Conversion, can_convert, unary_of

_WINDOW = 48
# One elimination order may be this much dearer on a window than on its share of the whole.
_SLACK = 16


def has_wide_square(grid: Grid, limit: float) -> bool:
    """Whether one of a few squares is intact and so large that a clique passes the limit."""
    height, width, labels = grid.shape
    side = int(math.log(max(limit, 2.0**24), max(labels, 2))) + 1
    if labels == 1 or side > min(height, width):
        return False
    for share in 0.5, 0.0, 1.0:
        square = grid.window(int(share * (height - side)), int(share * (width - side)), side)
        joined = all(weights.all() for weights in square.edge_weights or ())
        if joined and square.costs.max() < np.inf:
            return True
    return False


def may_be_narrow(grid: Grid, options: Options, driver: Driver) -> bool:
    """False if the first two tests show that "auto" cannot be exact."""
    limit = cell_limit(options)
    if has_wide_square(grid, limit) or not can_convert(grid, options):
        return False
    if math.prod(grid.shape[:2]) <= 4 * _WINDOW**2:
        return True
    window, share = _busiest_window(grid)
    hurried = replace(
        options,
        time_limit=share * limit / CELLS_A_SECOND,
        workers=None,
        address=None,
        partition=None,
    )
    try:
        return Conversion(window, driver, False).solver.is_narrow(
            Question(), unary_of(window), hurried
        )
    except ImpossibleEvidence:
        return True  # the whole will say so too, and name the right pixel


def _busiest_window(grid: Grid) -> tuple[Grid, float]:
    """The window with the most edges between free pixels, and the share of the time it may have."""
    height, width, _ = grid.shape
    free = np.ones((height, width), bool) if grid.clamped is None else grid.clamped == FREE
    down, across = free[1:] & free[:-1], free[:, 1:] & free[:, :-1]
    if grid.edge_weights:
        down &= grid.edge_weights[0] != 0
        across &= grid.edge_weights[1] != 0
    edges = np.zeros((height, width), np.uint8)
    edges[1:] += down
    edges[:, 1:] += across
    rows = np.add.reduceat(edges, np.arange(0, height, _WINDOW), axis=0, dtype=np.uint8)
    blocks = np.add.reduceat(rows, np.arange(0, width, _WINDOW), axis=1, dtype=np.int64)
    row, column = divmod(int(blocks.argmax()), blocks.shape[1])
    share = min(1.0, _SLACK * (1 + blocks.max()) / (1 + blocks.sum()))
    return grid.window(row * _WINDOW, column * _WINDOW, _WINDOW), share
