"""A model's assignments as a state space, with mini-buckets for its heuristic.

Variables are decided from the roots of the junction tree down. A path starts at the mini-buckets'
bound, and each move costs what it adds to that, so a whole path costs its true energy. A state is
its depth and the decided variables that later cliques still read, packed into words; paths that
agree on those meet. A summed subtree whose bound is loose is one move, which sums it exactly.
"""

import math
from typing import NamedTuple

import numpy as np

from ...graphs.compiling import compiled, inlined, kernel
from ...graphs.factors import Flags, Floats, Ints, Longs
from ...graphs.structure.depth_first import Outline
from ...graphs.structure.minibuckets import term_scope
from ...graphs.structure.tree import ROOT, Tree, separator_of
from ..minibuckets import Elimination, clique_work, place_of, sent_from, shortfalls
from .frontier import Words
from .space import Moves, States, StateSpace

_CELLS_PER_BATCH = 1 << 23
_MOVES_PER_BATCH = 1 << 16


class _Packing(NamedTuple):
    """Word 0 of a state is its depth. A slot is `bits` wide, and is numbered by its first bit."""

    layers: Longs  # the clique that is decided at each depth
    slots: Longs  # [cliques]: its variable's
    ends: Longs  # [cliques]: the last depth that reads its variable, or -1
    next_ending: Longs  # [cliques]: another with the same end, or -1
    ending: Longs  # [layers]: the first that ends there, or -1
    bits: int


class Assignments(StateSpace):
    """An answer has a live state's number for each clique, and 0 for those that are summed.

    Args:
        exact: eliminates the summed variables given the others, if `bound` splits any of them.
        every: whether to branch even where the bound is exact, as more than one answer needs.
        memory: the bytes for one batch.

    Attributes:
        summing: the cells that have been spent on exact sums.
    """

    layered = True

    def __init__(
        self,
        outline: Outline,
        bound: Elimination,
        exact: Elimination | None,
        every: bool,
        memory: float,
    ) -> None:
        base, loose, summed = bound.buckets.base, bound.buckets.loose, bound.weights > 0
        self._outline, self._bound, self._exact, self.summing = outline, bound, exact, 0.0
        cliques = outline.tree.cliques[base : base + len(loose)]
        parents, self._variables = cliques["parent"], cliques["variable"].copy()
        tops = summed & ((parents == ROOT) | ~summed[np.maximum(parents - base, 0)])
        self._sums, self._searched = tops & loose, ~summed & (loose | every)
        layers = np.flatnonzero(self._sums | self._searched)[::-1].copy()
        states = int(bound.sizes[self._variables].max())
        slots, ends, next_ending = np.full((3, len(loose)), -1, np.int64)
        ending, bits = np.full(len(layers), -1, np.int64), (states - 1).bit_length()
        self._packing = _Packing(layers, slots, ends, next_ending, ending, bits)
        words = _pack(outline.tree, base, self._packing, np.empty(len(layers), np.int64))
        self.start, self._scores = np.zeros(words, np.uint64), np.empty(states)
        self.depth = len(layers)
        self._digits = np.zeros(len(bound.sizes), np.int32)
        moves = min(_MOVES_PER_BATCH, memory / (8 * words + 32) / 3)
        self._work = np.cumsum([0, *clique_work(exact.buckets)]) if exact else np.zeros(1)
        lows = outline.lows[base:][tops := np.flatnonzero(self._sums)] - base
        dearest = (self._work[tops + 1] - self._work[lows]).max(initial=1)
        self.batch = max(1, int(min(moves / states, _CELLS_PER_BATCH / dearest)))

    @property
    def start_cost(self) -> float:  # type: ignore[override]
        return self._bound.bound

    def is_goal(self, states: States) -> Flags:
        goals: Flags = states[:, 0] == self.depth
        return goals

    def expand(self, states: States) -> Moves:
        return self.expand_within(states, np.full(len(states), math.inf))

    def expand_within(self, states: States, budgets: Floats) -> Moves:
        room, packing = len(states) * len(self._scores), self._packing
        reached = np.empty((room, states.shape[1]), np.uint64)
        moves = Moves(np.empty(room, np.int64), np.empty(room, np.int32), reached, np.empty(room))
        count = _expand(self._bound, packing, states, budgets, self._digits, self._scores, moves)
        moves = Moves(*[column[:count] for column in moves])
        if self._exact:
            cliques = packing.layers[states[moves.sources, 0]]
            for c in np.unique(cliques[self._sums[cliques]]).tolist():
                slots = packing.slots[self._above(c)].astype(np.uint64)
                words = states[moves.sources[cliques == c]][:, slots >> 6]
                moves.costs[cliques == c] = self._shortfalls(c, words >> slots % 64 & self._mask)
        return moves

    def answer(self, actions: Ints) -> Ints:
        self._digits[self._variables[self._packing.layers]] = actions
        _descend(self._bound, self._searched, self._digits, self._scores)
        return self._digits.take(self._variables)

    def traced_back(self) -> tuple[Ints, float]:
        """The answer that elimination gives, and its cost. It is the best if nothing is split."""
        nothing = np.zeros_like(self._searched)
        cost = self.start_cost + _descend(self._bound, nothing, self._digits, self._scores)
        answer = self._digits[self._variables]
        for c in np.flatnonzero(self._sums).tolist():
            cost += self._shortfalls(c, answer[None, self._above(c)])[0]
        return answer, float(cost)

    @property
    def _mask(self) -> np.uint64:
        return np.uint64((1 << self._packing.bits) - 1)

    def _above(self, c: int) -> Ints:
        """The cliques of its separator's variables."""
        tree, base = self._outline.tree, self._bound.buckets.base
        start, stop = tree.starts[base + c : base + c + 2]
        return tree.ranks[tree.variables[start + 1 : stop]] - base

    def _shortfalls(self, c: int, given: States) -> Floats:
        assert self._exact
        base = self._bound.buckets.base
        cliques = np.arange(self._outline.lows[base + c] - base, c + 1)
        rows, back = np.unique(given.astype(np.int32), axis=0, return_inverse=True)
        scope, rows = self._variables[self._above(c)], np.ascontiguousarray(rows)
        self.summing += len(rows) * (self._work[c + 1] - self._work[cliques[0]])
        return shortfalls(self._exact, self._bound, cliques, scope, rows)[back.ravel()]


