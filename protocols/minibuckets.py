"""Weighted mini-bucket elimination with moment matching (Liu and Ihler 2011; Ihler et al. 2012).

A variable of weight w is eliminated from costs t by -w ln sum exp(-t / w): weight 1 sums it out
and weight 0 minimises over it. The mini-buckets of a split clique share its weight, so by Hölder's
inequality the result is a lower bound on the exact one. If nothing is split, it is the exact one.

Each mini-bucket has its own costs for its variable, and those of a clique add up to the model's.
Matching moves costs among them until their marginals agree, which tightens the bound.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..graphs.columns import runs, starts_of
from ..graphs.compiling import compiled, inlined, kernel, viewing
from ..graphs.factors import Flags, Floats, Ints, Longs, scope_of
from ..graphs.structure.minibuckets import MiniBuckets, term_scope
from ..graphs.structure.tree import ROOT, Tree
from .exact.contraction import MIN, NONE, Bench, bench, contract, fill, split
from .exact.layout import lay_out
from .exact.loading import cursor, load
from .exact.passes import add_term
from .problem import Problem

_FIRST, _AGAIN, _BACK = range(3)
_CELLS_PER_CALL = 1 << 23
_CELLS_PER_TERM = 32  # what setting up a term costs


class Tables:
    """A problem's tables as costs, at the start of an arena that eliminations use in turn.

    Attributes:
        constant: the cost that was taken off them.
        span: the widest range of the finite costs in one clique.
    """

    def __init__(self, problem: Problem, tree: Tree) -> None:
        bare = tree._replace(cliques=tree.cliques[:0], starts=tree.starts[:1])
        layout = lay_out(problem, bare, np.zeros(len(problem.active), bool), True)
        self.sizes, self.own, self.places = problem.sizes, layout.own, layout.tables
        self.end, spans = layout.marginals, np.zeros(len(tree.cliques))
        self.arena, work = np.empty(self.end), problem.factors.work()
        self.constant = load(problem, tree, layout, cursor(problem), work, self.arena, spans)
        self.span = float(spans.max(initial=0))

    def make_room(self, size: int) -> None:
        kept, self.arena = self.arena[: self.end].copy(), np.empty(0)
        self.arena = np.empty(self.end + size)
        self.arena[: self.end] = kept


class Elimination(NamedTuple):
    buckets: MiniBuckets
    weights: Floats  # [cliques]
    sizes: Ints  # [variables]: the length of its axis in the factors' tables
    tables: Longs  # [factors]: where it lies in the arena
    own: Longs  # [minis + 1]: likewise its costs for its variable
    messages: Longs  # [minis + 1], after which is room to work in
    arena: Floats
    bench: Bench
    given: Ints  # [variables]: the state of one that the mini-buckets leave out, else 0

    @property
    def bound(self) -> float:
        """After a pass forwards."""
        return float(self.arena[self.messages[:-1][self.buckets.minis["target"] == ROOT]].sum())

    @property
    def tunable(self) -> Flags:
        """The cliques whose messages `tighten` changes."""
        return self.buckets.loose & (self.weights == 0)

    def eliminate(self) -> Iterator[float]:
        """The first pass forwards. Like `tighten`, it yields the cells that it has been through."""
        return self._passes(np.ones(len(self.weights), bool), _FIRST)

    def tighten(self) -> Iterator[float]:
        """A pass back and another forwards, which cannot lower the bound."""
        yield from self._passes(self.tunable, _BACK)
        yield from self._passes(self.tunable, _AGAIN)

    def _passes(self, chosen: Flags, step: int) -> Iterator[float]:
        minis, cliques = self.buckets.minis, np.flatnonzero(chosen)
        cliques = cliques[::-1].copy() if step == _BACK else cliques
        done = starts_of(clique_work(self.buckets)[cliques] if len(minis) else cliques[:0])
        cuts = np.unique(done.searchsorted(np.arange(0, done[-1], _CELLS_PER_CALL)))
        for start, stop in pairwise([*cuts.tolist(), len(cliques)]):
            _pass(self, cliques[start:stop], step)
            yield float(done[stop] - done[start])


def clique_work(buckets: MiniBuckets) -> Floats:
    """What a pass costs in each clique, counted in cells. Matching goes through them twice."""
    minis = buckets.minis
    cells = minis["cells"] + _CELLS_PER_TERM * (minis["last"] - minis["first"] + 2)
    work: Floats = np.bincount(minis["clique"], cells, len(buckets.loose)).astype(float)
    return work * (1 + (np.diff(buckets.firsts) > 1))


def arena_size(buckets: MiniBuckets, weights: Floats) -> float:
    """The numbers that an elimination adds to the arena."""
    minis = buckets.minis
    states, cliques = minis["cells"] / minis["entries"], minis["clique"]
    held = np.where(
        weights[cliques] > 0, minis["cells"], minis["received"] * buckets.loose[cliques]
    )
    room = held + states * np.diff(buckets.firsts)[cliques]
    return float(states.sum() + minis["entries"].sum() + room.max(initial=0))


def elimination(tables: Tables, buckets: MiniBuckets, weights: Floats, offset: int) -> Elimination:
    """It takes `arena_size` numbers of the room that was made, from `offset` on."""
    minis, sizes, arena = buckets.minis, tables.sizes, tables.arena
    variables = buckets.variables[buckets.starts[: len(minis)]]
    states, copies = sizes[variables], np.diff(buckets.firsts)[minis["clique"]]
    own = tables.end + offset + starts_of(states)
    arena[own[0] : own[-1]] = arena[runs(tables.own[variables], states)] / copies.repeat(states)
    messages, given = own[-1] + starts_of(minis["entries"]), np.zeros(len(sizes), np.int32)
    room = bench(len(sizes), *_bench_size(buckets, sizes, np.empty(64, np.int64)))
    return Elimination(buckets, weights, sizes, tables.places, own, messages, arena, room, given)


@kernel
def _bench_size(buckets: MiniBuckets, sizes: Ints, shape: Longs) -> tuple[int, int, int]:
    terms = strides = cells = 0
    for m, mini in enumerate(buckets.minis):
        count, scope = mini["last"] - mini["first"] + 2, scope_of(buckets, m)
        for axis, v in enumerate(scope):
            shape[axis] = sizes[v]
        terms, strides = max(terms, count), max(strides, count * len(scope))
        cells = max(cells, count * split(shape, len(scope), count)[1])
    return terms, strides, cells


@inlined
def cell_of(scope: Ints, sizes: Ints, digits: Ints) -> int:
    cell = 0
    for v in scope:
        cell = cell * sizes[v] + digits[v]
    return cell


@inlined
def place_of(work: Elimination, term: int) -> int:
    return int(work.tables[term] if term >= 0 else work.messages[~term])


@inlined
def sent_from(work: Elimination, low: int, high: int, digits: Ints) -> float:
    """The sum of the messages that leave the cliques from `low` to `high`, at some states."""
    total, buckets = 0.0, work.buckets
    for m in range(buckets.firsts[low], buckets.firsts[high + 1]):
        if not low <= buckets.minis[m]["target"] <= high:
            cell = cell_of(term_scope(buckets, ~m), work.sizes, digits)
            total += work.arena[work.messages[m] + cell]
    return total


@kernel
def sums_given(
    exact: Elimination, bound: Elimination, cliques: Longs, scope: Ints, given: Ints, out: Floats
) -> None:
    """By how much `bound` falls short on a subtree, for each row of states `given` above it."""
    for row in range(len(out)):
        for i, v in enumerate(scope):
            exact.given[v] = given[row, i]
        _pass(exact, cliques, np.int64(_FIRST))
        total = sent_from(exact, cliques[0], cliques[-1], exact.given)
        short = sent_from(bound, cliques[0], cliques[-1], exact.given)
        out[row] = total - short if total < math.inf else total


@kernel
def _pass(work: Elimination, cliques: Longs, step: int) -> None:
    """message = -w ln sum exp(-(own + terms) / w), in time linear in the mini-buckets' cells.

    Going back, each message is overwritten by its reply, which the next matching takes in.
    """
    buckets = work.buckets
    for c in cliques:
        first, last = buckets.firsts[c], buckets.firsts[c + 1]
        weight = work.weights[c] / (last - first)
        if step == _BACK:
            for m in range(first, last):
                if buckets.minis[m]["target"] == ROOT:
                    _reply(_message(work, m), work.arena[:0], 0.0)
        if last > first + 1:
            _match(work, first, last, weight, step != _FIRST)
        for m in range(first, last):
            if step == _BACK:
                _send_back(work, m)
            else:
                _marginalise(work, m, weight, False, False, work.messages[m])


@viewing
def _message(work: Elimination, m: int) -> Floats:
    return work.arena[work.messages[m] : work.messages[m + 1]]


@inlined
def _match(work: Elimination, first: int, last: int, weight: float, replied: bool) -> None:
    """own += the mean of the copies' marginals, less its own marginal."""
    arena, size, room = work.arena, work.own[first + 1] - work.own[first], work.messages[-1]
    for m in range(first, last):
        _marginalise(work, m, weight, replied, True, room + (m - first) * size)
    for state in range(size):
        mean = 0.0
        for copy in range(last - first):
            mean += arena[room + copy * size + state] / (last - first)
        for copy in range(last - first):
            shift = mean - arena[room + copy * size + state] if mean < math.inf else mean
            arena[work.own[first + copy] + state] += shift


