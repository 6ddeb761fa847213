"""One strip of a grid at one scale: its iterations, and the rims that keep them right.

A tile repeats its neighbours' work on a rim of their rows. Each iteration makes two more of those
rows stale, and an exchange renews them all, so its own rows are always exactly what a single
process would have computed.
"""

import math
import sys

import numpy as np
from numpy.typing import NDArray

from ...graphs.lanes import WIDTH
from ...graphs.strips import Strip
from ..recurrences import Recurrence
from ..semirings import Semiring
from ..shard import Batch
from .layout import Level, from_blocks, from_slots, to_blocks, to_slots
from .memory import Scratch
from .sweep import SAVED_ROWS, Pass, sweep


class Tile:
    """A `Shard`. Its neighbours are the shards numbered one less and one more."""

    ring: Semiring
    term: Recurrence
    level: Level

    def __init__(
        self, number: int, strip: Strip, arrays: list[NDArray[np.float32]], scratch: Scratch
    ) -> None:
        self.strip, self.scratch = strip, scratch
        self.costs, self.messages = arrays
        self.fresh = 0  # rows of each rim that are up to date
        self._changes = np.empty((len(self.messages), WIDTH), np.float32)
        self.number = number
        sides = {number - 1: strip.start > 0, number + 1: strip.stop < strip.height}
        self.neighbours = [neighbour for neighbour, exists in sides.items() if exists]

    def border(self, neighbour: int, depth: int) -> tuple[slice, slice]:
        """The rows that we send to a neighbour, and those that it sends, for a rim of some depth.

        The edges under a rim are stored with the next row, so one more row travels up than down.
        """
        start, stop = self.span(0)
        if neighbour < self.number:
            return slice(start, start + depth + 1), slice(start - depth, start)
        return slice(stop - depth, stop), slice(stop, stop + depth + 1)

    def span(self, margin: int) -> tuple[int, int]:
        """Where in our arrays our own rows lie, with `margin` rows of each rim."""
        start, stop = self.strip.widened(margin)
        return start - self.strip.top, stop - self.strip.top

    def reset(self) -> None:
        self.messages.fill(self.ring.one)
        self.fresh = self.strip.rim

    @property
    def reach(self) -> int:
        return self.fresh // 2 if self.neighbours else sys.maxsize

    def advance(self, iterations: int, damping: float, measure: bool) -> float:
        if iterations > self.reach:
            raise ValueError(f"the rim is fresh for {self.reach} iterations, not {iterations}")
        while iterations:
            count = min(iterations, self.scratch.depth)
            iterations -= count
            spans = [self.span(max(self.fresh - 2 * t, 0)) for t in range(count)]
            self._sweep(self.level, spans, 2, damping, measure and not iterations)
            self.fresh = max(self.fresh - 2 * count, 0)
        return float(self._changes[slice(*self.span(0))].max()) if measure else math.nan

    def into_each_colour(self, start: int, stop: int) -> tuple[tuple[Level, Level], int]:
        """Two windows that hold the messages into the red and the black pixels of some rows.

        Returns them with the place of row `start`. It needs one fresh row of rim.
        """
        top, bottom, level = max(start - 1, 0), min(stop + 1, len(self.costs)), self.level
        red = level._replace(
            costs=level.costs[top:bottom],
            messages=level.messages[top : bottom + 1],
            weight_row=level.weight_row[top : bottom + 1],
            first_row=level.first_row + top,
        )
        black = red._replace(messages=red.messages.copy())
        self._sweep(black, [(0, bottom - top)], 1, 0.0, False)
        return (red, black), start - top

    def _sweep(
        self,
        level: Level,
        spans: list[tuple[int, int]],
        colours: int,
        damping: float,
        measure: bool,
    ) -> None:
        rows = self.scratch.depth, SAVED_ROWS, level.messages[0].size
        saved = self.scratch.rows[: math.prod(rows)].reshape(rows)
        plan = Pass(np.array(spans), colours, float(damping), bool(measure), saved, self._changes)
        sweep(self.ring, self.term, level, self.scratch.work, plan)

    def outgoing(self, iterations: int) -> dict[int, Batch]:
        depth = min(2 * iterations, self.strip.rim)
        return {
            neighbour: {"messages": self.messages[self.border(neighbour, depth)[0]]}
            for neighbour in self.neighbours
        }

    def absorb(self, batches: dict[int, Batch]) -> None:
        for neighbour in self.neighbours:
            rows = batches[neighbour]["messages"]
            if rows.shape[-1] != WIDTH:  # from a processor with another vector width
                rows = to_slots(*from_slots(rows, self.strip.width), fill=self.ring.one)
            self.fresh = len(rows) - (neighbour > self.number)
            self.messages[self.border(neighbour, self.fresh)[1]] = rows

    def absorb_costs(self, received: slice, rows: NDArray[np.float32]) -> None:
        if rows.shape[-1] != WIDTH:
            rows = to_blocks(from_blocks(rows, self.strip.width), fill=0)
        self.costs[received] = rows[: len(self.costs[received])]