@kernel
def _pack(tree: Tree, base: int, packing: _Packing, free: Longs) -> int:
    """Give each variable a slot from its decision to its last use. Returns a state's words."""
    for depth, c in enumerate(packing.layers):
        for v in separator_of(tree, base + c):
            packing.ends[tree.ranks[v] - base] = depth
    for c in packing.layers:
        if packing.ends[c] >= 0:
            packing.next_ending[c] = packing.ending[packing.ends[c]]
            packing.ending[packing.ends[c]] = c
    spare, fresh = 0, 64
    for depth, c in enumerate(packing.layers):
        ended = packing.ending[depth]
        while ended >= 0:
            free[spare], spare, ended = packing.slots[ended], spare + 1, packing.next_ending[ended]
        if packing.ends[c] >= 0 and spare:
            packing.slots[c], spare = free[spare - 1], spare - 1
        elif packing.ends[c] >= 0:
            fresh += 64 - fresh % 64 if fresh % 64 + packing.bits > 64 else 0
            packing.slots[c], fresh = fresh, fresh + packing.bits
    return (fresh + 63) // 64


@kernel
def _expand(
    work: Elimination,
    packing: _Packing,
    states: Words,
    budgets: Floats,
    digits: Ints,
    scores: Floats,
    moves: Moves,
) -> int:
    """Returns how many moves there are. A state takes time linear in its clique's terms."""
    buckets, mask, count = work.buckets, np.uint64((1 << packing.bits) - 1), 0
    for source in range(len(states)):
        state, depth = states[source], np.int64(states[source, 0])
        c, choices = packing.layers[depth], 1
        if work.weights[c]:
            scores[0] = 0.0
        else:
            for m in range(buckets.firsts[c], buckets.firsts[c + 1]):
                for v in term_scope(buckets, ~m):
                    slot = packing.slots[buckets.ranks[v] - buckets.base]
                    digits[v] = state[slot >> 6] >> np.uint64(slot & 63) & mask
            choices = _score(work, c, digits, scores)
        for choice in range(choices):
            if scores[choice] >= budgets[source]:
                continue
            moves.sources[count], moves.actions[count] = source, choice
            moves.costs[count], child, count = scores[choice], moves.states[count], count + 1
            for word in range(len(state)):
                child[word] = state[word]
            child[0], ended = depth + 1, packing.ending[depth]
            while ended >= 0:
                slot, ended = packing.slots[ended], packing.next_ending[ended]
                child[slot >> 6] &= ~(mask << np.uint64(slot & 63))
            if packing.slots[c] >= 0:
                child[packing.slots[c] >> 6] |= np.uint64(choice) << np.uint64(
                    packing.slots[c] & 63
                )
    return count


@kernel
def _descend(work: Elimination, decided: Flags, digits: Ints, scores: Floats) -> float:
    """Give each undecided variable its best state, from the top down. Returns what that adds."""
    total = 0.0
    for c in range(len(decided) - 1, -1, -1):
        if not (decided[c] or work.weights[c]):
            best = 0
            for choice in range(_score(work, c, digits, scores)):
                best = choice if scores[choice] < scores[best] else best
            digits[_variable(work, c)], total = best, total + scores[best]
    return total


@inlined
def _variable(work: Elimination, c: int) -> int:
    return int(work.buckets.variables[work.buckets.starts[work.buckets.firsts[c]]])


@compiled
def _score(work: Elimination, c: int, digits: Ints, scores: Floats) -> int:
    """scores = the clique's terms, less its messages, given the states above. Returns how many."""
    buckets, arena, own = work.buckets, work.arena, _variable(work, c)
    size, sent = work.sizes[own], sent_from(work, c, c, digits)
    for state in range(size):
        scores[state] = -sent if sent < math.inf else sent
    for m in range(buckets.firsts[c], buckets.firsts[c + 1]):
        for state in range(size):
            scores[state] += arena[work.own[m] + state]
        for term in buckets.terms[buckets.minis[m]["first"] : buckets.minis[m]["last"]]:
            cell = stride = 0
            for v in term_scope(buckets, term):
                cell = cell * work.sizes[v] + (0 if v == own else digits[v])
                stride = 1 if v == own else stride * work.sizes[v]
            cell += place_of(work, term)
            for state in range(size):
                scores[state] += arena[cell + state * stride]
    return int(size)
