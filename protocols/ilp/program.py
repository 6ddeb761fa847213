"""An integer linear program, as it is built up."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...graphs.columns import Column
from ...graphs.factors import Floats, Longs

_NOISE = 1e-12  # the most that two costs may differ by and count as one, rounded differently


class Program:
    """Minimise `constant + costs @ x`, where 0 <= x <= most and `low <= A @ x <= high`.

    No cost is negative, and some optimum has only whole numbers. So a column that costs more than
    a known solution can be left out, as those of infinite cost always are.
    """

    def __init__(self, constant: float) -> None:
        self.constant = constant
        self.costs, self.most, self.weights = (Column(np.empty(0)) for _ in range(3))
        self.low, self.high = (Column(np.empty(0)) for _ in range(2))
        self.rows, self.columns = (Column(np.empty(0, np.int64)) for _ in range(2))
        self.whole = Column(np.empty(0, bool))

    def add_columns(self, costs: Floats, whole: bool = False, most: ArrayLike = 1) -> Longs:
        """Returns their ids, in the shape of `costs`."""
        self.whole.extend(whole, costs.size)
        self.most.extend(most, costs.size)
        return _appended(self.costs, costs, costs.shape)

    def add_choices(self, costs: Floats, starts: Longs, whole: bool = False) -> Longs:
        """Columns in runs along the last axis, where rows will choose one from each run.

        A run's least cost goes into the constant, so that it hides no small difference.
        """
        least = np.minimum.reduceat(costs, starts[:-1], axis=-1)
        self.constant += math.fsum(least.ravel())
        least = least.repeat(np.diff(starts), axis=-1)
        above = costs - least
        above[above <= np.minimum(4 * np.spacing(np.abs(least)), _NOISE)] = 0
        return self.add_columns(above, whole)

    def add_rows(self, shape: tuple[int, ...], low: ArrayLike = 0, high: ArrayLike = 0) -> Longs:
        """Returns their ids, in that shape."""
        _appended(self.low, low, shape)
        return _appended(self.high, high, shape)

    def put(self, rows: Longs, columns: Longs, weights: ArrayLike) -> None:
        """Add to entries of A. The three are broadcast against each other."""
        parts = np.broadcast_arrays(rows, columns, weights)
        kept = self.costs.view()[parts[1]] < np.inf
        for column, part in zip((self.rows, self.columns, self.weights), parts, strict=True):
            column.extend(values := part[kept], len(values))


def _appended(column: Column, values: ArrayLike, shape: tuple[int, ...]) -> NDArray[Any]:
    first = len(column)
    column.grow(math.prod(shape)).reshape(shape)[...] = values
    return np.arange(first, len(column)).reshape(shape)
