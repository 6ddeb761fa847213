"""Evidence on a factor graph, and its reduction to one cost for each state of each variable."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arrays import real_array, require
from .columns import put_runs, runs, starts_of
from .errors import ModelError
from .factors import Floats, Longs
from .scales import as_costs, checked, the_one_given
from .variables import Variable, Variables

FREE = -1


class Likelihood:
    """Soft evidence on many variables with the same number of states.

    Args:
        variables: their ids or names, in any shape.
        costs: that shape, and then the states. Or give `log_potentials` or `potentials`.
    """

    def __init__(
        self,
        variables: Sequence[Variable] | ArrayLike,
        costs: ArrayLike | None = None,
        *,
        log_potentials: ArrayLike | None = None,
        potentials: ArrayLike | None = None,
    ) -> None:
        scale, value = the_one_given(costs, log_potentials, potentials)
        self.variables, self.costs = variables, as_costs(scale, checked(scale, value))


# {variable: state or likelihoods}, or a state for each variable with -1 for free.
Evidence = Mapping[Any, Any] | Likelihood | ArrayLike


def evidence_costs(variables: Variables, evidence: Evidence | None) -> Floats:
    """The costs of all states, variable after variable. An observation forbids the other states."""
    firsts = starts_of(variables.states)
    costs = np.zeros(firsts[-1])
    if isinstance(evidence, Likelihood):
        _weigh(variables, evidence, firsts, costs)
    elif isinstance(evidence, Mapping):
        for variable, value in evidence.items():
            v = variables.id(variable)
            if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
                _weigh(variables, Likelihood([v], potentials=[value]), firsts, costs)
            else:
                first, state = firsts[v], variables.state(v, value)
                kept = costs[first + state]
                costs[first : firsts[v + 1]] = np.inf
                costs[first + state] = kept
    elif evidence is not None:
        states = checked_states(variables, evidence, "evidence", least=FREE)
        (seen,) = np.nonzero(states != FREE)
        costs[runs(firsts[seen], variables.states[seen])] = np.inf
        costs[firsts[seen] + states[seen]] = 0
    return costs


def checked_states(variables: Variables, value: Any, name: str, least: int) -> Any:
    """One state for each variable, as int32."""
    array = real_array(value, name)
    if array.shape != (len(variables),):
        raise ModelError(
            f"{name} must be a mapping, or give a state for each of the {len(variables)} "
            f"variables; its shape is {array.shape}"
        )
    legal = (array >= least) & (array < variables.states) & (array == np.floor(array))
    require(legal, array, name, "its variable has no such state")
    return array.astype(np.int32)


def _weigh(variables: Variables, likelihood: Likelihood, firsts: Longs, costs: Floats) -> None:
    ids, given = variables.ids(likelihood.variables), likelihood.costs
    if given.shape[:-1] != ids.shape or not given.ndim:
        raise ModelError(f"likelihoods of shape {given.shape} do not fit {ids.shape} variables")
    size = given.shape[-1]
    if len(wrong := ids[variables.states[ids] != size]):
        raise ModelError(
            f"variable {variables.name(wrong[0])!r} has {variables.states[wrong[0]]} states, "
            f"but its evidence has {size} likelihoods"
        )
    put_runs(costs, firsts, ids.ravel(), given.ravel(), add=True)
