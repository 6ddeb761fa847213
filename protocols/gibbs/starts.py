"""Random assignments that keep every hard factor, for chains to start from."""

import math
from collections.abc import Iterator

import numpy as np

from ...graphs.errors import TooLarge
from ...graphs.factors import Ints, energy_of
from ..graph.beliefs import Messages
from ..graph.decoding import decode_in_turn
from ..problem import Problem

_NOISE = 1e12  # drowns the model's own preferences, which would lead all chains to one place
_MOST_FAILURES = 3  # beyond one for each success


def allowed_starts(problem: Problem, generator: np.random.Generator) -> Iterator[Ints | None]:
    """What each search finds, until too many have failed. Each decodes random costs."""
    factors = problem.factors.take(np.flatnonzero(problem.active & problem.factors.hard))
    problem = problem._replace(factors=factors, active=np.ones(len(factors.form), bool))
    silence = Messages(
        problem.firsts,
        np.zeros(len(problem.unary)),
        np.zeros(len(factors.variables) + 1, np.int64),
        np.zeros(factors.states.max(), np.float32),
    )
    found = failed = 0
    while failed < found + _MOST_FAILURES:
        noise = np.where(problem.alive, _NOISE * generator.random(len(problem.alive)), np.inf)
        states = decode_in_turn(problem._replace(unary=noise), silence)
        allowed = energy_of(factors, states) < math.inf
        found, failed = found + allowed, failed + (not allowed)
        yield states if allowed else None


def no_start() -> TooLarge:
    return TooLarge(
        "gibbs needs an assignment that keeps every hard constraint to start from, and the search "
        "for one reached its limit, or the time limit; there may be none"
    )
