"""Filtering a chain as its observations arrive."""

from typing import Any

import numpy as np

from ...graphs.chain.chain import Chain
from ...graphs.chain.latent import LatentChain
from ...graphs.chain.ragged import indices
from ...graphs.chain.segments import unrolled
from ...graphs.errors import ImpossibleEvidence, ModelError
from ...graphs.factors import Floats
from ...protocols.chain.links import cross
from ...protocols.chain.passes import Passes
from ...protocols.semirings import LogDomain
from .subject import Member, Subject, labels_of, plain_chain


class ChainFilter:
    """The belief in a chain's current state, which starts as its initial one.

    Call `update` for each observation of a state, and `predict` to move to the next. It takes the
    chain's transitions and symbols, but none of its steps, and its memory does not grow.

    Attributes:
        step: the number of the current state, from 0.
        log_z: the log weight of all that it has seen: for an HMM, the log likelihood.
    """

    def __init__(self, chain: Member) -> None:
        if not isinstance(chain, Chain | LatentChain):
            raise ModelError(f"a ChainFilter is for a chain, not {type(chain).__name__}")
        self._chain = plain = plain_chain(chain)
        if len(plain.steps.tables) or (plain.segments is not None and plain.segments.ndim == 3):
            raise ModelError("a ChainFilter needs the same transitions and segments at every step")
        silent = plain.steps.scored(np.zeros((1, plain.states)))
        steps = silent if plain.segments is None else unrolled(silent, plain.segments)
        self._subject = Subject(
            steps, np.resize(labels_of(chain), steps.states), plain is not chain
        )
        self._passes = Passes(steps, LogDomain())
        self._links = self._passes.links(False)
        self.step, self.log_z = 0, 0.0
        self._take(steps.initial[0] + steps.scores[0], "the initial scores")

    @property
    def marginal(self) -> Floats:
        return np.asarray(self._subject.by_label(np.exp(-self._costs)[None])[0])

    def predict(self) -> None:
        """Move to the next state."""
        passes, work = self._passes, np.zeros((4, self._passes.width))
        work[0, : len(self._costs)] = self._costs + passes.steps.least_transition
        cross(passes.ring, passes.linear, self._links, work)
        self._take(work[1, : len(self._costs)] + passes.steps.scores[0], "the transitions")
        self.step += 1

    def update(self, observation: Any) -> float:
        """Take a symbol, or [K] scores on the chain's scale, and return what that adds to `log_z`.

        After an error the belief is as it was.
        """
        chain = self._chain
        if chain.symbols is not None and np.ndim(observation) == 0:
            costs = chain.steps.scores[
                indices(np.asarray(observation), "the symbol", chain.symbols)
            ]
        elif (costs := chain.as_costs(observation, "the observation")).shape != (chain.states,):
            raise ModelError(f"the observation must be {chain.states} scores, not {costs.shape}")
        return self._take(self._costs + np.resize(costs, len(self._costs)), "the observation")

    def _take(self, costs: Floats, source: str) -> float:
        if (least := costs.min()) == np.inf:
            raise ImpossibleEvidence(f"at step {self.step}, no state is left by {source}")
        gain = float(np.log(np.exp(least - costs).sum()) - least)
        self._costs = costs + gain
        self.log_z += gain
        return gain
