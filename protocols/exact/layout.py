"""Where everything lies in the one array that a junction tree works in.

The arena holds, in this order: the variables' and factors' tables as costs; the same as
probabilities; the messages; the marginals; and the messages that one clique is sending down.
Every table has only the states that are not ruled out.
"""

from typing import NamedTuple

import numpy as np

from ...graphs.columns import starts_of
from ...graphs.compiling import inlined, kernel
from ...graphs.factors import Flags, Longs, scope_of
from ...graphs.structure.tree import Tree
from ..problem import Problem
from .contraction import MOST_AXES, NONE, split

# For each variable, state, factor and clique, in the problem, the tree and the answer.
_BOOKKEEPING = 120, 48, 40, 64


class Layout(NamedTuple):
    own: Longs  # [variables + 1]: its costs, and its marginal after `marginals`
    tables: Longs  # [factors]
    beliefs: Longs  # [factors]: its marginal, if that is wanted, else NONE
    messages: Longs  # [cliques + 1]
    any_beliefs: bool
    probabilities: int  # added to the place of a cost
    marginals: int
    sending: int
    size: int
    most_terms: int
    most_strides: int
    most_cells: int

    @property
    def bookkeeping_bytes(self) -> int:
        counts = len(self.own), self.own[-1], len(self.tables), len(self.messages)
        return sum(size * int(count) for size, count in zip(_BOOKKEEPING, counts, strict=True))

    @property
    def bytes(self) -> int:
        return self.bookkeeping_bytes + 8 * (self.size + self.most_strides + 5 * self.most_cells)


def lay_out(problem: Problem, tree: Tree, wanted: Flags, maximise: bool) -> Layout:
    """`wanted` marks the factors whose marginals are."""
    tables, beliefs = np.empty((2, len(wanted)), np.int64)
    arrays = starts_of(problem.sizes), tables, beliefs, np.empty(len(tree.starts), np.int64)
    sizes = np.empty(MOST_AXES, np.int64)
    return Layout(
        *arrays, bool(wanted.any()), *_place(problem, tree, wanted, maximise, sizes, *arrays)
    )


@kernel
def _place(
    problem: Problem,
    tree: Tree,
    wanted: Flags,
    maximise: bool,
    sizes: Longs,
    own: Longs,
    tables: Longs,
    beliefs: Longs,
    messages: Longs,
) -> tuple[int, int, int, int, int, int, int]:
    factors, end, last = problem.factors, own[-1], -1
    for f in range(len(tables)):
        if tree.homes[f] >= 0:
            shared = factors.shared[f] and is_whole(problem, f)
            if shared and last >= 0 and _same_table(problem, f, last):
                tables[f] = tables[last]
            else:
                tables[f], end = end, end + live_cells(problem, f)
            last = f if shared else last
    probabilities = 0 if maximise else end
    end += probabilities

    sending = terms = strides = cells = 0
    for c, clique in enumerate(tree.cliques):
        messages[c], end = end, end + int(clique["entries"])
        sent, child = 0, clique["child"]
        while child >= 0:
            sent, child = sent + int(tree.cliques[child]["entries"]), tree.cliques[child]["sibling"]
        count, axes = clique["terms"] + 2, len(scope_of(tree, c))
        for axis, v in enumerate(scope_of(tree, c)):
            sizes[axis] = problem.sizes[v]
        sending, terms, strides = max(sending, sent), max(terms, count), max(strides, count * axes)
        cells = max(cells, count * split(sizes, axes, count)[1])
    messages[-1] = marginals = end

    end += own[-1]
    for f in range(len(tables)):
        beliefs[f] = end if wanted[f] and tree.homes[f] >= 0 else NONE
        end += live_cells(problem, f) if beliefs[f] != NONE else 0
    return probabilities, marginals, end, end + sending * (not maximise), terms, strides, cells


@inlined
def live_cells(problem: Problem, f: int) -> int:
    cells = 1
    for v in scope_of(problem.factors, f):
        cells *= problem.sizes[v]
    return cells


@inlined
def is_whole(problem: Problem, f: int) -> bool:
    """Whether none of its variables has lost a state."""
    whole = True
    for v in scope_of(problem.factors, f):
        whole &= problem.sizes[v] == problem.factors.states[v]
    return whole


@inlined
def _same_table(problem: Problem, f: int, g: int) -> bool:
    factors = problem.factors
    same = factors.offsets[f] == factors.offsets[g] and factors.form[f] == factors.form[g]
    return bool(same and live_cells(problem, f) == live_cells(problem, g))
