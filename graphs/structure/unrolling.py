"""Rewriting trellises as tables, where that lets a method be exact.

A long trellis becomes a chain of small tables, joined by new variables that hold its memory. Exact
inference then takes time linear in its arity, where one table over its scope would be exponential.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..columns import starts_of
from ..factors import (
    LABEL,
    LAYER,
    SOURCE,
    TARGET,
    TRELLIS,
    Factors,
    Flags,
    Floats,
    Longs,
    expanded,
    tables,
)
from .grouping import alike

_LEAST_SAVING = 8
_MOST_CELLS = 1 << 27  # in all the new tables
_SHORT = 4096  # cells


class Unrolled(NamedTuple):
    """The model's variables and factors keep their ids, and the new ones follow."""

    factors: Factors
    active: Flags  # False for a trellis that its chain replaces
    owners: Longs  # for each new variable, that trellis


def worth_unrolling(factors: Factors, maximise: bool, kept: Longs) -> Longs:
    """The trellises, apart from those `kept`, whose chains are much smaller than their tables."""
    usable = factors.forms["family"] == TRELLIS
    if maximise:
        usable &= ~factors.forms["ambiguous"]  # its best path need not spell its best assignment
    if not usable.any():
        return np.empty(0, np.int64)
    ids = np.setdiff1d(np.flatnonzero(usable[factors.form]), kept, assume_unique=True)
    chosen, room = [ids[:0]], _MOST_CELLS
    for group in groups_of(factors, ids):
        first = factors.take(group[:1])
        cells = int(_layer_cells(first, _widths(first)).sum(dtype=float))
        if _LEAST_SAVING * cells <= first.cells()[0] and cells * len(group) <= room:
            chosen.append(group)
            room -= cells * len(group)
    return np.concatenate(chosen)


def unroll(factors: Factors, chosen: Longs) -> Unrolled:
    active = np.ones(len(factors.form), bool)
    if not len(chosen):
        return Unrolled(factors, active, chosen)
    states, scopes, costs, owners = [factors.states], [], [], []
    count = len(factors.states)
    for group in groups_of(factors, chosen):
        trellises = factors.take(group)
        widths = _widths(trellises)
        memories = count + np.arange(len(group) * len(widths)).reshape(len(group), -1)
        read = trellises.variables.reshape(len(group), -1)
        scopes.append(np.stack([memories[:, :-1], read, memories[:, 1:]], axis=-1).ravel())
        costs.append(_layer_tables(trellises, widths).ravel())
        states.append(np.tile(widths, len(group)))
        owners.append(group.repeat(len(widths)))
        count += memories.size
    variables = np.concatenate(scopes).astype(np.int32)
    starts, all_states = (
        np.arange(0, len(variables) + 1, 3),
        np.concatenate(states).astype(np.int32),
    )
    chains = tables(all_states, starts, variables, np.concatenate(costs), hard=True)
    active[chosen] = False
    active = np.concatenate([active, np.ones(len(chains.form), bool)])
    return Unrolled(factors.joined(chains), active, np.concatenate(owners))


def tabulate_ambiguous(factors: Factors) -> Factors:
    """With full tables for the short trellises in which min-sum would find only the best path."""
    if not factors.forms["ambiguous"].any():
        return factors
    ids = np.flatnonzero(factors.forms["ambiguous"][factors.form] & (factors.cells() <= _SHORT))
    starts = starts_of(factors.take(ids).cells())
    ids = ids[starts[1:] <= _MOST_CELLS]
    form, offsets, shared = factors.form.copy(), factors.offsets.copy(), factors.shared.copy()
    form[ids], offsets[ids], shared[ids] = 0, factors.next_offset + starts[: len(ids)], False
    derived = np.concatenate([factors.derived, expanded(factors.take(ids))])
    return factors._replace(form=form, offsets=offsets, shared=shared, derived=derived)


def groups_of(factors: Factors, ids: Longs) -> list[Longs]:
    starts, order = alike(factors.take(ids)._replace(shared=np.zeros(len(ids), bool)))
    return [ids[order[start:stop]] for start, stop in pairwise(starts.tolist())]


def arcs_of(trellises: Factors) -> Longs:
    form = trellises.forms[trellises.form[0]]
    return trellises.arcs[form["start"] : form["stop"]].astype(np.int64)


def _widths(trellises: Factors) -> Longs:
    """How many nodes lie before each layer and after the last. They are numbered in that order."""
    arcs = arcs_of(trellises)
    layers = np.flatnonzero(np.diff(arcs[:, LAYER], prepend=-1))
    return np.concatenate([[1], np.diff(np.maximum.reduceat(arcs[:, TARGET], layers), prepend=0)])


def _layer_cells(trellises: Factors, widths: Longs) -> Longs:
    cells: Longs = widths[:-1] * trellises.states[trellises.variables[: len(widths) - 1]]
    return cells * widths[1:]


def _layer_tables(trellises: Factors, widths: Longs) -> Floats:
    """[trellises, cells]: each layer's costs by source, label and target."""
    arcs, nodes = arcs_of(trellises), starts_of(widths)
    layer, starts = arcs[:, LAYER], starts_of(_layer_cells(trellises, widths))
    move = (arcs[:, SOURCE] - nodes[layer]) * trellises.states[trellises.variables[layer]]
    cells = (move + arcs[:, LABEL]) * widths[layer + 1] + arcs[:, TARGET] - nodes[layer + 1]
    order = (cells := cells + starts[layer]).argsort()
    distinct, firsts = np.unique(cells[order], return_index=True)
    scores = -trellises.costs[trellises.offsets[:, None] + order]
    costs = np.full((len(scores), starts[-1]), np.inf)
    costs[:, distinct] = -np.logaddexp.reduceat(scores, firsts, axis=1)
    return costs