@compiled
def _marginalise(
    work: Elimination, m: int, weight: float, replied: bool, onto_own: bool, target: int
) -> None:
    """Onto its variable, or else onto its separator."""
    bench, arena, scope = work.bench, work.arena, scope_of(work.buckets, m)
    axes, terms = _list_terms(work, m, replied)
    size, entries = work.sizes[scope[0]], len(_message(work, m))
    if not weight:
        _aim(work, 0 if onto_own else terms - 1, target)
        contract(MIN, arena, bench, axes, terms)
        return
    # The whole table is written out, so that each cell takes one exp and no log.
    table = target + size if onto_own else work.messages[-1]
    add_term(bench, terms - 1, axes, scope, work.sizes, NONE, NONE)
    _aim(work, terms - 1, table)
    contract(MIN, arena, bench, axes, terms)
    kept, apart, count, step = (
        (size, entries, entries, 1) if onto_own else (entries, 1, size, entries)
    )
    for i in range(kept):
        costs, least, total = arena[table + i * apart :], math.inf, 0.0
        for j in range(count):
            least = min(least, costs[j * step])
        for j in range(count):
            total += math.exp((least - costs[j * step]) / weight)
        arena[target + i] = least - weight * math.log(total) if least < math.inf else least


@inlined
def _send_back(work: Elimination, m: int) -> None:
    """Share its min-marginals equally among the tunable mini-buckets that sent to it."""
    buckets, room, count = work.buckets, work.messages[-1], 0
    axes, terms = _list_terms(work, m, True)
    for t in range(terms):
        child = work.bench.terms[t]["child"]
        if child != NONE:
            c = buckets.minis[child]["clique"]
            if buckets.loose[c] and not work.weights[c]:
                _aim(work, t, room)
                room, count = room + work.bench.terms[t]["cells"], count + 1
    if count:
        contract(MIN, work.arena, work.bench, axes, terms)
    for term in work.bench.terms[:terms]:
        if term["target"] != NONE:
            _reply(_message(work, term["child"]), work.arena[term["target"] :], 1 / count)


