"""A chain as the passes see it, and the way back to the user's terms."""

from typing import Any, NamedTuple

import numpy as np

from ...graphs.chain.chain import Chain
from ...graphs.chain.latent import LatentChain
from ...graphs.chain.segments import unrolled, unrolled_states
from ...graphs.chain.steps import Steps, pooled
from ...graphs.factors import Floats, Longs

type Member = Chain | LatentChain


def plain_chain(model: Member) -> Chain:
    return model.hidden if isinstance(model, LatentChain) else model


def labels_of(model: Member) -> Longs:
    return model.labels if isinstance(model, LatentChain) else np.arange(model.states)


def state_count(model: Member) -> int:
    chain = plain_chain(model)
    return chain.states if chain.segments is None else unrolled_states(chain.segments)


class Subject(NamedTuple):
    """Some chains whose states may be finer than the labels that the user sees."""

    steps: Steps
    labels: Longs  # [S]
    latent: bool

    @classmethod
    def of(cls, model: Member, evidence: Any = None) -> Subject:
        chain, labels = plain_chain(model), labels_of(model)
        steps = chain.steps
        if evidence is not None:
            steps = steps.given(chain.known(evidence, int(labels.max()) + 1), labels)
        if chain.segments is not None:
            steps = unrolled(steps, chain.segments)
            labels = np.resize(labels, steps.states)
        return cls(steps, labels, chain is not model)

    @property
    def segmented(self) -> bool:
        return len(self.steps.into) > 0

    def by_label(self, values: Floats, add: np.ufunc = np.add) -> Floats:
        return pooled(values, self.labels, add) if self.latent or self.segmented else values

    def paths(self, name: str, states: Any) -> dict[str, Any]:
        if not (self.latent or self.segmented):
            return {name: states}
        answers = {name: self.labels.astype(np.int32)[states]}
        if self.segmented:
            answers["segment_starts"] = self.steps.out_of[states] < self.steps.size
        return answers
