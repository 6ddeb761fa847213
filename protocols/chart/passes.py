"""The inside recurrence and its reverse, in any semiring.

A chart has a row for each width and item, with a score for each start. So a lane is a span, and
every step is one multiply-add of whole rows. Only rows that hold something are stored; the others
share a row of zeros at offset 0.
"""

from typing import Any, NamedTuple

from ...graphs.compiling import inlined, kernel
from ...graphs.factors import Floats, Longs
from ...graphs.grammar.links import Links
from ...graphs.lanes import (
    WIDTH,
    Lanes,
    Operand,
    Vectors,
    bits_of,
    full_like,
    lane_sum,
    vectors,
    where,
)

LANES = WIDTH


class Layout(NamedTuple):
    pairs: Longs  # [pairs, 2]
    first_pair: int
    rows: Longs  # [words + 1, items]: where each row starts, by width
    widest: Longs  # [items]: the last width at which each has a row


@inlined
def blocks_of(count: int) -> int:
    return (count + LANES - 1) // LANES


@inlined
def _fill(row: Vectors, value: float, blocks: int) -> None:
    for i in range(blocks):
        row[i] = value


@inlined
def _add(semiring: Any, total: Vectors, a: Lanes, b: Operand) -> None:
    # Without the factor of one, LLVM makes a minimum in place a masked store, at twice the time.
    total[0] = semiring.add_product(semiring.times(total[0], semiring.one), a, b)


@inlined
def _add_multiple(semiring: Any, total: Vectors, a: Vectors, weight: float, blocks: int) -> None:
    for i in range(blocks):
        _add(semiring, total + i, a[i], weight)


@inlined
def _holds_any(row: Vectors, zero: float, blocks: int) -> bool:
    for i in range(blocks):  # noqa: SIM110 (Numba compiles no generator expression)
        if bits_of(row[i] < zero) or bits_of(row[i] > zero):
            return True
    return False


@inlined
def _splits(layout: Layout, left: int, right: int, width: int) -> tuple[int, int]:
    """The range of widths that the left item of a pair may take."""
    return max(1, width - layout.widest[right]), min(width, layout.widest[left] + 1)


@kernel
def inside(
    semiring: Any,
    layout: Layout,
    links: Links,
    tolls: Floats,
    x: Floats,
    used: int,
    first: int,
    stop: int,
) -> int:
    """Add the rows of the widths from `first` to `stop` to the `used` part of x; return its size.

        x[(B C), i, j] = sum over k of x[B, i, k] * x[C, k, j]
        x[A, i, j]     = sum over rules A -> item of weight * x[item, i, j]

    `tolls` is empty, or [width, symbols, start]: one more factor on each rule that is no part of a
    cycle. The cost is O(pairs n^3 + links n^2) over all widths.
    """
    rows, zero = layout.rows, semiring.zero
    for width in range(first, stop):
        starts = len(rows) - width
        blocks = blocks_of(starts)
        for pair in range(len(layout.pairs)):
            left, right = layout.pairs[pair, 0], layout.pairs[pair, 1]
            low, high = _splits(layout, left, right, width)
            if low >= high:
                continue
            row = vectors(x, used)
            _fill(row, zero, blocks)
            for k in range(low, high):
                a, b = rows[k, left], rows[width - k, right]
                if a and b:
                    for i in range(blocks):
                        _add(semiring, row + i, vectors(x, a)[i], vectors(x, b + k)[i])
            vectors(x, used + starts)[0] = zero  # lanes past the last span read other rows
            if _holds_any(row, zero, blocks):
                item = layout.first_pair + pair
                rows[width, item], layout.widest[item] = used, width
                used += blocks * LANES
        for link in range(links.lexical * (width > 1), len(links.targets)):
            source = rows[width, links.sources[link]]
            if not source:
                continue
            item, weight = links.targets[link], links.weights[link]
            if not rows[width, item]:
                _fill(vectors(x, used), zero, blocks)
                rows[width, item], layout.widest[item] = used, width
                used += blocks * LANES
            row, body = vectors(x, rows[width, item]), vectors(x, source)
            if len(tolls) and links.rules[link] >= 0:
                toll = vectors(tolls, width, item)
                for i in range(blocks):
                    _add(semiring, row + i, body[i], semiring.times(toll[i], weight))
            else:
                _add_multiple(semiring, row, body, weight, blocks)
    vectors(x, used)[0] = zero
    return used


@kernel
def outside(
    semiring: Any, layout: Layout, links: Links, x: Floats, y: Floats, first: int, stop: int
) -> None:
    """The steps of `inside` backwards, which makes y the gradient by x, at twice the cost.

    y[item, i, j] += weight * y[A, i, j]
    y[B, i, k] += y[(B C), i, j] * x[C, k, j]  and  y[C, k, j] += y[(B C), i, j] * x[B, i, k]
    """
    rows = layout.rows
    for width in range(stop - 1, first - 1, -1):
        blocks = blocks_of(len(rows) - width)
        for link in range(len(links.targets) - 1, links.lexical - 1, -1):
            source = rows[width, links.sources[link]]
            if source:
                row = vectors(y, rows[width, links.targets[link]])
                _add_multiple(semiring, vectors(y, source), row, links.weights[link], blocks)
        for pair in range(len(layout.pairs)):
            at = rows[width, layout.first_pair + pair]
            row = vectors(y, at)
            if not (at and _holds_any(row, semiring.zero, blocks)):
                continue
            left, right = layout.pairs[pair, 0], layout.pairs[pair, 1]
            low, high = _splits(layout, left, right, width)
            for k in range(low, high):
                a, b = rows[k, left], rows[width - k, right]
                if a and b:
                    for i in range(blocks):
                        _add(semiring, vectors(y, a) + i, row[i], vectors(x, b + k)[i])
                        _add(semiring, vectors(y, b + k) + i, row[i], vectors(x, a)[i])


@kernel
def count_rules(
    semiring: Any, rows: Longs, rules: Links, x: Floats, y: Floats, counts: Floats
) -> None:
    """counts[A -> item] += sum over spans of y[A] * weight * x[item], in O(rules n^2)."""
    for width in range(1, len(rows)):
        for link in range(rules.lexical * (width > 1), len(rules.targets)):
            source = rows[width, rules.sources[link]]
            if source:
                body, above = vectors(x, source), vectors(y, rows[width, rules.targets[link]])
                total = full_like(body[0], 0.0)
                for i in range(blocks_of(len(rows) - width)):
                    below = semiring.times(body[i], rules.weights[link])
                    total = total + semiring.probability(semiring.times(below, above[i]))
                counts[rules.rules[link]] += lane_sum(total)


@kernel
def is_within(values: Floats, least: float, most: float) -> bool:
    """Whether all that are not 0 lie between the two. There are whole blocks of them."""
    row = vectors(values, 0)
    for i in range(len(values) // LANES):
        value = where(row[i] < most, row[i], -1.0)  # also for NaN
        if bits_of(value < 0.0) or bits_of(where(value > 0.0, value, most) < least):
            return False
    return True


@kernel
def spread(rows: Longs, values: Floats, table: Floats) -> None:
    """Copy the symbols' rows into a table of [start, end, symbol]."""
    for width in range(1, len(rows)):
        for symbol in range(table.shape[2]):
            row = rows[width, symbol]
            if row:
                for start in range(len(rows) - width):
                    table[start, start + width, symbol] = values[row + start]
