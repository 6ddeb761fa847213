"""From the shards' beliefs and messages to marginals, of variables and of factors."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...graphs.columns import starts_of
from ...graphs.compiling import inlined, kernel
from ...graphs.factors import Factors, Floats, Ints, Longs, cost_range, count_up, expanded, scope_of
from ..problem import Problem

_CHUNK = 1 << 16  # states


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


def to_marginals(problem: Problem, beliefs: Floats) -> float:
    """In place. Returns the variables' share of the Bethe log Z: entropies less mean costs."""
    log_z, step = 0.0, max(1, _CHUNK // int(problem.factors.states.max()))
    for start in range(0, len(problem.sizes), step):
        firsts = problem.firsts[start : start + step + 1]
        weights = np.exp(-beliefs[firsts[0] : firsts[-1]])
        log_z += _normalise(firsts, problem.unary, beliefs, weights)
    return log_z


@kernel
def _normalise(firsts: Longs, unary: Floats, beliefs: Floats, weights: Floats) -> float:
    log_z, product, base = 0.0, 1.0, np.uint64(firsts[0])
    for v in range(len(firsts) - 1):
        states, total, gain = range(np.uint64(firsts[v]), np.uint64(firsts[v + 1])), 0.0, 0.0
        for i in states:
            total += weights[i - base]
            gain += weights[i - base] * (beliefs[i] - unary[i]) if weights[i - base] else 0.0
        for i in states:
            beliefs[i] = weights[i - base] * (1 / total)
        log_z, product = log_z + gain * (1 / total), product * total
        if product > 1e200:  # each total is at least 1, so one logarithm serves many
            log_z, product = log_z + math.log(product), 1.0
    return log_z + math.log(product)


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
