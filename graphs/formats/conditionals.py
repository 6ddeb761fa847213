"""Recognises a Bayes net in a factor graph, for the formats that hold nothing else."""

from collections import Counter
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np

from ..columns import starts_of
from ..errors import FormatError
from ..factor_graph import FactorGraph
from ..factors import Longs
from .printing import batches, printed_tables, scopes

WRITTEN_ROW_TOLERANCE = 1e-5  # enough for tables that were once printed with six digits


class Node(NamedTuple):
    name: str
    states: tuple[str, ...]


class Conditional(NamedTuple):
    child: Node
    parents: list[Node]
    rows: list[list[str]]  # with the last parent fastest


def as_network(model: FactorGraph) -> tuple[list[Node], Iterator[Conditional]]:
    """The variables and tables of a Bayes net. Raises an error for any other model."""
    if cause := obstacle(model):
        raise FormatError(f"the model is not a Bayes net: {cause}; write .uai, .fg or .bmg")
    variables = model.variables
    nodes = [Node(variables.name(v), variables.state_names(v)) for v in range(len(variables))]
    name, uses = Counter(node.name for node in nodes).most_common(1)[0]
    if uses > 1:
        raise FormatError(f"{name!r} is both a variable's name and the id of one that has no name")
    return nodes, _conditionals(model, nodes)


def is_network(model: FactorGraph) -> bool:
    return obstacle(model) is None


def cycle_among(families: Iterable[list[int]]) -> list[int]:
    """A directed cycle through scopes that have their child last, or an empty list."""
    try:
        TopologicalSorter({scope[-1]: scope[:-1] for scope in families}).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []


def describe_cycle(model: FactorGraph, cycle: list[int]) -> str:
    names = " -> ".join(map(model.variables.name, cycle[:12]))
    return f"the arcs form a cycle, {names}{' -> ...' * (len(cycle) > 12)}"


def _conditionals(model: FactorGraph, nodes: list[Node]) -> Iterator[Conditional]:
    for scope, table in zip(scopes(model.factors), printed_tables(model.factors), strict=True):
        *parents, child = (nodes[v] for v in scope)
        size = len(child.states)
        yield Conditional(child, parents, [table[i : i + size] for i in range(0, len(table), size)])


def _children(model: FactorGraph) -> Longs:
    return model.factors.variables[model.factors.starts[1:] - 1].astype(np.int64)


def obstacle(model: FactorGraph) -> str | None:
    """Why it is not a Bayes net, if it is not."""
    if not model.variable_count:
        return "it has no variables"
    if not (arities := model.factors.arities).all():
        return f"factor {arities.argmin()} has no variables"
    tables = np.bincount(_children(model), minlength=model.variable_count)
    if len(odd := np.flatnonzero(tables != 1)):
        name = model.variables.name(odd[0])
        return f"variable {name!r} comes last in {tables[odd[0]]} scopes, and must in exactly one"
    if cycle := cycle_among(scopes(model.factors)):
        return describe_cycle(model, cycle)
    return _bad_row(model)


def _bad_row(model: FactorGraph) -> str | None:
    children = _children(model)
    for first, starts, costs in batches(model.factors):
        owners = children[first : first + len(starts) - 1]
        sizes = model.variables.states[owners]
        rows = np.diff(starts) // sizes
        with np.errstate(over="ignore"):
            sums = np.add.reduceat(np.exp(-costs), starts_of(sizes.repeat(rows))[:-1])
        if len(bad := np.flatnonzero(np.abs(sums - 1) > WRITTEN_ROW_TOLERANCE)):
            name = model.variables.name(owners.repeat(rows)[bad[0]])
            return f"a row of the table of {name!r} sums to {sums[bad[0]]:.7g}, not 1"
    return None
