"""A batch of chains as the flat arrays that every pass reads."""

from typing import NamedTuple

import numpy as np

from ..factors import Floats, Longs
from ..pairwise import Distance

NONE = np.empty(0, np.int64)


class Steps(NamedTuple):
    """B chains with N steps in all, each of S states.

    With `into` and `out_of`, a state passes its weight into a hub, and takes that of a hub at the
    next step. The first K hubs go through the transition, and the others straight across.
    """

    starts: Longs  # [B + 1]
    scores: Floats  # [R, S]
    sign: float  # which makes them costs
    rows: Longs  # [N]: each step's row of scores, with -1 for the last. If empty, in order
    transitions: Floats | Distance  # [M, K, K] costs
    tables: Longs  # [N]: which of them leads into each step. If empty, there is one
    initial: Floats  # [B or 1, S] costs
    final: Floats
    size: int  # K
    into: Longs = NONE  # [S]
    out_of: Longs = NONE
    first: int = 0  # the number of its first chain in the whole batch

    @property
    def chains(self) -> int:
        return len(self.starts) - 1

    @property
    def length(self) -> int:
        """N"""
        return int(self.starts[-1])

    @property
    def states(self) -> int:
        return int(self.scores.shape[1])

    def costs(self) -> Floats:
        """[N, S], as a new array."""
        return self.sign * (
            self.scores[self.rows] if len(self.rows) else self.scores[: self.length]
        )

    def by_row(self, values: Floats) -> Floats:
        """[R, S]: the sum of [N, S] values over the steps that have each row of scores."""
        from scipy.sparse import csc_array

        rows, count = self.rows % len(self.scores), len(self.rows)
        choice = csc_array((np.ones(count), rows, np.arange(count + 1)), (len(self.scores), count))
        return np.asarray(choice @ values)

    def scored(self, costs: Floats) -> Steps:
        return self._replace(scores=costs, sign=1.0, rows=NONE)

    def given(self, known: Longs, labels: Longs) -> Steps:
        """With only the states of the `known` label at each step where that is not -1."""
        costs = self.costs()
        costs[(known[:, None] != labels) & (known[:, None] >= 0)] = np.inf
        return self.scored(costs)

    @property
    def least_transition(self) -> float:
        """What the passes take off every transition's cost."""
        least = 0.0 if isinstance(self.transitions, Distance) else float(self.transitions.min())
        return least if least < np.inf else 0.0

    def matrices(self) -> Floats:
        """[M, K, K]"""
        if isinstance(self.transitions, Distance):
            return self.transitions.matrix(self.size)[None]
        return self.transitions

    def part(self, first: int, last: int) -> Steps:
        """Some of the chains."""
        steps = slice(self.starts[first], self.starts[last])
        return self._replace(
            starts=self.starts[first : last + 1] - steps.start,
            scores=self.scores if len(self.rows) else self.scores[steps],
            rows=self.rows[steps],
            tables=self.tables[steps],
            initial=self.initial[first:last] if len(self.initial) > 1 else self.initial,
            final=self.final[first:last] if len(self.final) > 1 else self.final,
            first=self.first + first,
        )

    def ends(self) -> tuple[Longs, Longs]:
        """The first and the last step of each chain that has any."""
        filled = np.diff(self.starts) > 0
        return self.starts[:-1][filled], self.starts[1:][filled] - 1


def pooled(values: Floats, labels: Longs, add: np.ufunc = np.add) -> Floats:
    """[N, L] from [N, S], where every label has a state."""
    order = np.argsort(labels, kind="stable")
    bounds = np.searchsorted(labels[order], np.arange(labels.max() + 1))
    return add.reduceat(values[:, order], bounds, axis=1)
