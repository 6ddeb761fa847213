"""Cutting a grid into horizontal strips, one for each shard, at every scale of a pyramid."""

import math
from itertools import pairwise
from typing import NamedTuple

DEEPEST_RIM = 20  # rows; an iteration uses up two
THINNEST = 3  # rows at the coarsest scale: enough to fill a neighbour's rim for one iteration


class Strip(NamedTuple):
    """Rows `start` to `stop` of a grid, with `rim` rows of each neighbour alongside."""

    start: int
    stop: int
    rim: int
    height: int  # of the whole grid
    width: int

    @property
    def top(self) -> int:
        return self.widened(self.rim)[0]

    @property
    def bottom(self) -> int:
        return self.widened(self.rim)[1]

    def widened(self, rows: int) -> tuple[int, int]:
        return max(self.start - rows, 0), min(self.stop + rows, self.height)


def most_strips(height: int, levels: int) -> int:
    return max(1, height // (THINNEST << (levels - 1)))


def cut_strips(height: int, width: int, levels: int, count: int) -> list[tuple[Strip, ...]]:
    """For each of `count` shards, its strip at each scale, finest first.

    Cuts fall between the pixels of the coarsest scale, so that a shard can pool its own rows.
    """
    unit = 1 << (levels - 1)
    cuts = [*(unit * (height // unit * i // count) for i in range(count)), height]
    thinnest = min(stop - start for start, stop in pairwise(cuts))
    # A deeper rim means fewer exchanges but more repeated work; a square root balances the two.
    rim = min(DEEPEST_RIM, 2 * max(1, math.isqrt(thinnest) // 3))

    def at_level(start: int, stop: int, level: int) -> Strip:
        start, stop, rows, columns = (-(-size >> level) for size in (start, stop, height, width))
        fits = ((thinnest >> level) - 1) // 2 * 2 if count > 1 else rim
        return Strip(start, stop, min(rim, fits), rows, columns)

    return [tuple(at_level(*rows, level) for level in range(levels)) for rows in pairwise(cuts)]
