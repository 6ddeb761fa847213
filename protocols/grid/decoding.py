"""From min-sum messages to labels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...graphs.compiling import inlined, kernel, with_methods
from ...graphs.lanes import (
    WIDTH,
    Lanes,
    as_int,
    from_next_lane,
    from_previous_lane,
    full_like,
    gather,
    join,
    minimum,
    split,
    vectors,
    where,
)
from ..semirings import INFINITY, MinSum
from .layout import Level, block_at, half_of, parity_of, slots_of

LABEL_ROWS = 4


@with_methods
class ByDistance(NamedTuple):
    squared: bool
    cap: float

    def edge_costs(self, neighbours: Lanes, label: int) -> Lanes:
        distance = abs(neighbours - label)
        return minimum(distance * distance if self.squared else distance, self.cap)


@with_methods
class ByTable(NamedTuple):
    costs: NDArray[np.float32]  # [b, a, 2]: V(a, b) and V(b, a); finite for `decode_by_colour`

    def edge_costs(self, neighbours: Lanes, label: int) -> Lanes:
        right, down, left, up = split(neighbours * 2.0)
        second, first = vectors(self.costs, label, 0, 0), vectors(self.costs, label, 0, 1)
        return join(
            gather(first, as_int(right)),
            gather(first, as_int(down)),
            gather(second, as_int(left)),
            gather(second, as_int(up)),
        )


@kernel
def decode_by_colour(
    ring: MinSum,
    term: ByDistance | ByTable,
    level: Level,
    start: int,
    recent: NDArray[np.float32],
    out: NDArray[np.int32],
) -> None:
    """Red pixels take their best belief, and black ones the best label given those neighbours.

    `out` is [n, W], for the rows from `start`; `recent` is [LABEL_ROWS, 2, half, WIDTH] zeros.
    """
    stop = start + len(out)
    for row in range(start - 1, stop + 1):
        if 0 <= row < len(level.costs):
            _decode_red(ring, level, row, recent)
        if row > start:
            _decode_black(term, level, row - 1, recent)
            _copy_out(recent[(row - 1) % LABEL_ROWS], out[row - 1 - start])


@inlined
def _copy_out(done: NDArray[np.float32], labels: NDArray[np.int32]) -> None:
    run = 2 * done.shape[1]
    for lane in range(WIDTH):
        for i in range(min(run, len(labels) - run * lane)):
            labels[run * lane + i] = done[i & 1, i >> 1, lane]


@inlined
def _decode_red(ring: MinSum, level: Level, row: int, recent: NDArray[np.float32]) -> None:
    parity = parity_of(level, row, 0)
    for j in range(half_of(level)):
        block = block_at(level, row, parity, j)
        lowest = block.belief(ring, 0)
        best = full_like(lowest, 0.0)
        for label in range(1, block.labels):
            belief = block.belief(ring, label)
            best, lowest = where(belief < lowest, label, best), minimum(belief, lowest)
        vectors(recent, row % LABEL_ROWS, parity, j)[0] = best


@inlined
def _decode_black(
    term: ByDistance | ByTable, level: Level, row: int, recent: NDArray[np.float32]
) -> None:
    half, parity = half_of(level), parity_of(level, row, 1)
    beside = vectors(recent, row % LABEL_ROWS, 1 - parity)
    above = vectors(recent, (row - 1) % LABEL_ROWS, parity)
    below = vectors(recent, (row + 1) % LABEL_ROWS, parity)
    for j in range(half):
        block, i = block_at(level, row, parity, j), j + parity
        left = beside[i - 1] if i else from_previous_lane(beside[half - 1])
        right = beside[i] if i < half else from_next_lane(beside[0])
        neighbours = join(right, below[j], left, above[j])
        best, lowest = full_like(left, 0.0), full_like(left, INFINITY)
        for label in range(block.labels):
            a, b, c, d = split(block.weight * term.edge_costs(neighbours, label))
            cost = block.cost[label] + ((a + b) + (c + d))
            best, lowest = where(cost < lowest, label, best), minimum(cost, lowest)
        vectors(recent, row % LABEL_ROWS, parity, j)[0] = best


@kernel
def decode_in_scan(
    term: ByDistance | ByTable,
    level: Level,
    start: int,
    recent: NDArray[np.float32],
    out: NDArray[np.int32],
) -> None:
    """In the order of a forward scan, each pixel given those before it and messages from the rest.

    The arguments are those of `decode_by_colour`.
    """
    half = half_of(level)
    for y in range(len(out)):
        here, above = recent[y & 1], recent[1 - (y & 1)]
        for i in range(2 * half):
            block, before, last = (
                block_at(level, start + y, i & 1, i >> 1),
                max(i - 1, 0),
                i == 2 * half - 1,
            )
            left, up = vectors(here, before & 1, before >> 1)[0], vectors(above, i & 1, i >> 1)[0]
            neighbours = join(from_next_lane(vectors(here)[0]), 0.0, left, up)
            decided = abs(block.weight) * join(1.0 * last, 0.0, 1.0 * (i > 0), 1.0 * (y > 0)) > 0.0
            best, lowest = full_like(left, 0.0), full_like(left, INFINITY)
            for label in range(block.labels):
                heard = join(
                    block.right[label], block.down[label], block.left[label], block.up[label]
                )
                a, b, c, d = split(
                    where(decided, block.weight * term.edge_costs(neighbours, label), heard)
                )
                cost = block.cost[label] + ((a + b) + (c + d))
                best, lowest = where(cost < lowest, label, best), minimum(cost, lowest)
            vectors(here, i & 1, i >> 1)[0] = best
        _copy_out(here, out[y])


@kernel
def decode_in_order(
    into: tuple[Level, Level], matrix: NDArray[np.float64], start: int, out: NDArray[np.int32]
) -> int:
    """Label pixels in reading order, each given those before it and the messages from the rest.

    This breaks ties consistently, which makes it exact on a chain and keeps to hard constraints
    where `decode_by_colour` would not. `into` holds the messages into each colour. `out` is
    [1 + n, W] with the row above `start` filled in. Returns the place in `out[1:]` of a pixel
    that has no possible label, or -1.
    """
    half, width = half_of(into[0]), out.shape[1]
    for y in range(1, len(out)):
        row = start + y - 1
        for x in range(width):
            lane, i = divmod(x, 2 * half)
            parity, j = i & 1, i >> 1
            level = into[parity_of(into[0], row, parity)]
            slot, left, right = slots_of(half, parity, j)
            weights = level.weights[level.weight_row[row]]
            best, lowest, fallback, lowest_ahead = -1, INFINITY, -1, INFINITY
            for label in range(len(matrix)):
                cost = np.float64(level.costs[row, slot, label, lane])
                cost += level.messages[row, right, label, lane]
                cost += level.messages[row + 1, slot, label, lane]
                if cost < lowest_ahead:
                    fallback, lowest_ahead = label, cost
                if weights[slot, lane]:
                    cost += weights[slot, lane] * matrix[out[y - 1, x], label]
                if weights[left, lane]:
                    cost += weights[left, lane] * matrix[out[y, x - 1], label]
                if cost < lowest:
                    best, lowest = label, cost
            if fallback < 0:
                return int((y - 1) * width + x)
            out[y, x] = best if best >= 0 else fallback
    return -1
