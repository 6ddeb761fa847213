"""Edge weights at each scale, in the slots of the block layout."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ...graphs.grid import Grid
from ...graphs.strips import Strip
from ..choice import base_weight
from .layout import to_slots

# [2, rows + 1, W]: the weights above and left of each pixel of a strip with its rims.
Planes = NDArray[np.float32]
# A `Level`'s weights and weight_row.
Slots = tuple[NDArray[np.float32], NDArray[np.int64]]


def weight_planes(part: Grid, strips: list[Strip]) -> list[Planes]:
    """The planes of each scale. Coarse rims are left at 0, for their owners to fill."""
    assert part.edge_weights is not None
    planes = [np.zeros((2, s.bottom - s.top + 1, s.width), np.float32) for s in strips]
    (vertical, horizontal), weight = part.edge_weights, base_weight(part.pairwise)
    np.multiply(vertical, weight, out=planes[0][0, 1:-1], dtype=np.float64)
    np.multiply(horizontal, weight, out=planes[0][1, :-1, 1:], dtype=np.float64)
    own = [p[:, s.start - s.top : s.stop - s.top] for p, s in zip(planes, strips, strict=True)]
    for fine, coarse in pairwise(own):
        above, left = np.pad(fine, ((0, 0), (0, fine.shape[1] % 2), (0, fine.shape[2] % 2)), "edge")
        coarse[0] = (above[::2, ::2] + above[::2, 1::2]) / 2
        coarse[1] = (left[::2, ::2] + left[1::2, ::2]) / 2
    return planes


def weight_slots(planes: Planes) -> Slots:
    return to_slots(planes[0], planes[1], fill=0), np.arange(planes.shape[1])


def uniform_slots(strip: Strip, weight: float) -> Slots:
    """One weight needs only three rows: the grid's first, any later one, and that past the last."""
    planes = np.zeros((2, 3, strip.width), np.float32)
    planes[0, 1] = planes[1, :2, 1:] = weight
    rows = np.arange(strip.top, strip.bottom + 1)
    return weight_slots(planes)[0], np.add(rows > 0, rows == strip.height, dtype=np.int64)
