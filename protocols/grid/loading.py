"""Bringing a model's costs and edge weights into the block layout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...graphs.arrays import frozen
from ...graphs.compiling import inlined, kernel
from ...graphs.errors import ImpossibleEvidence
from ...graphs.grid import Grid
from ...graphs.lanes import WIDTH, Vectors, gather, minimum, vectors, where
from ...graphs.strips import Strip
from ..choice import base_weight
from ..semirings import INFINITY, LARGEST_COST, SCALED, saturate
from .layout import Columns, from_blocks


def load_costs(
    costs: NDArray[Any], columns: Columns, out: NDArray[np.float32], first_row: int
) -> NDArray[np.float64]:
    """Store [n, W, K] costs less each pixel's least, and return what was taken off each row."""
    least = np.empty((*out.shape[:2], WIDTH), np.float32)
    wide_least = np.zeros(costs.shape[:2]) if costs.dtype == np.float64 else None
    if wide_least is not None:
        wide, costs = frozen(costs, np.float64), np.empty(costs.shape, np.float32)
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


def edge_weights(part: Grid, strip: Strip) -> NDArray[np.float32]:
    """[2, rows + 1, W]: the weights above and left of each pixel of a strip with its rims."""
    assert part.edge_weights is not None
    weights = np.zeros((2, strip.bottom - strip.top + 1, strip.width), np.float32)
    for target, source in zip(
        (weights[0, 1:-1], weights[1, :-1, 1:]), part.edge_weights, strict=True
    ):
        np.multiply(source, base_weight(part.pairwise), out=target, dtype=np.float64)
    return weights


def uniform_weights(part: Grid, strip: Strip) -> NDArray[np.float32]:
    """[2, 3, W]: the same for the first row, any later row, and the row past the last."""
    weights = np.zeros((2, 3, strip.width), np.float32)
    weights[0, 1] = weights[1, :2, 1:] = base_weight(part.pairwise)
    return weights
