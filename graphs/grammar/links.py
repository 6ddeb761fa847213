"""Puts weighted rules in an order in which one pass applies them all to a span.

The scores x of one span obey x = b + U x, where U has the unary rules. Symbols that rewrite to one
another form a cycle, whose part of U is factorised by Gaussian elimination in the semiring. That
leaves a list of links, x[target] += weight * x[source], which backwards solves y = g + U^T y.
"""

import math
from functools import cached_property
from graphlib import TopologicalSorter
from typing import NamedTuple, Self

import numpy as np

from ..errors import TooLarge
from ..factors import Flags, Floats, Longs
from .items import Items

_ROUNDING = 1e-12  # a loop that costs less than this has the weight 1
_LARGEST_CYCLE = 4096
_LEXICAL, _PAIRED = -2, -1  # the turns of rules whose right side is no symbol


class Links(NamedTuple):
    targets: Longs
    sources: Longs
    weights: Floats  # costs, unless a semiring has converted them
    rules: Longs  # -1 for a step of a cycle's elimination
    lexical: int  # so many come first that are from a word


class Closure(NamedTuple):
    links: Links
    endless: list[int]  # the symbols of the cycles that have no finite closure, and so no links


class Weighting:
    """The costs of the rules, and what follows from them. Each part is made on first use."""

    def __init__(self, items: Items, costs: Floats) -> None:
        self.items, self.costs = items, costs

    @cached_property
    def uniform(self) -> Self:
        """With every allowed rule at the cost 0."""
        return type(self)(self.items, np.where(self.costs < math.inf, 0.0, math.inf))

    @cached_property
    def sums(self) -> Closure:
        return self._closure(maximise=False)

    @cached_property
    def maxima(self) -> Closure:
        return self._closure(maximise=True)

    @cached_property
    def rules(self) -> Links:
        """A link for each allowed rule as it is."""
        return self._links(self.costs < math.inf, [])

    @cached_property
    def cyclic(self) -> Flags:
        """Which rules lie on a cycle of allowed unary rules."""
        flags, unary = np.zeros(len(self.costs), bool), self._unary
        flags[unary] = (
            self._ranks[self.items.parents[unary]] == self._ranks[self.items.bodies[unary]]
        )
        return flags

    @cached_property
    def _unary(self) -> Longs:
        return np.flatnonzero(
            (self.items.bodies < len(self.items.symbols)) & (self.costs < math.inf)
        )

    @cached_property
    def _ranks(self) -> Longs:
        """Each symbol's is above those that it rewrites to, or equal if they share a cycle."""
        from scipy.sparse import csgraph, csr_array

        ends = self.items.parents[self._unary], self.items.bodies[self._unary]
        graph = csr_array((np.ones(len(self._unary)), ends), shape=[len(self.items.symbols)] * 2)
        count, groups = csgraph.connected_components(graph, connection="strong")
        order: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(range(count), ()))
        for above, below in zip(groups[ends[0]].tolist(), groups[ends[1]].tolist(), strict=True):
            if above != below:
                order.add(above, below)
        ranks: Longs = np.argsort(list(order.static_order()))[groups]
        return ranks

    def _closure(self, maximise: bool) -> Closure:
        cycles: dict[int, list[int]] = {}
        for rule in np.flatnonzero(self.cyclic):
            cycles.setdefault(self._ranks[self.items.parents[rule]], []).append(int(rule))
        steps, endless = [], []
        for rules in cycles.values():
            ends = np.array([self.items.parents[rules], self.items.bodies[rules]])
            symbols, places = np.unique(ends, return_inverse=True)
            if (found := _eliminated(places, self.costs[rules], maximise)) is None:
                endless += symbols.tolist()
            else:
                steps += [(symbols[a], symbols[b], cost) for a, b, cost in found]
        return Closure(self._links((self.costs < math.inf) & ~self.cyclic, steps), endless)

    def _links(self, chosen: Flags, steps: list[tuple[int, int, float]]) -> Links:
        items, rules = self.items, np.flatnonzero(chosen)
        table = np.array(steps).reshape(-1, 3)
        targets = np.concatenate([items.parents[rules], table[:, 0].astype(np.int64)])
        sources = np.concatenate([items.bodies[rules], table[:, 1].astype(np.int64)])
        costs = np.concatenate([self.costs[rules], table[:, 2]])
        rules = np.concatenate([rules, np.full(len(steps), -1)])
        kinds = [sources >= items.first_word, sources >= len(items.symbols)]
        order = np.select(kinds, [_LEXICAL, _PAIRED], self._ranks[targets]).argsort(kind="stable")
        return Links(
            targets[order], sources[order], costs[order], rules[order], int(kinds[0].sum())
        )


def _eliminated(ends: Longs, costs: Floats, maximise: bool) -> list[tuple[int, int, float]] | None:
    """The links that close one cycle, given its rules' [2, rules] ends; None if it diverges."""
    if (size := int(ends.max()) + 1) > _LARGEST_CYCLE:
        raise TooLarge(f"unary cycles join {size:,} symbols; the limit is {_LARGEST_CYCLE:,}")
    add = np.maximum if maximise else np.logaddexp
    logs = np.full((size, size), -math.inf)
    add.at(logs, (ends[0], ends[1]), -costs)
    forward, backward = [], []
    for p in range(size):
        if (loop := logs[p, p]) > (_ROUNDING if maximise else -_ROUNDING):
            return None
        if not maximise and loop > -math.inf:
            star = -math.log(-math.expm1(loop))  # 1 + w + w^2 + ... = 1 + w * star
            forward.append((p, p, -loop - star))
            logs[p] += star
        above, below = (
            p + 1 + np.flatnonzero(v[p + 1 :] > -math.inf) for v in (logs[:, p], logs[p])
        )
        forward += [(a, p, -logs[a, p]) for a in above.tolist()]
        backward += [(p, b, -logs[p, b]) for b in below.tolist()]
        block = np.ix_(above, below)
        logs[block] = add(logs[block], logs[above, p, None] + logs[p, below])
    return forward + backward[::-1]
