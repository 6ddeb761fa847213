"""A short name for some numbers, by which a checkpoint knows its model."""

import hashlib
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import row_chunks
from .factors import Factors
from .grid import Grid
from .pairwise import Table


def fingerprint(*arrays: Any) -> str:
    digest = hashlib.sha256()
    for array in map(np.ascontiguousarray, arrays):
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()


def of_factors(factors: Factors) -> list[NDArray[Any]]:
    forms = [factors.forms[name] for name in factors.forms.dtype.names or ()]  # without padding
    return [*forms, *(array for array in factors if array is not factors.forms)]


def of_edges(grid: Grid) -> NDArray[Any]:
    term = grid.pairwise
    return term.costs if isinstance(term, Table) else term.matrix(grid.shape[2])[0]


def of_rows(grid: Grid, start: int, stop: int) -> NDArray[np.uint32]:
    """For each row, checksums of its costs and of the weights in and above it."""
    sums = np.zeros((stop - start, 3), np.uint32)
    for first, last in row_chunks(start, stop, grid.shape[1] * grid.shape[2]):
        for row, costs in enumerate(grid.crop(first, last).costs, first):
            sums[row - start, 0] = _checksum(costs)
    if weights := grid.edge_weights:
        for row in range(start, stop):
            sums[row - start, 1:] = (
                row and _checksum(weights[0][row - 1]),
                _checksum(weights[1][row]),
            )
    return sums


def _checksum(array: NDArray[Any]) -> int:
    return zlib.crc32(np.ascontiguousarray(array).data)
