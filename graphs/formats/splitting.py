"""Cutting a factor graph into graphs of their own that share few variables."""

from collections.abc import Iterator

import numpy as np

from .. import partitions
from ..errors import ModelError
from ..factor_graph import FactorGraph
from ..factors import Longs
from ..variables import Variables
from .assembly import assembled


def split(graph: FactorGraph, count: int) -> Iterator[tuple[FactorGraph, Longs]]:
    """Up to that many parts, each with the ids of its variables in the whole."""
    factors, variables = graph.factors, graph.variable_count
    if not variables:
        raise ModelError("the graph has no variables")
    owners, led_by = np.zeros(variables, np.int32), np.zeros(graph.factor_count, np.int32)
    scoped = np.flatnonzero(factors.arities)  # constants go with the first variable
    led_by[scoped] = partitions.leaders(taken := factors.take(scoped), variables)
    if count > 1 and len(scoped):
        owners = partitions.metis(taken, led_by[scoped], taken.lengths() + 8 * taken.arities, count)
    for part in np.unique(owners):
        own = factors.take(np.flatnonzero(owners[led_by] == part)).trimmed()
        ids = np.union1d(np.flatnonzero(owners == part), own.variables)
        (names := Variables()).add(len(ids), factors.states[ids], None)
        numbers = ids.searchsorted(own.variables).astype(np.int32)
        yield assembled(names, own._replace(states=names.states, variables=numbers)), ids