@inlined
def _reply(message: Floats, marginal: Floats, share: float) -> None:
    for i in range(len(message)):
        if message[i] < math.inf:
            message[i] = (share * marginal[i] if share else 0.0) - message[i]


@compiled
def _list_terms(work: Elimination, m: int, replied: bool) -> tuple[int, int]:
    """Put on the bench its own costs, its terms, and last its separator. None has a target."""
    buckets, bench, sizes = work.buckets, work.bench, work.sizes
    scope, mini = scope_of(buckets, m), buckets.minis[m]
    axes, terms = len(scope), buckets.terms[mini["first"] : mini["last"]]
    for term in terms:
        for v in term_scope(buckets, term):
            bench.axis_of[v] = axes  # so the next term writes over a given variable's stride
    for axis, v in enumerate(scope):
        bench.axis_of[v], bench.sizes[axis] = axis, sizes[v]
    add_term(bench, 0, axes, scope[:1], sizes, work.own[m], NONE)
    for t, term in enumerate(terms):
        held = term_scope(buckets, term)
        source = place_of(work, term) + cell_of(held, sizes, work.given)
        add_term(bench, t + 1, axes, held, sizes, source, max(~term, NONE))
    reply = work.messages[m] if replied else NONE
    add_term(bench, len(terms) + 1, axes, scope[1:], sizes, reply, NONE)
    return axes, len(terms) + 2


@inlined
def _aim(work: Elimination, t: int, target: int) -> None:
    term = work.bench.terms[t]
    term["target"] = target
    fill(work.arena[target : target + term["cells"]], math.inf)
