"""Moving between scales: costs are pooled on the way up, and messages spread on the way down.

A coarse pixel stands for four fine ones with one label, so it has four costs and each of its
edges stands for two. The coarse energy is that sum halved. Halving changes no minimum and keeps
the edge weights, and so the messages, at the size they have on the finer scale.
"""

import numpy as np
from numpy.typing import NDArray

from ...graphs.compiling import kernel
from ...graphs.lanes import WIDTH, gather, minimum, vectors, where
from ..semirings import LARGEST_COST
from .layout import Level, block_at, half_for, half_of, mirror_ghost, to_blocks


def pooling_offsets(fine_width: int, labels: int) -> NDArray[np.int32]:
    """For each coarse pixel, where its fine pair lies in a row of [half + 1, K, WIDTH] sums."""
    half = half_for(fine_width)
    lane, j = np.divmod(np.arange((fine_width + 1) // 2), half)
    offsets = (j * labels * WIDTH + lane).astype(np.int32)
    return to_blocks(offsets[None], fill=half * labels * WIDTH).squeeze(0)


def spreading_offsets(fine_width: int, labels: int) -> NDArray[np.int32]:
    """For each pair of fine blocks, where the parents lie in a coarse row of blocks."""
    half, coarse_width = half_for(fine_width), (fine_width + 1) // 2
    parent = np.minimum(np.arange(half * WIDTH), coarse_width - 1).reshape(WIDTH, half).T
    lane, column = np.divmod(parent, 2 * half_for(coarse_width))
    slot = column % 2 * half_for(coarse_width) + column // 2
    return np.ascontiguousarray(slot * labels * WIDTH + lane, np.int32)


@kernel
def pool_costs(
    fine: NDArray[np.float32],
    coarse: NDArray[np.float32],
    offsets: NDArray[np.int32],
    row: NDArray[np.float32],
) -> None:
    """Pool rows of costs. Forbidden labels become merely dear: four pixels may share no label."""
    half, labels = fine.shape[1] >> 1, fine.shape[2]
    count, sums = half * labels, vectors(row)
    for label in range(labels):
        sums[count + label] = 0.0  # for the pixels that pad a coarse row
    for y in range(len(coarse)):
        upper, lower = vectors(fine, 2 * y), vectors(fine, min(2 * y + 1, len(fine) - 1))
        for i in range(count):
            total = (upper[i] + upper[count + i]) + (lower[i] + lower[count + i])
            sums[i] = minimum(total * 0.5, LARGEST_COST)
        for slot in range(coarse.shape[1]):
            block, pairs = vectors(coarse, y, slot), vectors(offsets, slot)[0]
            for label in range(labels):
                block[label] = gather(sums + label, pairs)


@kernel
def spread_messages(
    coarse: Level,
    fine: Level,
    start: int,
    stop: int,
    offsets: NDArray[np.int32],
    row: NDArray[np.float32],
    one: float,
) -> None:
    """Give the edges of fine rows `start` to `stop` the mean of the messages around the parent.

    Rows are read and written in order, so `fine` may overlap the rows of `coarse` already passed.
    """
    half, labels, coarse_half = half_of(fine), fine.costs.shape[2], half_of(coarse)
    means, parents = vectors(row), vectors(row) + 2 * coarse_half * labels
    for y in range(start, stop):
        if (y - start) & 1 == 0:
            coarse_row = ((fine.first_row + y) >> 1) - coarse.first_row
            for slot in range(2 * coarse_half):
                parity = int(slot >= coarse_half)
                block = block_at(coarse, coarse_row, parity, slot - parity * coarse_half)
                for k in range(labels):
                    total = (block.up[k] + block.down[k]) + (block.left[k] + block.right[k])
                    means[slot * labels + k] = total * 0.25
            for j in range(half):
                parent = vectors(offsets, j)[0]
                for k in range(labels):
                    parents[j * labels + k] = gather(means + k, parent)
        for plane in range(4):
            for j in range(half):
                slot = plane * half + j
                present = abs(vectors(fine.weights, fine.weight_row[y], slot)[0]) > 0.0
                message = vectors(fine.messages, y, slot)
                for k in range(labels):
                    message[k] = where(present, parents[j * labels + k], one)
        mirror_ghost(fine, y, 0)
