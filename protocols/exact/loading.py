"""Between the model's full tables and the arena's, which lack the states that are ruled out."""

import math
from typing import NamedTuple

import numpy as np

from ...graphs.compiling import inlined, kernel
from ...graphs.factors import Flags, Floats, Ints, Longs, cost_of, cost_range, numbers_of, scope_of
from ...graphs.structure.tree import ROOT, Tree
from ..problem import Problem
from .layout import Layout, is_whole, live_cells


class Cursor(NamedTuple):
    """Steps through the live cells of any scope. At rest, each variable is at its first."""

    following: Ints  # [states]: the next live state of its variable, going round
    firsts: Longs
    assignment: Ints


def cursor(problem: Problem) -> Cursor:
    following = np.empty(len(problem.unary), np.int32)
    result = Cursor(following, problem.firsts, np.empty(len(problem.sizes), np.int32))
    _link_states(problem.alive, result)
    return result


@kernel
def _link_states(alive: Flags, cursor: Cursor) -> None:
    for v in range(len(cursor.assignment)):
        first, last = cursor.firsts[v], -1
        for state in range(cursor.firsts[v + 1] - first):
            if alive[first + state]:
                if last < 0:
                    cursor.assignment[v] = state
                else:
                    cursor.following[first + last] = state
                last = state
        cursor.following[first + last] = cursor.assignment[v]


@inlined
def _advance(cursor: Cursor, scope: Ints) -> None:
    for i in range(len(scope) - 1, -1, -1):
        state = cursor.assignment[scope[i]]
        cursor.assignment[scope[i]] = cursor.following[cursor.firsts[scope[i]] + state]
        if cursor.assignment[scope[i]] > state:
            return


@inlined
def _full_cell(cursor: Cursor, scope: Ints) -> int:
    cell = 0
    for v in scope:
        cell = cell * (cursor.firsts[v + 1] - cursor.firsts[v]) + cursor.assignment[v]
    return cell


@kernel
def live_places(cursor: Cursor, starts: Longs, variables: Ints, sizes: Ints, out: Longs) -> None:
    """Where the live cells of some scopes lie in their full tables, laid end to end."""
    place = base = 0
    for f in range(len(starts) - 1):
        scope, live, full = variables[starts[f] : starts[f + 1]], 1, 1
        for v in scope:
            live, full = live * sizes[v], full * (cursor.firsts[v + 1] - cursor.firsts[v])
        for cell in range(live):
            out[place] = base + (cell if live == full else _full_cell(cursor, scope))
            if live < full:
                _advance(cursor, scope)
            place += 1
        base += full


@kernel
def load(
    problem: Problem,
    tree: Tree,
    layout: Layout,
    cursor: Cursor,
    work: Floats,
    arena: Floats,
    spans: Floats,
) -> float:
    """Fill in the tables, each less its least cost. Returns those, and all constant costs, summed.

    Each clique's entry of `spans` gains the range of the finite costs of its tables.
    """
    constant, factors = problem.constant, problem.factors
    for v in range(len(problem.sizes)):
        if problem.sizes[v] == 1:
            constant += problem.unary[problem.firsts[v] + cursor.assignment[v]]
        elif tree.ranks[v] < len(spans):
            place = layout.own[v]
            for i in range(problem.firsts[v], problem.firsts[v + 1]):
                if problem.alive[i]:
                    arena[place] = problem.unary[i]
                    place += 1
            least, span = _normalise(arena, layout.own[v], place, layout.probabilities)
            constant, spans[tree.ranks[v]] = constant + least, span

    end, shared = 0, (0.0, 0.0)
    for f in range(len(tree.homes)):
        if tree.homes[f] == ROOT:
            constant += cost_of(factors, f, cursor.assignment, work)
        elif tree.homes[f] >= 0:
            start, (least, span) = layout.tables[f], shared
            if start >= end:
                end = start + live_cells(problem, f)
                _tabulate(problem, f, cursor, work, arena[start:end])
                least, span = _normalise(arena, start, end, layout.probabilities)
                shared = (least, span) if factors.shared[f] and is_whole(problem, f) else shared
            constant += least
            spans[tree.homes[f]] += span
    return constant


@inlined
def _tabulate(problem: Problem, f: int, cursor: Cursor, work: Floats, out: Floats) -> None:
    factors = problem.factors
    scope, costs = scope_of(factors, f), numbers_of(factors, f)
    if not factors.form[f] and is_whole(problem, f):
        for cell in range(len(out)):
            out[cell] = costs[cell]
        return
    for cell in range(len(out)):
        if factors.form[f]:
            out[cell] = cost_of(factors, f, cursor.assignment, work)
        else:
            out[cell] = costs[_full_cell(cursor, scope)]
        _advance(cursor, scope)


@inlined
def _normalise(arena: Floats, start: int, stop: int, probabilities: int) -> tuple[float, float]:
    costs, potentials = arena[start:stop], arena[start + probabilities :]
    least, most = cost_range(costs)
    for cell in range(len(costs)):
        cost = costs[cell] = costs[cell] - least
        if probabilities:
            potentials[cell] = math.exp(-cost) if cost < math.inf else 0.0
    return least, most - least
