"""The junction tree that an elimination order gives, with one clique for each variable.

Clique c eliminates `order[c]` from its factors and its children's messages, and sends a message
over its separator to the clique of whichever of those variables goes first. The order may stop
short: then some messages, and some factors, are left over for the variables that remain.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..columns import runs, starts_of
from ..compiling import inlined, kernel, viewing
from ..factors import Factors, Flags, Ints, Longs, fetch_scopes, scope_of, tables, upcoming
from ..lanes import prefetch

ROOT, LEFT_OVER, UNUSED, ELSEWHERE = -1, -2, -3, -4
_NEVER = 2**31 - 1  # the rank of a variable of one state

CLIQUE = np.dtype(
    [
        ("variable", "<i4"),
        ("parent", "<i4"),  # a clique, ROOT, LEFT_OVER, or ELSEWHERE in a piece of a tree
        ("child", "<i4"),  # its first, or -1
        ("sibling", "<i4"),  # its parent's next child
        ("first", "<i4"),  # its factors are tenants[first:last]
        ("last", "<i4"),
        ("terms", "<i4"),  # how many children and factors it has
        ("entries", "<f8"),  # in its message
    ]
)


class Tree(NamedTuple):
    cliques: NDArray[Any]
    starts: Longs  # clique c has the variables[starts[c]:starts[c + 1]], in order of elimination
    variables: Ints
    homes: Ints  # [factors]: its clique; or ROOT if it is constant, LEFT_OVER or UNUSED
    tenants: Ints  # the factors, clique by clique
    ranks: Ints  # [variables]: its clique, or at least len(cliques) if it remains


Guard = Callable[[float], None]  # is told the bytes that are about to be needed


def junction_tree(
    factors: Factors, active: Flags, sizes: Ints, order: Ints, guard: Guard = lambda _: None
) -> Tree:
    """Variables of size 1 are left out."""
    homes, tenants = np.empty((2, len(active)), np.int32)
    ranks, marks = np.empty((2, len(sizes)), np.int32)
    cliques, starts = np.empty(len(order), CLIQUE), np.zeros(len(order) + 1, np.int64)
    room = 16 * len(order) + len(sizes)
    while True:
        tree = Tree(cliques, starts, np.empty(room, np.int32), homes, tenants, ranks)
        if (housed := _build(factors, active, sizes, order, tree, marks)) >= 0:
            return tree._replace(tenants=tenants[:housed])
        guard(20 * room)
        room *= 4


@viewing
def separator_of(tree: Tree, c: int) -> Ints:
    return tree.variables[tree.starts[c] + 1 : tree.starts[c + 1]]


@viewing
def factors_of(tree: Tree, c: int) -> Ints:
    return tree.tenants[tree.cliques[c]["first"] : tree.cliques[c]["last"]]


@kernel
def _build(
    factors: Factors, active: Flags, sizes: Ints, order: Ints, tree: Tree, marks: Ints
) -> int:
    """Returns how many tenants there are, or -1 if `tree.variables` is too short."""
    count = len(order)
    for v in range(len(sizes)):
        tree.ranks[v], marks[v] = count + v if sizes[v] > 1 else _NEVER, -1
    for c in range(count):
        clique = tree.cliques[c]
        tree.ranks[order[c]], clique["variable"] = c, order[c]
        clique["child"], clique["terms"] = -1, 0
    housed = _house(factors, active, tree)

    for c in range(count):
        if tree.starts[c] + len(sizes) > len(tree.variables):
            return -1
        clique = tree.cliques[c]
        tree.starts[c + 1] = tree.starts[c]
        include(tree, c, order[c : c + 1], marks)
        for place in range(clique["first"], clique["last"]):
            for v in scope_of(factors, fetch_scopes(factors, tree.tenants[:housed], place, 1)):
                for column in sizes, marks, tree.ranks:
                    prefetch(column, v)
            include(tree, c, scope_of(factors, tree.tenants[place]), marks)
        child = clique["child"]
        while child >= 0:
            include(tree, c, separator_of(tree, child), marks)
            child = tree.cliques[child]["sibling"]
        clique["entries"] = 1.0
        for v in separator_of(tree, c):
            clique["entries"] *= sizes[v]
        clique["parent"] = _home(tree, separator_of(tree, c))
        if clique["parent"] >= 0:
            parent = tree.cliques[clique["parent"]]
            clique["sibling"], parent["child"] = parent["child"], c
            parent["terms"] += 1
    return housed


@inlined
def _house(factors: Factors, active: Flags, tree: Tree) -> int:
    """Fill in `homes` and `tenants`, and return how many tenants there are."""
    for f in range(len(active)):
        for slot in range(factors.starts[f], factors.starts[f + 1]):
            prefetch(tree.ranks, upcoming(factors.variables, slot + 32))
        tree.homes[f] = _home(tree, scope_of(factors, f)) if active[f] else UNUSED
    for home in tree.homes:
        if home >= 0:
            tree.cliques[home]["terms"] += 1
    housed = 0
    for clique in tree.cliques:
        clique["first"] = clique["last"] = housed
        housed += clique["terms"]
    for f, home in enumerate(tree.homes):
        if home >= 0:
            tree.tenants[tree.cliques[home]["last"]] = f
            tree.cliques[home]["last"] += 1
    return housed


@inlined
def _home(tree: Tree, scope: Ints) -> int:
    home = _NEVER
    for v in scope:
        home = min(home, tree.ranks[v])
    return home if home < len(tree.cliques) else ROOT if home == _NEVER else LEFT_OVER


@inlined
def include(tree: Any, c: int, scope: Ints, marks: Ints) -> None:
    """Add to the last clique, or to any last scope that has `ranks`, keeping it sorted."""
    for v in scope:
        if tree.ranks[v] != _NEVER and marks[v] != c:
            marks[v], place = c, tree.starts[c + 1]
            while place > tree.starts[c] and tree.ranks[tree.variables[place - 1]] > tree.ranks[v]:
                tree.variables[place] = tree.variables[place - 1]
                place -= 1
            tree.variables[place] = v
            tree.starts[c + 1] += 1


def left_over_scopes(tree: Tree, states: Ints) -> tuple[Longs, Factors]:
    """The cliques whose messages are left over, and those messages as tables without numbers."""
    cliques = np.flatnonzero(tree.cliques["parent"] == LEFT_OVER)
    firsts = tree.starts[cliques] + 1
    arities = tree.starts[cliques + 1] - firsts
    scopes = starts_of(arities), tree.variables[runs(firsts, arities)]
    return cliques, tables(states, *scopes, np.empty(0), hard=False)


def label_components(tree: Tree, labels: Ints, widths: Longs) -> Longs:
    """The width of every component, given those of the parts that remain.

    `labels` numbers the component of each variable that remains, and gains the others.
    """
    roots = np.zeros(np.count_nonzero(tree.cliques["parent"] == ROOT), np.int64)
    all_widths = np.concatenate([widths, roots])
    _label(tree, labels, len(widths), all_widths)
    return all_widths


@kernel
def _label(tree: Tree, labels: Ints, count: int, widths: Longs) -> None:
    for c in range(len(tree.cliques) - 1, -1, -1):
        separator = separator_of(tree, c)
        label = labels[separator[0]] if len(separator) else count
        count += not len(separator)
        labels[tree.cliques[c]["variable"]] = label
        widths[label] = max(widths[label], len(separator))
