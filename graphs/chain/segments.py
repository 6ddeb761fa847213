"""A semi-Markov chain as a plain one, whose states know how long their segment has to go.

State r K + k, for r below D, starts a segment of label k with r more steps. State (D + r) K + k
continues one. Hub r K + k gathers both kinds, so a step takes O(K^2 + D K).
"""

import numpy as np

from ..factors import Floats
from .steps import Steps


def unrolled_states(segments: Floats) -> int:
    longest, labels = segments.shape[-2:]
    return int((2 * longest - 1) * labels)


def unrolled(steps: Steps, segments: Floats) -> Steps:
    """`segments` has costs [D, K] or [N, D, K]."""
    longest, labels = segments.shape[-2:]
    states, fresh = np.arange(unrolled_states(segments)), longest * labels
    if segments.ndim == 3:
        steps = steps.scored(steps.costs())
    if isinstance(steps.transitions, np.ndarray):  # passes take the least to be paid at each step
        least = steps.least_transition
        steps = steps._replace(transitions=steps.transitions - least, initial=steps.initial - least)
        segments = segments + least
    scores = np.tile(steps.scores, 2 * longest - 1)
    scores[:, :fresh] += steps.sign * segments.reshape(-1, fresh)
    into = states % fresh
    return steps._replace(
        scores=scores,
        initial=np.where(states < fresh, steps.initial[:, states % labels], np.inf),
        final=np.where(into < labels, steps.final[:, states % labels], np.inf),
        into=into,
        out_of=np.where(states < fresh, states % labels, into + labels),
    )


def segment_counts(marginals: Floats, segments: Floats) -> Floats:
    """In the shape of `segments`, from the marginals of the unrolled states."""
    longest, labels = segments.shape[-2:]
    counts = marginals[:, : longest * labels].reshape(-1, longest, labels)
    return counts if segments.ndim == 3 else counts.sum(axis=0)
