"""What a junction tree leaves to message passing, as a graph of its own.

It has the factors that no clique took, and the messages that the eliminated fringe sends in. Its
variables and factors are numbered so that neighbours in the graph are close in memory.
"""

import numpy as np

from ..graphs.columns import runs, starts_of, take_runs
from ..graphs.compiling import kernel
from ..graphs.factors import Factors, Floats, Ints, Longs, scope_of
from ..graphs.structure.grouping import grouped
from ..graphs.structure.tree import LEFT_OVER, Tree, left_over_scopes
from .problem import Contradiction, Problem, shrink


class Remainder:
    """Its structure, which serves any evidence that rules out the same states.

    Attributes:
        variables: their ids in the whole: first the `core`, then the fixed ones in its factors.
        factors: without the numbers of the fringe's messages.
        lengths: how many numbers each has.
        messages: which of them are the fringe's, in the order sent.
    """

    def __init__(self, whole: Problem, tree: Tree, core: Ints) -> None:
        model, (_, sent) = whole.factors, left_over_scopes(tree, whole.factors.states)
        self._model, self._sent, self.core = model, sent, core
        self._wide = np.flatnonzero(sent.arities > 1)  # the others are added to `unary`
        both = model.joined(sent)
        ids = np.concatenate(
            [np.flatnonzero(tree.homes == LEFT_OVER), len(model.form) + self._wide]
        )

        numbers, firsts = np.full(len(model.states), -1, np.int32), np.empty(len(ids), np.int32)
        numbers[core] = np.arange(len(core))
        variables = np.concatenate([core, np.empty(len(numbers) - len(core), np.int32)])
        count = _number(both, ids, numbers, variables, len(core), firsts)
        self.variables = variables[:count].astype(np.int64)
        self._ids = ids[grouped(firsts, len(core))[1]]
        taken, states = both.take(self._ids), model.states[self.variables]
        self.factors = taken._replace(states=states, variables=numbers[taken.variables])
        self.lengths = self.factors.lengths()
        self._size = int(states.sum())
        self.messages = np.flatnonzero(self._ids >= len(model.form))
        self.messages = self.messages[self._ids[self.messages].argsort()]

        single = np.flatnonzero(sent.arities == 1)
        receivers = numbers[sent.variables[sent.starts[single]]]
        self._single_cells = runs(sent.offsets[single], states[receivers])
        self._single_states = runs(starts_of(states)[receivers], states[receivers])
        self._wide_cells = runs(sent.offsets[self._wide], sent.lengths()[self._wide])
        self._latest = self.factors

    def problem(self, whole: Problem, sent: Factors) -> Problem:
        """With the numbers of one solve. Its `factors` are the same object until they change."""
        unary = take_runs(whole.unary, whole.firsts, self.variables, self._size)
        fixed = unary[int(self.factors.states[: len(self.core)].sum()) :]
        fixed[fixed < np.inf] = 0  # the junction tree has counted these
        np.add.at(unary, self._single_states, sent.costs[self._single_cells])
        known = self._latest.derived[len(self._model.derived) :]
        if len(self._wide) and not np.array_equal(known, sent.costs):
            self._latest = self.factors  # frees the last copy first
            hard = self.factors.hard.copy()
            derived = np.concatenate([self._model.derived, sent.costs])
            hard[self.messages] = sent.hard[self._wide]
            self._latest = self.factors._replace(hard=hard, derived=derived)
        if self._latest.costs is not whole.factors.costs:
            self._latest = self._latest._replace(costs=whole.factors.costs)
        try:
            return shrink(self._latest, unary)
        except Contradiction as error:
            raise Contradiction(int(self.variables[error.variable])) from None

    def places_of(self, factors: Longs) -> Longs:
        """The numbers here of some of the whole's factors."""
        places = np.empty(len(self._model.form) + len(self._sent.form), np.int64)
        places[self._ids] = np.arange(len(self._ids))
        return places[factors]

    def replies(self, marginals: Floats, tables: Floats) -> Floats:
        """The marginals of the scopes of the fringe's messages, as full tables of costs.

        `tables` starts with those of `messages`.
        """
        costs = np.empty(len(self._single_cells) + len(self._wide_cells))
        with np.errstate(divide="ignore"):
            costs[self._single_cells] = -np.log(marginals[self._single_states])
        costs[self._wide_cells] = tables[: len(self._wide_cells)]
        return costs

    @property
    def fringe_bytes(self) -> int:
        """Of the fringe's messages and the replies to them."""
        return self._model.derived.nbytes + 40 * len(self._wide_cells)


@kernel
def _number(
    factors: Factors, ids: Longs, numbers: Ints, variables: Ints, count: int, firsts: Ints
) -> int:
    """Number the other variables of some factors from `count`, and find each factor's lowest."""
    for i, f in enumerate(ids):
        firsts[i] = count
        for v in scope_of(factors, f):
            if numbers[v] < 0:
                numbers[v], variables[count] = count, v
                count += 1
            firsts[i] = min(firsts[i], numbers[v])
    return count
