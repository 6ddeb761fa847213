"""A sentence's chart, and the choice of an arithmetic that loses nothing to underflow."""

import math
from itertools import compress
from typing import Any

import numpy as np

from ...graphs.arrays import aligned_empty
from ...graphs.errors import ModelError, NoParse
from ...graphs.factors import Floats
from ...graphs.grammar.forest import Forest
from ...graphs.grammar.links import Closure, Links, Weighting
from ..semirings import SCALED, LogDomain, MinSum
from . import passes
from .passes import LANES, Layout, blocks_of

MIN_SUM, LOG_DOMAIN = MinSum(), LogDomain()
NO_TOLLS = np.empty((0, 0, 0))
DIVERGES = "has a total weight of 1 or more, so the sum over trees diverges"
# No product of two numbers within this factor of 1 underflows or overflows.
_RANGE = 1e140
_SHORT = 64  # a longer sentence comes back to Python after each width, so that Ctrl-C stops it


def chart_bytes(forest: Forest) -> tuple[int, int]:
    """The most that the index takes, and that the scores of one pass take."""
    items = forest.grammar.items
    index = 8 * (len(forest.words) + 2) * (items.first_word + len(items.words))
    return index, 8 * _capacity(forest)


def _capacity(forest: Forest) -> int:
    length = len(forest.words)
    whole, rest = divmod(length, LANES)
    blocks = (whole + 1) * (LANES * whole // 2 + rest)  # of one item, over all widths
    words = len(set(forest.words)) + 1
    return LANES * (forest.grammar.items.first_word * blocks + words * blocks_of(length) + 2)


class Chart:
    """The inside scores `x`, and after `reverse` the outside scores `y` over the total.

    Every tree has each word once, so giving all words a `word_cost` only rescales the chart.
    """

    def __init__(
        self,
        forest: Forest,
        semiring: Any,
        links: Links,
        word_cost: float = 0.0,
        tolls: Floats = NO_TOLLS,
    ) -> None:
        self.forest, self.semiring, self.word_cost = forest, semiring, word_cost
        items, length = forest.grammar.items, len(forest.words)
        self.rows = np.zeros((length + 1, items.first_word + len(items.words)), np.int64)
        widest = np.zeros(self.rows.shape[1], np.int64)
        self._layout = Layout(items.pairs, len(items.symbols), self.rows, widest)
        self._links = self._converted(links)
        step = 1 if length > _SHORT else _SHORT
        self._widths = [(w, min(w + step, length + 1)) for w in range(1, length + 1, step)]

        x, size = _aligned(_capacity(forest)), LANES * blocks_of(length)
        words = list(set(forest.words))
        used = size * (len(words) + 1)
        x[:used] = semiring.zero
        self.rows[1, words], widest[words] = range(size, used, size), 1
        x[self.rows[1, forest.words] + np.arange(length)] = self._value(word_cost)
        for widths in self._widths:
            used = passes.inside(semiring, self._layout, self._links, tolls, x, used, *widths)
        self.x, self.y = x[: used + LANES], x[:0]
        self.total = float(x[self.rows[length, 0]])

    @property
    def log_score(self) -> float:
        """Of all trees, or of the best."""
        return self.word_cost * len(self.forest.words) - float(self.costs(self.total))

    def costs(self, values: Any) -> Any:
        if self.semiring is not SCALED:
            return values
        with np.errstate(divide="ignore"):
            return 0.0 - np.log(values)

    def reverse(self) -> Chart:
        self.y = _aligned(len(self.x))
        self.y.fill(self.semiring.zero)
        if self.total != self.semiring.zero:
            self.y[self.rows[-1, 0]] = 1 / self.total if self.semiring is SCALED else -self.total
        for widths in reversed(self._widths):
            passes.outside(self.semiring, self._layout, self._links, self.x, self.y, *widths)
        return self

    def table(self, values: Floats) -> Floats:
        """x or y as [start, end, symbol]."""
        shape = len(self.rows), len(self.rows), self._layout.first_pair
        table = np.full(shape, self.semiring.zero)
        passes.spread(self.rows, values, table)
        return table

    def beliefs(self) -> Floats:
        """x times y by [start, end, symbol], in the semiring."""
        table = self.table(self.x)
        times = np.multiply if self.semiring is SCALED else np.add
        times(table, self.table(self.y), out=table)
        return table

    def rule_counts(self) -> Floats:
        weighting = self.forest.grammar.weighting
        counts, rules = np.zeros(len(weighting.costs)), self._converted(weighting.rules)
        passes.count_rules(self.semiring, self.rows, rules, self.x, self.y, counts)
        return counts

    def _value(self, cost: Any) -> Any:
        return np.exp(-cost) if self.semiring.zero == 0 else cost

    def _converted(self, links: Links) -> Links:
        return links._replace(weights=self._value(links.weights))


def _aligned(size: int) -> Floats:
    return aligned_empty(2 * size).view(np.float64)


def maximised(forest: Forest) -> Chart:
    closure = forest.grammar.weighting.maxima
    require_finite(forest, closure, "has a weight above 1, so no tree is the best")
    return parsed(Chart(forest, MIN_SUM, closure.links))


def summed(forest: Forest, reverse: bool, weighting: Weighting | None = None) -> Chart:
    """In probabilities if they stay in range, as they are or scaled; and otherwise in logs."""
    if weighting is None:
        weighting = forest.grammar.weighting
        require_finite(forest, weighting.sums, DIVERGES)
    links, word_cost = weighting.sums.links, 0.0
    largest = max(abs(each.weights).max(initial=0) for each in (links, weighting.rules))
    for last in False, True:
        if max(largest, abs(word_cost)) > math.log(_RANGE):
            break
        chart = Chart(forest, SCALED, links, word_cost)
        if passes.is_within(chart.x, 1 / _RANGE, _RANGE):
            parsed(chart)
            if not reverse or passes.is_within(chart.reverse().y, 0.0, math.inf):
                return chart
        del chart
        if not last:
            best = parsed(Chart(forest, MIN_SUM, weighting.maxima.links)).log_score
            word_cost = best / len(forest.words)  # which gives the best tree the score 1
    chart = parsed(Chart(forest, LOG_DOMAIN, links))
    return chart.reverse() if reverse else chart


def parsed(chart: Chart) -> Chart:
    if chart.total == chart.semiring.zero:
        tokens = chart.forest.tokens
        sentence = " ".join(tokens[:20]) + " ..." * (len(tokens) > 20)
        raise NoParse(f"no parse: the grammar has no {chart.forest.grammar.start} for {sentence!r}")
    return chart


def usable(forest: Forest, symbols: list[int]) -> list[int]:
    """Those that some tree of the sentence has."""
    if not symbols:
        return []
    chart = Chart(forest, MIN_SUM, forest.grammar.weighting.uniform.maxima.links).reverse()
    found = np.zeros(len(symbols), bool)
    for width in range(1, len(chart.rows)):
        spans = chart.rows[width, symbols, None] + np.arange(len(chart.rows) - width)
        found |= (chart.x[spans] + chart.y[spans] < math.inf).any(axis=1)
    return list(compress(symbols, found))


def require_finite(forest: Forest, closure: Closure, fault: str) -> None:
    """A cycle that the sentence cannot use does no harm."""
    if symbols := usable(forest, closure.endless):
        raise cycle_error(forest, symbols, fault)


def cycle_error(forest: Forest, symbols: list[int], fault: str) -> ModelError:
    names = ", ".join(forest.grammar.symbols[symbol] for symbol in symbols[:10])
    return ModelError(
        f"a cycle of unary rules through {names}{', ...' * (len(symbols) > 10)} {fault}"
    )
