"""From the shards' beliefs and messages to marginals, of variables and of factors."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...graphs.columns import starts_of
from ...graphs.compiling import inlined, kernel
from ...graphs.factors import Factors, Floats, Ints, Longs, cost_range, count_up, expanded, scope_of
from ..problem import Problem


class Messages(NamedTuple):
    """The state of message passing, as costs."""

    firsts: Longs  # [variables + 1]
    beliefs: Floats
    starts: Longs  # [slots + 1]
    sent: NDArray[np.float32]  # by each factor to each of its variables


@inlined
def cavity(messages: Messages, slot: int, v: int, state: int) -> float:
    """The message from a variable to the factor that holds it in that slot."""
    sent = messages.sent[messages.starts[slot] + state]
    return float(messages.beliefs[messages.firsts[v] + state] - sent)


def variable_marginals(problem: Problem, beliefs: Floats) -> tuple[Floats, float]:
    """With the variables' share of the Bethe log Z: their entropies less their mean costs."""
    marginals = np.negative(beliefs)
    np.exp(marginals, out=marginals)
    return marginals, _normalise(problem.firsts, problem.unary, beliefs, marginals)


@kernel
def _normalise(firsts: Longs, unary: Floats, beliefs: Floats, weights: Floats) -> float:
    log_z = 0.0
    for v in range(len(firsts) - 1):
        total = gain = 0.0
        for i in range(firsts[v], firsts[v + 1]):
            total += weights[i]
            gain += weights[i] * (beliefs[i] - unary[i]) if weights[i] else 0.0
        for i in range(firsts[v], firsts[v + 1]):
            weights[i] /= total
        log_z += gain / total + math.log(total)
    return log_z


def factor_beliefs(factors: Factors, messages: Messages) -> Floats:
    """Minus the log of the factors' marginals, as full tables laid end to end."""
    tables, digits = expanded(factors), np.zeros(len(factors.states), np.int32)
    _add_cavities(factors, messages, starts_of(factors.cells().astype(np.int64)), digits, tables)
    return tables


@kernel
def _add_cavities(
    factors: Factors, messages: Messages, ends: Longs, digits: Ints, tables: Floats
) -> None:
    for f in range(len(ends) - 1):
        scope, table = scope_of(factors, f), tables[ends[f] : ends[f + 1]]
        least = cost_range(table)[0]
        for cell in range(len(table)):
            table[cell] -= least
            for i, v in enumerate(scope):
                table[cell] += cavity(messages, factors.starts[f] + i, v, digits[v])
            count_up(digits, scope, factors.states)
        least, total = cost_range(table)[0], 0.0
        for cost in table:
            total += math.exp(least - cost)
        for cell in range(len(table)):
            table[cell] = table[cell] - least + math.log(total)
