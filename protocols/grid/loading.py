"""Bringing a model's costs into the block layout."""

import numpy as np
from numpy.typing import NDArray

from ...graphs.arrays import Spare, frozen, room
from ...graphs.compiling import inlined, kernel
from ...graphs.errors import ImpossibleEvidence
from ...graphs.grid import Grid
from ...graphs.lanes import WIDTH, Vectors, gather, minimum, vectors, where
from ..semirings import INFINITY, LARGEST_COST, SCALED, saturate
from .layout import Columns, from_blocks


def load_costs(
    part: Grid, columns: Columns, out: NDArray[np.float32], spare: Spare, first_row: int
) -> NDArray[np.float64]:
    """Store some rows' costs less each pixel's least, and return what was taken off each row."""
    costs = part.volume(spare)
    least = np.empty((*out.shape[:2], WIDTH), np.float32)
    wide_least = np.zeros(costs.shape[:2]) if costs.dtype == np.float64 else None
    if wide_least is not None:
        wide, costs = frozen(costs, np.float64), room(spare, costs.size).reshape(costs.shape)
        _narrow(wide, costs, wide_least)
    _transpose(frozen(costs, np.float32), columns, out, least)
    if least.max() == np.inf:
        row, column = np.argwhere(from_blocks(least, costs.shape[1]) == np.inf)[0]
        raise ImpossibleEvidence(f"every label is forbidden at pixel ({first_row + row}, {column})")
    taken = least.reshape(len(least), -1) if wide_least is None else wide_least
    return np.asarray(taken.sum(axis=1, dtype=np.float64))


@kernel
def _narrow(
    costs: NDArray[np.float64], out: NDArray[np.float32], least: NDArray[np.float64]
) -> None:
    """Subtract each pixel's least cost before rounding, so that a large offset loses nothing."""
    for y in range(costs.shape[0]):
        for x in range(costs.shape[1]):
            low = INFINITY
            for label in range(costs.shape[2]):
                low = costs[y, x, label] if costs[y, x, label] < low else low
            least[y, x] = low
            for label in range(costs.shape[2]):
                cost = costs[y, x, label]
                out[y, x, label] = min(cost - low, LARGEST_COST) if cost < INFINITY else cost


@kernel
def _transpose(
    costs: NDArray[np.float32],
    columns: Columns,
    out: NDArray[np.float32],
    least: NDArray[np.float32],
) -> None:
    labels = costs.shape[2]
    for y in range(costs.shape[0]):
        for slot in range(out.shape[1]):
            offsets, real = vectors(columns.offsets, slot)[0], vectors(columns.real, slot)[0] > 0.0
            block = vectors(out, y, slot)
            for label in range(labels):
                block[label] = where(real, gather(vectors(costs, y, 0, label), offsets), 0.0)
            _subtract_least(block, labels, vectors(least, y, slot))


@inlined
def _subtract_least(block: Vectors, labels: int, least: Vectors) -> None:
    low = block[0]
    for label in range(1, labels):
        low = minimum(block[label], low)
    least[0] = low
    for label in range(labels):
        block[label] = saturate(block[label] - low)


@kernel
def scale_costs(costs: NDArray[np.float32], work: NDArray[np.float32]) -> None:
    """Turn costs into probabilities in place, with each pixel's largest at 1."""
    for y in range(costs.shape[0]):
        for slot in range(costs.shape[1]):
            block = vectors(costs, y, slot)
            _subtract_least(block, costs.shape[2], vectors(work))
            for label in range(costs.shape[2]):
                block[label] = SCALED.from_cost(block[label])
