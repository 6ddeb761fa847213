"""Cutting a junction tree into pieces, and ordering their work so that none waits in a circle.

A clique's stage is the most cuts that a message crosses on its way up to it. A piece works stage by
stage, and between two stages it talks to the others.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..columns import runs, starts_of
from ..compiling import kernel
from ..factors import Floats, Ints, Longs
from .tree import ELSEWHERE, ROOT, UNUSED, Tree

HOME = -1  # the piece of the cliques that stay with the driver


class Stage(NamedTuple):
    """Some cliques of a piece, and by piece the messages that come up to them and from them."""

    start: int
    stop: int
    below: dict[int, Longs]  # stubs
    above: dict[int, Longs]


class Piece(NamedTuple):
    """Its tree begins with a stub, which has no terms, for each child in another piece."""

    tree: Tree
    stages: list[Stage]


def tops_of(tree: Tree) -> Ints:
    """For each clique, the last one that its message reaches."""
    _find_tops(tree, tops := np.empty(len(tree.cliques), np.int32))
    return tops


@kernel
def _find_tops(tree: Tree, tops: Ints) -> None:
    for c in range(len(tops) - 1, -1, -1):
        parent = tree.cliques[c]["parent"]
        tops[c] = tops[parent] if parent >= 0 else c


def in_subtrees(tree: Tree, weights: Floats, count: int) -> Ints:
    """Each clique's piece: runs of equal weight in a depth-first order, children first."""
    _find_middles(tree, weights, weights.copy(), middles := np.empty(len(weights)))
    return np.asarray(np.minimum(middles * (count / weights.sum()), count - 1), np.int32)


@kernel
def _find_middles(tree: Tree, weights: Floats, below: Floats, middles: Floats) -> None:
    """`below` becomes the weight of each subtree, and then where its next child starts."""
    for c, clique in enumerate(tree.cliques):
        if clique["parent"] >= 0:
            below[clique["parent"]] += below[c]
    used = 0.0
    for c in range(len(weights) - 1, -1, -1):
        parent = tree.cliques[c]["parent"]
        start = below[parent] if parent >= 0 else used
        stop = start + below[c]
        below[c], middles[c] = start, stop - weights[c] / 2
        if parent >= 0:
            below[parent] = stop
        else:
            used = stop


def stages_of(tree: Tree, pieces: Ints) -> Ints:
    _count_cuts(tree, pieces, stages := np.zeros(len(pieces), np.int32))
    return stages


@kernel
def _count_cuts(tree: Tree, pieces: Ints, stages: Ints) -> None:
    for c, clique in enumerate(tree.cliques):
        parent = clique["parent"]
        if parent >= 0:
            stages[parent] = max(stages[parent], stages[c] + (pieces[c] != pieces[parent]))


def parents_pieces(tree: Tree, pieces: Ints) -> Ints:
    """The piece of each clique's parent, or its own if it has none."""
    parents = tree.cliques["parent"]
    return np.where(parents >= 0, pieces[np.maximum(parents, 0)], pieces)


def cut_out(tree: Tree, pieces: Ints, stages: Ints, piece: int) -> Piece:
    """Variables and factors keep their numbers. Only HOME has the constant factors."""
    above = parents_pieces(tree, pieces)
    stubs, own = (
        np.flatnonzero((above == piece) & (pieces != piece)),
        np.flatnonzero(pieces == piece),
    )
    own = own[stages[own].argsort(kind="stable")]
    chosen = np.concatenate([stubs, own])
    numbers = np.full(len(pieces), ELSEWHERE, np.int32)
    numbers[chosen] = np.arange(len(chosen))

    cliques = tree.cliques[chosen]
    cliques["child"][: len(stubs)], cliques["terms"][: len(stubs)] = -1, 0
    cliques["last"][: len(stubs)] = cliques["first"][: len(stubs)]
    leaving = above[chosen] != piece
    cliques["sibling"][leaving | (cliques["parent"] < 0)] = -1
    for link in "parent", "child", "sibling":
        cliques[link] = np.where(
            cliques[link] >= 0, numbers[np.maximum(cliques[link], 0)], cliques[link]
        )
    cliques["parent"][leaving] = ELSEWHERE
    counts = cliques["last"] - cliques["first"]
    tenants, ends = tree.tenants[runs(cliques["first"], counts)], starts_of(counts)
    cliques["first"], cliques["last"] = ends[:-1], ends[1:]

    homes = np.full_like(tree.homes, UNUSED)
    homes[tree.homes == ROOT] = ROOT if piece == HOME else UNUSED
    homes[tenants] = np.arange(len(chosen)).repeat(counts)
    ranks = np.full_like(tree.ranks, len(chosen))
    ranks[tree.cliques["variable"][own]] = numbers[own]
    widths = tree.starts[chosen + 1] - tree.starts[chosen]
    variables = tree.variables[runs(tree.starts[chosen], widths)]

    # A message travels at the end of its sender's stage, and is taken in before the next.
    cuts = len(stubs) + stages[own].searchsorted(np.arange(stages.max(initial=0) + 2))
    plan = [Stage(int(start), int(stop), {}, {}) for start, stop in pairwise(cuts)]
    for (stage, other), group in _grouped(stubs, stages[stubs] + 1, pieces[stubs]):
        plan[stage].below[other] = numbers[group].astype(np.int64)
    leavers = np.sort(chosen[leaving])
    for (stage, other), group in _grouped(leavers, stages[leavers], above[leavers]):
        plan[stage].above[other] = numbers[group].astype(np.int64)
    part = Tree(cliques, starts_of(widths), variables, homes, tenants, ranks)
    return Piece(part, [stage for stage in plan if stage.start < stage.stop or stage.below])


def _grouped(cliques: Longs, stages: Ints, pieces: Ints) -> list[tuple[list[int], Longs]]:
    order = np.lexsort((pieces, stages))
    keys, starts = np.unique(np.stack([stages, pieces], axis=1)[order], axis=0, return_index=True)
    return list(zip(keys.tolist(), np.split(cliques[order], starts)[1:], strict=True))
