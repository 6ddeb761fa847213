"""Dealing a graph's factors out to shards, each with a copy of the variables that they touch."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...graphs.columns import starts_of
from ...graphs.compiling import kernel
from ...graphs.factors import Factors, Ints, Longs, scope_of
from ...graphs.structure.grouping import grouped

_EFFORT_OF_A_NUMBER = 1, 0, 16  # by family


class Portion(NamedTuple):
    """One shard's factors and variables, each in their order in the whole."""

    factors: Longs
    variables: Longs
    borders: dict[int, Longs]  # the places in `variables` of those that each neighbour has too

    def cut_from(self, whole: Factors, chosen: Longs | None = None) -> Factors:
        """Its factors, or those at some places among them, over its own variables."""
        if (
            chosen is None
            and len(self.factors) == len(whole.form)
            and len(self.variables) == len(whole.states)
        ):
            return whole
        part = whole.take(self.factors if chosen is None else self.factors[chosen])
        numbers = np.empty(len(whole.states), np.int32)
        numbers[self.variables] = np.arange(len(self.variables))
        return part._replace(states=whole.states[self.variables], variables=numbers[part.variables])


def efforts(factors: Factors, lengths: Longs) -> Longs:
    """How long each factor's messages take, in table cells."""
    _find_efforts(factors, lengths, result := np.empty(len(lengths), np.int64))
    return result


@kernel
def _find_efforts(factors: Factors, lengths: Longs, efforts: Longs) -> None:
    for f in range(len(lengths)):
        efforts[f] = lengths[f] * _EFFORT_OF_A_NUMBER[factors.forms[factors.form[f]]["family"]]
        for v in scope_of(factors, f):
            efforts[f] += 8 * factors.states[v]


def in_runs(factors: Factors, efforts: Longs, count: int) -> tuple[Ints, Ints]:
    """The shard of each factor and variable, for up to that many runs of equal effort."""
    totals = starts_of(efforts)
    cuts = np.unique(totals.searchsorted(np.linspace(0, totals[-1], count + 1)))
    owners = np.zeros(len(factors.states), np.int32)
    for shard, (first, last) in reversed(list(enumerate(pairwise(factors.starts[cuts])))):
        owners[factors.variables[first:last]] = shard
    return np.arange(len(cuts) - 1, dtype=np.int32).repeat(np.diff(cuts)), owners


def whole(factors: Factors) -> Portion:
    return Portion(np.arange(len(factors.form)), np.arange(len(factors.states)), {})


def deal(factors: Factors, homes: Ints, owners: Ints, count: int) -> tuple[list[Portion], int]:
    """Given each factor's shard and each variable's. Also returns how many factors are cut."""
    hosts = homes.repeat(factors.arities)
    abroad = np.flatnonzero(owners[factors.variables] != hosts)
    cut = np.count_nonzero(np.diff(factors.starts.searchsorted(abroad, "right"), prepend=0))
    is_shared = np.zeros(len(owners), bool)
    is_shared[factors.variables[abroad]] = True
    shared = np.flatnonzero(is_shared)
    holds = np.zeros((count, len(shared)), bool)
    holds[owners[shared], np.arange(len(shared))] = True
    holds[hosts[abroad], (starts_of(is_shared))[factors.variables[abroad]]] = True

    portions, (starts, order) = [], grouped(homes, count)
    for shard in range(count):
        held, columns = owners == shard, np.flatnonzero(holds[shard])
        held[shared[columns]] = True
        own = np.flatnonzero(held)
        places, others = starts_of(held)[shared[columns]], holds[:, columns]
        borders = {
            int(n): places[others[n]] for n in np.flatnonzero(others.any(axis=1)) if n != shard
        }
        ids = order[starts[shard] : starts[shard + 1]].astype(np.int64)
        portions.append(Portion(ids, own, borders))
    return portions, int(cut)
