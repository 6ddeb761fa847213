"""Reads trees off a chart, from the top down: the best few, or random ones."""

import heapq
import itertools
import math
from bisect import bisect
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...graphs.factors import Floats
from ...graphs.grammar.links import Weighting
from .chart import NO_TOLLS, Chart

type Node = tuple[int, int, int]  # an item, its start and its width
# What a node may do: the id of a rule, or for a pair the width of its left item. Each has a regret,
# which is how much more it costs than the least.
type Choices = tuple[list[float], list[int]]
type Stack = tuple[Any, Stack] | None  # linked, so that partial trees share their past


class Derivations:
    """A derivation is the ids of a tree's rules, parents first and from left to right."""

    def __init__(self, chart: Chart, weighting: Weighting, tolls: Floats = NO_TOLLS) -> None:
        self._rows, self._x, self._tolls = chart.rows, chart.costs(chart.x), tolls
        self._weighting, self._items = weighting, weighting.items
        self._symbols, self._first_word = len(self._items.symbols), self._items.first_word
        self._root: Stack = (0, 0, len(chart.rows) - 1), None
        self._ranked: dict[Node, Choices] = {}

    def best(self, count: int) -> Iterator[list[int]]:
        """Each tree makes one worse choice than an earlier tree, and only the best ones after it.

        The chart knows what every choice leads to, so a tree of s nodes costs O(s log(count s)).
        """
        serial = itertools.count(1)
        heap: list[tuple[float, int, float, int, Stack, Stack]] = [(0, 0, 0, 0, self._root, None)]
        while heap and count:
            *_, spent, rank, todo, done = heapq.heappop(heap)
            count -= 1
            while todo:
                regrets, picks = self._ranked.get(todo[0]) or self._rank(todo[0])
                if count and rank + 1 < len(picks):
                    key = spent + regrets[rank + 1]
                    heapq.heappush(heap, (key, next(serial), spent, rank + 1, todo, done))
                spent += regrets[rank]
                todo, done = self._take(picks[rank], todo, done)
                rank = 0
            yield _listed(done)

    def samples(self, count: int, rng: np.random.Generator) -> Iterator[list[int]]:
        """The chart is of sums."""
        known: dict[Node, Choices] = {}
        for _ in range(count):
            todo, done = self._root, None
            while todo:
                if (node := todo[0]) not in known:
                    regrets, picks = self._choices(node)
                    known[node] = list(itertools.accumulate(math.exp(-r) for r in regrets)), picks
                ends, picks = known[node]
                pick = picks[bisect(ends, rng.random() * ends[-1], hi=len(ends) - 1)]
                todo, done = self._take(pick, todo, done)
            yield _listed(done)

    def _take(self, pick: int, todo: tuple[Node, Stack], done: Stack) -> tuple[Stack, Stack]:
        (item, start, width), rest = todo
        if item < self._symbols:
            done, below = (pick, done), [(self._items.bodies.item(pick), start, width)]
        else:
            left, right = self._items.pairs[item - self._symbols].tolist()
            below = [(right, start + pick, width - pick), (left, start, pick)]
        for node in below:
            if node[0] < self._first_word:
                rest = node, rest
        return rest, done

    def _choices(self, node: Node) -> Choices:
        """The terms of the node's inside sum, least cost first."""
        (item, start, width), rows, x = node, self._rows, self._x[node[1] :]
        if item < self._symbols:
            picks = self._items.rules_of[item]
            costs = self._weighting.costs[picks] + x[rows[width][self._items.bodies[picks]]]
            if len(self._tolls):
                costs += self._tolls[width, item, start] * ~self._weighting.cyclic[picks]
        else:
            left, right = self._items.pairs[item - self._symbols].tolist()
            picks = np.arange(1, width)
            costs = x[rows[1:width, left]] + x[rows[width - 1 : 0 : -1, right] + picks]
        order = costs.argsort(kind="stable")[: np.count_nonzero(costs < math.inf)]
        return (costs[order] - costs[order[0]]).tolist(), picks[order].tolist()

    def _rank(self, node: Node) -> Choices:
        """Put first the choice that is best. A cycle may tie with the way out of it, so within
        one the first choices are those of a shortest path to a rule or node that is known to end.
        """
        choices = self._choices(node)
        if node[0] < self._symbols and self._weighting.cyclic[choices[1][0]]:
            for place, (regrets, picks), rank in self._way_out(node):
                regrets.insert(0, regrets.pop(rank))
                picks.insert(0, picks.pop(rank))
                self._ranked[place] = regrets, picks
        return self._ranked.setdefault(node, choices)

    def _way_out(self, node: Node) -> list[tuple[Node, Choices, int]]:
        serial, seen = itertools.count(1), set()
        heap: list[tuple[float, int, Node | None, Stack]] = [(0, 0, node, None)]
        while True:
            spent, _, place, path = heapq.heappop(heap)
            if place is None or place in self._ranked:
                return _listed(path)
            if place not in seen:
                seen.add(place)
                choices = self._choices(place)
                for rank, (regret, rule) in enumerate(zip(*choices, strict=True)):
                    body = self._items.bodies.item(rule), *node[1:]
                    onward = body if self._weighting.cyclic[rule] else None
                    step = (place, choices, rank), path
                    heapq.heappush(heap, (spent + regret, next(serial), onward, step))


def _listed(stack: Stack) -> list[Any]:
    found = []
    while stack:
        top, stack = stack
        found.append(top)
    return found[::-1]
