"""Exact inference on a junction tree, in float64."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from ...graphs.arrays import CHUNK_ENTRIES
from ...graphs.columns import runs, starts_of
from ...graphs.compiling import kernel
from ...graphs.factors import Factors, Flags, Floats, Ints, Longs
from ...graphs.structure.tree import Tree, left_over_scopes
from ..problem import Contradiction, Problem, states_of
from .contraction import MIN, NONE, PRODUCT, bench
from .layout import Layout
from .loading import cursor, live_places, load
from .passes import Passes, answer_left_over, collect, distribute, trace_back

# Compiled code cannot be interrupted, so it returns after about this many entries.
_ENTRIES_PER_CALL = 1 << 24

Progress = Callable[[int, int], None]  # entries done, and in all
Calls = Iterable[tuple[int, int]]  # ranges of cliques


class JunctionTree:
    """A problem whose messages have been collected. It can then be asked one question.

    Attributes:
        energy: the least energy or -ln Z, apart from what is left over.
    """

    _first = 0  # the cliques before this are stubs

    def __init__(
        self,
        problem: Problem,
        tree: Tree,
        layout: Layout,
        maximise: bool,
        arena: Floats,
        progress: Progress,
    ) -> None:
        count, self._progress = len(tree.cliques), progress
        self._problem, self._tree, self._layout, self._arena = problem, tree, layout, arena
        self._cursor = cursor(problem)
        spans, shifts = np.zeros((2, count))
        modes, held = np.full((2, count), MIN if maximise else PRODUCT, np.int8)
        room = bench(len(problem.sizes), layout.most_terms, layout.most_strides, layout.most_cells)
        self._passes = Passes(problem, tree, layout, arena, room, modes, held, spans, shifts)
        constant = load(problem, tree, layout, self._cursor, problem.factors.work(), arena, spans)
        for start, stop in self._upwards():
            if (impossible := collect(self._passes, start, stop)) >= 0:
                raise Contradiction(int(tree.cliques[impossible]["variable"]))
            progress(layout.messages[stop] - layout.messages[0], self._entries)
        self.energy = constant + float(shifts[self._first :].sum())

    def left_over(self) -> Factors:
        """The messages to the variables that remain, as full tables."""
        cliques, scopes = left_over_scopes(self._tree, self._problem.factors.states)
        result = scopes._replace(costs=np.full(int(scopes.cells().sum()), np.inf))
        starts, stops = self._layout.messages[cliques], self._layout.messages[cliques + 1]
        result.costs[self._live(scopes)] = messages = self._arena[runs(starts, stops - starts)]
        result.hard[:] = (messages == math.inf).any()
        return result

    def distribute(self, variables: Longs | None, left_over: Floats | None, hugin: bool) -> None:
        """Find the marginals of all variables or of some, and of the wanted factors.

        `left_over` has the marginals of the left-over messages' scopes, as full tables of costs.
        """
        tree = self._tree
        if left_over is not None:
            cliques, scopes = left_over_scopes(self._tree, self._problem.factors.states)
            answer_left_over(self._passes, cliques.astype(np.int32), left_over[self._live(scopes)])
        needed = np.full(len(tree.cliques), variables is None)
        if variables is not None:
            homes = np.concatenate([tree.ranks[variables], tree.homes[self._layout.beliefs >= 0]])
            needed[homes[homes < len(needed)]] = True
            _mark_ancestors(tree, needed)
        own = self._arena[self._layout.marginals :][: self._layout.own[-1]]
        own.fill(1.0)  # which is right for a variable with one state
        for start, stop in self._downwards(None):
            distribute(self._passes, needed, hugin, start, stop)
            self._progress(self._layout.messages[-1] - self._layout.messages[start], self._entries)

    def marginals(self) -> Floats:
        """Of every state, variable after variable; only those distributed to are meaningful."""
        result, start = np.zeros(len(self._problem.unary)), self._layout.marginals
        result[self._problem.alive] = self._arena[start : start + self._layout.own[-1]]
        return result

    def factor_marginals(self, chosen: Longs) -> Floats:
        """Of some wanted factors that are in the tree or fixed, as full tables laid end to end."""
        scopes = self._problem.factors.take(chosen)
        live = scopes._replace(states=self._problem.sizes).cells().astype(np.int64)
        result = np.zeros(int(scopes.cells().sum()))
        starts, values = self._layout.beliefs[chosen], np.ones(live.sum())
        held = starts != NONE
        values[held.repeat(live)] = self._arena[runs(starts[held], live[held])]
        result[self._live(scopes)] = values
        return result

    def best(self, remaining: Ints, states: Ints) -> Ints:
        """The assignment of least energy, given the states of the variables that remain."""
        digits = np.zeros((len(self._problem.sizes), 1), np.int32)
        if len(remaining):
            before = starts_of(self._problem.alive)
            chosen = before[self._problem.firsts[remaining] + states]
            digits[remaining, 0] = chosen - self._layout.own[remaining]
        return self._trace_back(digits, np.zeros).reshape(-1)

    def samples(self, count: int, generator: np.random.Generator) -> Ints:
        """[count, variables]. No variable may remain."""
        digits = np.zeros((len(self._problem.sizes), count), np.int32)
        return self._trace_back(digits, generator.random)

    def _trace_back(self, digits: Ints, chances: Callable[[tuple[int, int]], Floats]) -> Ints:
        problem, count = self._problem, digits.shape[1]
        scores, step = np.empty(problem.sizes.max(initial=0)), 1 + CHUNK_ENTRIES // count
        for first, stop in self._downwards(digits):
            for start in reversed(range(first, stop, step)):
                drawn = chances((min(step, stop - start), count))
                trace_back(self._passes, start, drawn, scores, digits)
        return states_of(problem, digits)

    @property
    def _entries(self) -> int:
        return int(self._layout.messages[-1] - self._layout.messages[0])

    def _upwards(self) -> Calls:
        return self._calls(0, len(self._tree.cliques))

    def _downwards(self, digits: Ints | None) -> Calls:
        return reversed(self._calls(0, len(self._tree.cliques)))

    def _calls(self, start: int, stop: int) -> list[tuple[int, int]]:
        messages = self._layout.messages
        if messages[stop] - messages[start] <= _ENTRIES_PER_CALL:
            return [(start, stop)]
        cuts = messages.searchsorted(np.arange(messages[start], messages[stop], _ENTRIES_PER_CALL))
        return list(zip(cuts.tolist(), [*cuts[1:].tolist(), stop], strict=True))

    def _live(self, scopes: Factors) -> Longs:
        sizes = self._problem.sizes
        places = np.empty(int(scopes._replace(states=sizes).cells().sum()), np.int64)
        live_places(self._cursor, scopes.starts, scopes.variables, sizes, places)
        return places


@kernel
def _mark_ancestors(tree: Tree, needed: Flags) -> None:
    for c, clique in enumerate(tree.cliques):
        if needed[c] and clique["parent"] >= 0:
            needed[clique["parent"]] = True
