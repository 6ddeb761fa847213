"""Where each weight of a `ChainCRF` goes."""

from typing import Any, NamedTuple

import numpy as np

from ..graphs.chain.steps import NONE, Steps
from ..graphs.factors import Flags, Floats, Longs
from .attributes import Columns


class Wiring(NamedTuple):
    """The weights are those of the columns, and then [K + 2, K] of moves.

    The last two rows of moves score the first state and the last.
    """

    columns: Columns
    owners: Longs  # [K] labels, each of which has a run of as many states
    allowed: Flags  # [L + 1, L], with the last row for the start
    linked: bool = True  # whether moves are scored at all

    def relaxed(self, inference: str) -> Wiring:
        allowed = self.allowed | (inference != "constrained")
        return self._replace(allowed=allowed, linked=inference != "local")

    def move_weights(self, weights: Any) -> Any:
        return weights[len(self.columns.states) :].reshape(-1, len(self.owners))

    def barriers(self) -> Floats:
        allowed = self.allowed[np.append(self.owners, -1)][:, self.owners]
        return np.pad(np.where(allowed, 0, np.inf), [(0, 1), (0, 0)])

    def moves(self, weights: Floats) -> Floats:
        """Their costs."""
        return np.asarray(self.barriers() - self.linked * self.move_weights(weights))


def steps_of(bounds: Longs, costs: Floats, moves: Floats, first: int = 0) -> Steps:
    ends = moves[-2:-1], moves[-1:]
    return Steps(
        bounds, costs, 1.0, NONE, moves[None, :-2], NONE, *ends, costs.shape[1], first=first
    )
